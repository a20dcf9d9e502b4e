import { afterAll, vi } from "vitest";
import { removeScratch } from "./environment.ts";

// A worker keeps its modules from one test file to the next, so each leaves them as it found them.
afterAll(async () => {
  vi.restoreAllMocks();
  vi.useRealTimers();
  await removeScratch();
});
