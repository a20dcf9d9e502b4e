import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { DunlinError } from "../../core/base/errors.ts";
import { forEachNode } from "./node.ts";

test("nodes change at once and show in order, and a refusal ends that without hiding a change", async () => {
  const names = Array.from({ length: 100 }, (_, index) => `n${index}`);
  const [changed, shown] = [[], []];
  async function change(name) {
    if (name === "n0") await setImmediate();
    if (name === "n40") throw new DunlinError("Forbidden", "Not that one", "");
    changed.push(name);
    return name;
  }
  await expect(forEachNode(names, change, (name) => shown.push(name))).rejects.toThrow("Not that");
  expect(changed[0]).toBe("n1");
  expect(changed).not.toContain("n99");
  expect(shown).toEqual(names.filter((name) => changed.includes(name)));
});
