import { expect, onTestFinished, test, vi } from "vitest";
import { expandHome } from "./flag-values.ts";

test("~ is the user's home, and never the whole file system", () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("HOME", "/home/pi");
  expect(["~:rw", "~/logs", "~pi"].map(expandHome)).toEqual([
    "/home/pi:rw",
    "/home/pi/logs",
    "~pi",
  ]);
  vi.stubEnv("HOME", "/");
  expect(() => expandHome("~:rw")).toThrow("can't be expanded");
  expect(expandHome("/logs")).toBe("/logs");
});
