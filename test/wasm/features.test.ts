import { parse } from "@bytecodealliance/jco-transpile/wasm-tools";
import { describe, expect, test } from "vitest";
import { probeOf } from "../../agent/engines/wasm/binary/runtime-features.ts";
import { detectFeatures } from "../../core/model/wasm/detect-features.ts";
import { WASM_FEATURES } from "../../core/model/wasm/features.ts";
import { commandOf } from "../support/components.ts";
import { runtimes } from "../support/environment.ts";
import { HELLO } from "../support/guests.ts";
import { useSandbox } from "../support/sandbox.ts";

const WASI = `
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))`;

const exitingWith = (value, declarations = "") =>
  parse(`(module ${WASI} ${declarations} (func (export "_start") (call $exit ${value})))`);

/** For each feature, an expression that gives 7 with it, and the declarations that this needs. */
const SEVENS = {
  simd: ["(i32x4.extract_lane 1 (v128.const i32x4 0 7 0 0))"],
  atomics: ["(i32.atomic.load (i32.const 0))", '(memory 1) (data (i32.const 0) "\\07")'],
  "tail-call": [
    "(call $down (i32.const 5000000))",
    `(func $down (param i32) (result i32)
      (if (i32.eqz (local.get 0)) (then (return (i32.const 7))))
      (return_call $down (i32.sub (local.get 0) (i32.const 1))))`,
  ],
  "legacy-exceptions": [
    "(call $f)",
    "(tag $t (param i32)) (func $f (result i32) try (result i32) (throw $t (i32.const 7)) catch $t end)",
  ],
  "extended-const": ["(global.get 0)", "(global i32 (i32.add (i32.const 6) (i32.const 1)))"],
  "relaxed-simd": [
    "(i32x4.extract_lane 0 (i32x4.relaxed_trunc_f32x4_s (f32x4.splat (f32.const 7.5))))",
  ],
  "multi-memory": [
    "(i32.load 1 (i32.const 0))",
    '(memory 1) (memory 1) (data (memory 1) (i32.const 0) "\\07")',
  ],
  exnref: [
    "(block (result i32) (try_table (catch $t 0) (throw $t (i32.const 7))) unreachable)",
    "(tag $t (param i32))",
  ],
  "function-references": [
    "(call_ref $t (table.get 0 (i32.const 1)))",
    "(type $t (func (result i32))) (table 2 (ref $t) (ref.func $f)) (func $f (type $t) (i32.const 7))",
  ],
  "gc-basics": ["(i31.get_u (ref.i31 (i32.const 7)))"],
  "wide-arithmetic": ["(i32.wrap_i64 (drop (i64.mul_wide_u (i64.const 7) (i64.const 1))))"],
};

test.for(WASM_FEATURES)("%s is found in a module that uses it", async (feature) => {
  expect(detectFeatures(probeOf(feature))).toContain(feature);
  const implied = feature === "relaxed-simd" ? ["simd"] : [];
  expect(detectFeatures(await exitingWith(...SEVENS[feature]))).toEqual([...implied, feature]);
});

test("features are found inside a component, and none in a plain or a broken module", async () => {
  const component = await commandOf(...SEVENS["extended-const"]);
  expect(detectFeatures(component)).toEqual(["extended-const"]);
  expect(detectFeatures(HELLO)).toEqual([]);
  expect(detectFeatures(probeOf("exnref").subarray(0, -1))).toEqual([]);
});

test("a scan that runs out of steps gives what it has found", async () => {
  const module = await exitingWith(
    `${"nop ".repeat(9000)} ${SEVENS.simd}`,
    "(memory 0) (memory 0)",
  );
  expect(detectFeatures(module)).toEqual(["simd", "multi-memory"]);
  expect(detectFeatures(module, 5000)).toEqual(["multi-memory"]);
});

describe.for(runtimes())("on $name", (runtime) => {
  describe.skipIf(!runtime.executable)("a guest", () => {
    const sandbox = useSandbox(runtime);
    const { run } = sandbox;
    const has = async (feature) => (await sandbox.engine.wasmSupport()).features.includes(feature);

    test("has the features that every supported runtime can be given", async () => {
      expect(await sandbox.engine.wasmSupport()).toEqual({
        runtime: runtime.name,
        version: expect.stringMatching(/^\d+\.\d+\.\d+/),
        features: expect.arrayContaining(["simd", "tail-call", "extended-const", "relaxed-simd"]),
      });
    });

    test.for(WASM_FEATURES)(
      "runs with %s if that is advertised, or is told so",
      async (feature) => {
        const failure = {
          code: "MissingFeature",
          message: expect.stringContaining(
            `lacks the Wasm feature ${feature} (it runs ${runtime.name}`,
          ),
          wasmFeatures: [feature],
        };
        expect(await run(await exitingWith(...SEVENS[feature]))).toMatchObject(
          (await has(feature)) ? { exitCode: 7 } : { failure },
        );
      },
    );

    test("has one limit for all its memories, and prints from the one it exports", async ({
      skip,
    }) => {
      skip(!(await has("multi-memory")));
      const fill = (index) =>
        `(loop (br_if 0 (i32.ne (memory.grow ${index} (i32.const 1)) (i32.const -1))))`;
      const guest = await exitingWith(
        `(drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32)))
         ${fill(1)} ${fill(2)} (i32.add (memory.size 0) (i32.add (memory.size 1) (memory.size 2)))`,
        `(memory 1 1) (memory (export "memory") 1) (memory 1)
         (data (memory 1) (i32.const 0) "\\08\\00\\00\\00\\02\\00\\00\\00hi")`,
      );
      expect(await run(guest, [], { task: { Resources: { Memory: "2MiB" } } })).toMatchObject({
        stdout: "hi",
        exitCode: 32,
        failure: { code: "MemoryLimit" },
      });
    });

    test("has one limit for all its typed tables", async ({ skip }) => {
      skip(!(await has("function-references")));
      const fill = (index) =>
        `(loop (br_if 0 (i32.ne (table.grow ${index} (ref.func $f) (i32.const 50000)) (i32.const -1))))`;
      const guest = await exitingWith(
        `${fill(0)} ${fill(1)} (i32.div_u (i32.add (table.size 0) (table.size 1)) (i32.const 10000))`,
        `(type $t (func)) (table 0 (ref $t) (ref.func $f)) (table 0 (ref null $t))
         (func $f (type $t)) (elem declare func $f)`,
      );
      expect(await run(guest)).toMatchObject({ exitCode: 50, failure: { code: "TableLimit" } });
    });

    test("nests 100,000 calls", async () => {
      const guest = await exitingWith(
        "(i32.sub (call $depth (i32.const 100000)) (i32.const 100000))",
        `(func $depth (param i32) (result i32)
          (if (i32.eqz (local.get 0)) (then (return (i32.const 0))))
          (i32.add (call $depth (i32.sub (local.get 0) (i32.const 1))) (i32.const 1)))`,
      );
      expect(await run(guest)).toMatchObject({ exitCode: 0, failure: undefined });
    });

    test("traps if its stack overflows inside a call to the host", async () => {
      const locals = Array.from({ length: 100 }, (_, index) => index);
      const guest = await exitingWith(
        "(call $deeper) (i32.const 0)",
        `(memory (export "memory") 1) (data (i32.const 0) "\\08\\00\\00\\00\\01\\00\\00\\00.")
        (func $deeper (local ${"i64 ".repeat(locals.length)})
          ${locals.map((at) => `(local.set ${at} (i64.load (i32.const ${64 + 8 * at})))`).join("")}
          (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32)))
          (call $deeper)
          ${locals.map((at) => `(i64.store (i32.const ${64 + 8 * at}) (local.get ${at}))`).join("")})`,
      );
      expect((await run(guest)).failure).toMatchObject({
        code: "Trap",
        message: "The task trapped: its call stack overflowed",
      });
      expect((await run(HELLO)).exitCode).toBe(0);
    });
  });
});
