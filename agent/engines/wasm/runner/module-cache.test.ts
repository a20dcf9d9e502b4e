import { expect, test } from "vitest";
import { HELLO } from "../../../../test/support/guests.ts";
import { ModuleCache } from "./module-cache.ts";

test("a module is compiled once for its digest, until many others have pushed it out", () => {
  const cache = new ModuleCache();
  const get = (digest) => cache.get(digest, () => HELLO).module;
  const [kept, dropped] = [get("kept"), get("dropped")];
  for (let n = 0; n < 100; n++) {
    get(`other-${n}`);
    expect(get("kept")).toBe(kept);
  }
  expect(get("dropped")).not.toBe(dropped);
});
