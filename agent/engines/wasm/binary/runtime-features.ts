import {
  WASM_FEATURES,
  type WasmFeature,
  type WasmSupport,
} from "../../../../core/model/wasm/features.ts";
import { currentRuntime, RUNTIME_VERSION } from "../../../../core/platform/runtime.ts";

const HEADER = "0061736d01000000";

/** A module with one function that has no parameters, results or locals. */
function withCode(instructions: string): string {
  const size = (extra: number): string =>
    (instructions.length / 2 + extra).toString(16).padStart(2, "0");
  return `010401600000030201000a${size(4)}01${size(2)}00${instructions}0b`;
}

/** For each feature, the sections of a small module that is valid only with it. */
const PROBES: Record<WasmFeature, string> = {
  simd: withCode("4100fd0f1a"), // i8x16.splat
  atomics: withCode("fe0300"), // atomic.fence
  "tail-call": withCode("1200"), // return_call
  "legacy-exceptions": withCode("0640190b"), // try, catch_all
  "extended-const": "0609017f00410041006a0b", // A global that is set by i32.add.
  "relaxed-simd": withCode("00fd80021a"), // i8x16.relaxed_swizzle
  "multi-memory": "05050200000000", // Two memories.
  exnref: withCode("1f40000b"), // try_table
  "function-references": withCode("d0001400"), // call_ref
  "gc-basics": withCode("4100fb1c1a"), // ref.i31
  "wide-arithmetic": withCode("00fc131a1a"), // i64.add128
};

/**
 * The features that some versions of V8 have behind a flag, each with the first version that follows
 * the standard. Node 20 has a flag for typed references too, but reads an earlier encoding.
 */
const V8_FLAGS: [feature: WasmFeature, flag: string, since: number][] = [
  ["extended-const", "--experimental-wasm-extended-const", 11.3],
  ["relaxed-simd", "--experimental-wasm-relaxed-simd", 11.3],
  ["exnref", "--experimental-wasm-exnref", 12.4],
];

export function probeOf(feature: WasmFeature): Uint8Array {
  return Buffer.from(HEADER + PROBES[feature], "hex");
}

function hasFeature(feature: WasmFeature): boolean {
  return WebAssembly.validate(probeOf(feature) as BufferSource);
}

/**
 * Enables the features that Node has but leaves off. On the command line, a flag that V8 has
 * dropped would stop the process. Here a flag is set only if its feature is missing, and an unknown
 * flag is harmless.
 */
export async function enableFeatures(): Promise<void> {
  if (currentRuntime.name !== "node") return;
  const v8Version = Number.parseFloat(process.versions.v8);
  const wanted = V8_FLAGS.filter(
    ([feature, , since]) => v8Version >= since && !hasFeature(feature),
  );
  if (wanted.length === 0) return;
  const { setFlagsFromString } = await import("node:v8");
  for (const [, flag] of wanted) setFlagsFromString(flag);
}

/** The runtime and the Wasm features of this process. */
export function ownSupport(): WasmSupport {
  return {
    runtime: currentRuntime.name,
    version: RUNTIME_VERSION,
    features: WASM_FEATURES.filter(hasFeature),
  };
}
