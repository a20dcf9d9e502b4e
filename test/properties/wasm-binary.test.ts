import fc from "fast-check";
import { expect } from "vitest";
import {
  confine,
  OWN_MEMORIES,
  TABLE_ENTRIES_MAX,
} from "../../agent/engines/wasm/binary/confine.ts";
import { GROW_RESULT_EXPORTS } from "../../agent/engines/wasm/binary/watch-growth.ts";
import { RunError } from "../../core/base/failure.ts";
import { skipInstruction } from "../../core/model/wasm/instructions.ts";
import { Reader, sized, u32 } from "../../core/model/wasm/reader.ts";
import { Sections } from "../../core/model/wasm/sections.ts";
import { wat } from "../support/guests.ts";
import { bytes, damaged, property, unlessRefused } from "../support/properties.ts";

const PAGES_MAX = 4;
const number = fc.integer({ min: 0, max: 2 ** 32 - 1 });

/** Fills a template with values of the arbitraries in it. */
const text = (strings, ...parts) =>
  fc.tuple(...parts).map((values) => String.raw(strings, ...values));
const oneOf = fc.constantFrom;

/** Immediates whose bytes are often those of `memory.grow` and `table.grow`. */
const lookalike = fc.oneof(oneOf(0x40, 0x4000, 0x7fc, 0x0ffc0040, -64), fc.integer());
const offset = oneOf(0, 64, 0x7fc, 0x2000);
const lane = oneOf(0, 15);

/** Expressions that give an i32. Each `grow` also notes its result, as the rewriter should. */
const { expression } = fc.letrec((tie) => {
  const inner = tie("expression");
  const vector = text`(v128.const i32x4 ${lookalike} ${lookalike} 64 4092)`;
  return {
    expression: fc.oneof(
      { maxDepth: 4, depthSize: "large" },
      fc.oneof(
        text`(i32.const ${lookalike})`,
        oneOf("(global.get $own)", "(memory.size)", "(table.size $t)"),
      ),
      text`(local.tee $memory (memory.grow (i32.and ${inner} (i32.const 3))))`,
      text`(local.tee $table (table.grow $t (ref.null func) (i32.and ${inner} (i32.const 3))))`,
      text`(i32.${oneOf("add", "xor", "rotl", "div_u")} ${inner} ${inner})`,
      text`(i32.add (i32.wrap_i64 (i64.const ${fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)})) ${inner})`,
      text`(i32.add (i32.trunc_sat_f64_s (${oneOf("f64.const 0x1.0004000400040p-1019", "f64.promote_f32 (f32.const 2)")})) ${inner})`,
      text`(i32.${oneOf("load", "load8_s", "atomic.load")} offset=${offset} (i32.and ${inner} (i32.const 60)))`,
      text`(block (result i32) (i32.store offset=${offset} (i32.const 0) ${inner}) (global.set $own ${inner}) (i32.const 1))`,
      text`(if (result i32) ${inner} (then ${inner}) (else ${inner}))`,
      text`(block (result i32) (block (result i32) (br_table 0 1 0 ${inner} ${inner})))`,
      text`${inner} (block (type $unary) (call $double))`,
      text`(call_indirect $t (type $unary) ${inner} (i32.const 0))`,
      text`(select (result i32) ${inner} ${inner} (ref.is_null (ref.func $double)))`,
      text`(try (result i32) (do (throw $tag ${inner})) (catch $tag) (catch_all (i32.const 0)))`,
      text`(i8x16.extract_lane_u ${lane} (v128.load8_lane offset=${offset} ${lane} (i32.and ${inner} (i32.const 7)) ${vector}))`,
      text`(i32x4.extract_lane 0 (i8x16.shuffle ${lane} 1 2 3 4 5 6 7 8 9 10 11 12 13 14 31 ${vector} (i32x4.splat ${inner})))`,
      text`(${oneOf("memory.copy", "memory.fill", "memory.init $data", "table.copy $t $t")} (i32.const 0) (i32.const 0) (i32.const 1)) ${inner}`,
    ),
  };
});

/** Enough of them push an index past one byte. */
const repeated = (field) => oneOf(0, 1, 64, 130).map((count) => field.repeat(count));

const module = text`
  ${repeated('(import "env" "g" (global i32))')} ${repeated("(type (func))")} ${repeated("(global i64 (i64.const 64))")}
  (type $unary (func (param i32) (result i32))) (tag $tag (param i32)) (global $own (mut i32) (i32.const 5))
  (memory (export "memory") ${oneOf(1, 2)} ${fc.constant(PAGES_MAX)}) (data $data "x") (data (i32.const 64) "\40\00")
  (table $t 1 4 funcref) (elem (table $t) (i32.const 0) func $double)
  (func $double (type $unary) (i32.shl (local.get 0) (i32.const 1)))
  (func (export "run") (result i32 i32 i32) (local $memory i32) (local $table i32) (local v128)
    ${expression} (local.get $memory) (local.get $table))`;

function run(binary, memory) {
  const imports = { env: { g: 7 }, [OWN_MEMORIES]: [memory] };
  const { exports } = new WebAssembly.Instance(new WebAssembly.Module(binary), imports);
  let outcome: unknown;
  try {
    outcome = exports.run();
  } catch (trap) {
    outcome = trap.message;
  }
  return { exports, outcome, memory: Buffer.from(exports.memory.buffer) };
}

property(
  "a number reads back, and ends where it was written to",
  [number, bytes(4)],
  (value, rest) => {
    const reader = new Reader(Buffer.concat([Buffer.from(u32(value)), sized(rest)]));
    expect([reader.u32(), reader.sized(), reader.isAtEnd]).toEqual([value, rest, true]);
  },
);

property(
  "any bytes are passed over as instructions or refused, within their bounds",
  [bytes(40)],
  (code) => {
    const reader = new Reader(code);
    while (!reader.isAtEnd) {
      const before = reader.offset;
      if (!unlessRefused(() => skipInstruction(reader), RunError)) return;
      expect(reader.offset > before && reader.offset <= code.length).toBe(true);
    }
  },
);

property(
  "a module's sections join up as they were, less the custom ones",
  [module, bytes(200)],
  (source, custom) => {
    const binary = Buffer.from(wat(source));
    const withCustom = Buffer.concat([binary, Buffer.of(0), sized(custom)]);
    expect(binary.equals(new Sections(withCustom).encode())).toBe(true);
  },
  0.5,
);

property(
  "a confined module does what the original does, and records each grow",
  [module],
  (source) => {
    const binary = wat(source);
    const { bytes, memories } = confine(binary);
    const [original, confined] = [run(binary), run(bytes, new WebAssembly.Memory(memories[0]))];
    expect(confined.outcome).toEqual(original.outcome);
    expect(confined.memory.equals(original.memory)).toBe(true);
    if (!Array.isArray(original.outcome)) return;
    const recorded = ["memory", "table"].map(
      (kind) => confined.exports[GROW_RESULT_EXPORTS[kind]].value,
    );
    expect(recorded).toEqual(original.outcome.slice(1));
  },
  3,
);

const limits = fc.tuple(fc.nat(TABLE_ENTRIES_MAX / 2), fc.option(fc.nat(TABLE_ENTRIES_MAX)));

property(
  "tables keep their size, and can't outgrow their own limit or the shared one",
  [fc.array(limits, { maxLength: 4 })],
  (tables) => {
    const fields = tables.map(
      ([initial, room]) => `(table ${initial} ${room === null ? "" : initial + room} funcref)`,
    );
    const confined = unlessRefused(() => confine(wat(fields.join(""))), RunError);
    const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
    expect(confined !== undefined).toBe(
      sum(tables.map(([initial]) => initial)) <= TABLE_ENTRIES_MAX,
    );
    if (!confined) return;
    const capped = new Sections(confined.bytes).read("table", (reader) => [
      reader.take(2),
      reader.u32(),
      reader.u32(),
    ]);
    expect(sum(capped.map(([, , maximum]) => maximum))).toBeLessThanOrEqual(TABLE_ENTRIES_MAX);
    for (const [at, [initial, room]] of tables.entries()) {
      expect(capped[at][1]).toBe(initial);
      expect(capped[at][2]).toBeLessThanOrEqual(initial + (room ?? TABLE_ENTRIES_MAX));
    }
  },
  1,
);

const exporting = oneOf("run", ...Object.values(GROW_RESULT_EXPORTS)).map((name) =>
  wat(`(func (export "${name}"))`),
);
const binaries = oneOf(...fc.sample(module, 20).map(wat));

property(
  "a module is refused with a reason, or is valid both before and after",
  [fc.oneof(damaged(binaries), damaged(binaries), exporting, bytes(20))],
  (binary) => {
    const confined = unlessRefused(() => confine(binary), RunError);
    if (confined) expect([binary, confined.bytes].map(WebAssembly.validate)).toEqual([true, true]);
  },
  30,
);
