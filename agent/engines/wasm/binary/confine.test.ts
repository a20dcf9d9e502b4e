import { expect, test } from "vitest";
import { name, sized } from "../../../../core/model/wasm/reader.ts";
import { Sections } from "../../../../core/model/wasm/sections.ts";
import { wat } from "../../../../test/support/guests.ts";
import { confine, divideLimit, OWN_MEMORIES } from "./confine.ts";
import { GROW_RESULT_EXPORTS } from "./watch-growth.ts";

function instantiate(module, imports = {}) {
  const { bytes, memories } = confine(module);
  const own = memories.map(({ initial }) => new WebAssembly.Memory({ initial, maximum: 2 }));
  return new WebAssembly.Instance(new WebAssembly.Module(bytes), {
    ...imports,
    [OWN_MEMORIES]: own,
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

test("what one memory or table can't use goes to the others", () => {
  const limits = [{ initial: 1 }, { initial: 1, maximum: 2 }, { initial: 4 }];
  expect(divideLimit(limits, 21)).toEqual([8, 2, 11]);
  expect(divideLimit(limits, 6)).toEqual([1, 1, 4]);
  expect(divideLimit(limits, 5)).toBeUndefined();
});

test("a module that is at the runtime's own limits stays valid", () => {
  const withSections = (text, change) => {
    const sections = new Sections(wat(text));
    change(sections);
    return sections.encode();
  };
  const longest = withSections("(memory 1) (func)", (sections) => {
    const body = Buffer.alloc(7_654_321, 0x01);
    body.write("00410040001a", "hex");
    body.writeUInt8(0x0b, body.length - 1);
    sections.replace("code", [sized(body)]);
  });
  const mostExports = withSections("(func)", (sections) =>
    sections.append(
      "export",
      Array.from({ length: 100_000 }, (_, index) => [...name(`${index}`), 0, 0]),
    ),
  );
  for (const module of [longest, mostExports])
    expect([module, confine(module).bytes].map((each) => WebAssembly.validate(each))).toEqual([
      true,
      true,
    ]);
});

test("a module can't import from where its own memories come", () => {
  const module = wat(`(import "${OWN_MEMORIES}" "0" (memory 1))`);
  expect(() => confine(module)).toThrow("a name that Dunlin reserves");
});

test("a padded number hides neither a tag's type nor a table of exceptions", () => {
  const withEntry = (section, hex) => {
    const sections = new Sections(wat("(type (func)) (type (func (param externref)))"));
    sections.replace(section, [Buffer.from(hex, "hex")]);
    return () => confine(sections.encode());
  };
  expect(withEntry("tag", "800000")).not.toThrow();
  expect(withEntry("tag", "800001")).toThrow("exceptions that carry references");
  expect(withEntry("table", "63e97f0001")).toThrow("a table of exceptions");
});
