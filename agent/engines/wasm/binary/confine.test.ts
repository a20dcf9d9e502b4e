import fc from "fast-check";
import { expect, test } from "vitest";
import { RunError } from "../../../../core/model/failure.ts";
import { HELLO, wat } from "../../../../test/support/guests.ts";
import { effort } from "../../../../test/support/properties.ts";
import { confine, MEMORY_IMPORT } from "./confine.ts";
import { GROW_RESULT_EXPORTS } from "./watch-growth.ts";

function instantiate(module, imports = {}) {
  const { bytes, memory } = confine(module);
  const own = {
    [MEMORY_IMPORT.name]: new WebAssembly.Memory({ initial: memory.initial, maximum: 2 }),
  };
  return new WebAssembly.Instance(new WebAssembly.Module(bytes), {
    ...imports,
    [MEMORY_IMPORT.module]: own,
  }).exports;
}

test("a refused grow is seen past every kind of immediate, and bytes that only look like one are left alone", () => {
  const lookalike = "0x40 0 0x40 0 0xfc 0x0f 0x40 0 0x40 0 0x40 0 0x40 0 0x40 0";
  const guest =
    wat(`(import "env" "g" (global $g i32)) (global $own i32 (i32.const 5)) (memory 1) (table 1 funcref) (data $d "x") (tag $t) (type $v (func))
    (func (export "run") (result i32) (local i64 v128)
      (block (block (br_table 0 1 (i32.const 0))))
      (if (i32.const 0) (then unreachable (call_indirect (type $v) (i32.const 0))))
      (try (do (throw $t)) (catch $t))
      (drop (select (result f64) (f64.const 0x1.0004000400040p-1019) (f64.promote_f32 (f32.const 1)) (i32.trunc_sat_f32_s (f32.const 0))))
      (local.set 0 (i64.load offset=64 align=1 (i32.const 0)))
      (memory.init $d (i32.const 0) (i32.const 0) (i32.const 1))
      (memory.copy (i32.const 0) (i32.const 0) (i32.const 0))
      (local.set 1 (v128.load8_lane offset=64 15 (i32.const 8) (v128.const i8x16 ${lookalike})))
      (drop (i32.atomic.load offset=64 (i32.const 0)))
      (i32.add (i32.add (i8x16.extract_lane_u 2 (local.get 1)) (memory.grow (i32.const 9))) (i32.add (global.get $g) (global.get $own))))`);
  const exports = instantiate(guest, { env: { g: 100 } });
  expect(exports.run()).toBe(0x40 - 1 + 100 + 5);
  expect([
    exports[GROW_RESULT_EXPORTS.memory].value,
    exports[GROW_RESULT_EXPORTS.table].value,
  ]).toEqual([-1, 0]);
});

test("a table keeps a smaller maximum of its own", () => {
  const { table } = instantiate(wat(`(memory 1) (table (export "table") 1 3 funcref)`));
  expect(table.grow(2)).toBe(1);
  expect(() => table.grow(1)).toThrow(RangeError);
});

test("a damaged module is refused with a reason, or is still valid after confining", () => {
  const holds = (offset, byte) => {
    const damaged = Buffer.from(HELLO).fill(byte, offset, offset + 1);
    try {
      expect(WebAssembly.validate(confine(damaged).bytes)).toBe(true);
    } catch (error) {
      expect(error).toBeInstanceOf(RunError);
    }
  };
  const offset = fc.oneof(fc.nat(600), fc.nat(HELLO.length - 1));
  fc.assert(fc.property(offset, fc.nat(255), holds), effort(20));
});
