import { expect, test } from "vitest";
import { wat } from "../../../../../test/support/guests.ts";
import { OWN_MEMORIES } from "../../binary/confine.ts";
import { Memories } from "../memories.ts";
import { compile } from "../module-cache.ts";
import { StoreCache } from "./store-cache.ts";

const GROWER = wat(`(memory 1)
  (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))`);

/** Gives a function that runs a module which grows by that many pages, and says if it was reset. */
function runner(source = GROWER) {
  const cache = new StoreCache();
  const compiled = compile(source, cache.rewrites);
  return (pages, { reuseKey = "a", memoryBytesMax = 2 ** 28 } = {}) => {
    const { program, reset } = cache.lease({ reuseKey, memoryBytesMax }, [compiled], 0, (store) => {
      const own = new Memories([compiled], memoryBytesMax).create(compiled);
      return store.instantiate(compiled, { [OWN_MEMORIES]: own }).exports;
    });
    reset?.();
    expect(program.grow(pages)).toBeGreaterThan(0);
    return reset !== undefined;
  };
}

test("a program is reset from its third run on, but not for another key or another limit", () => {
  const run = runner();
  expect([run(1), run(1), run(1), run(1)]).toEqual([false, false, true, true]);
  expect([run(1, { reuseKey: "b" }), run(1, { memoryBytesMax: 2 ** 20 })]).toEqual([false, false]);
  expect(run(1)).toBe(true);
});

test("a memory that is mostly zeros is made anew, whether it starts so or grows so", () => {
  const run = runner();
  expect([0, 0, 200, 0, 0].map((pages) => run(pages))).toEqual([false, false, true, false, true]);
  const large = runner(wat(`(memory 200) (func (export "grow") (result i32) (memory.size))`));
  expect(Array.from({ length: 20 }, () => large(0))).not.toContain(true);
});

test("the pages of one large run are given up once later runs have not used them for long", () => {
  const run = runner();
  for (const pages of [0, 0, 100]) run(pages);
  const wereReset = Array.from({ length: 100 }, () => run(0));
  expect(wereReset.filter((wasReset) => !wasReset)).toHaveLength(1);
});

test("the programs that ran least recently are forgotten", () => {
  const run = runner();
  for (const reuseKey of "aabbcdefghi") run(0, { reuseKey });
  expect([run(0, { reuseKey: "b" }), run(0, { reuseKey: "a" })]).toEqual([true, false]);
});
