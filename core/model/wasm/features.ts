import { isInline, sourcesOf, type Task } from "../task/task.ts";

/** The additions to WebAssembly that Dunlin runs, and that a node's runtime may lack. */
export const WASM_FEATURES = [
  "simd",
  "atomics",
  "tail-call",
  "legacy-exceptions",
  "extended-const",
  "relaxed-simd",
  "multi-memory",
  "exnref",
  "function-references",
  "gc-basics",
  "wide-arithmetic",
] as const;

export type WasmFeature = (typeof WASM_FEATURES)[number];

/** What a node's Wasm runners have found that they can do. */
export interface WasmSupport {
  /** `node`, `bun` or `deno`. */
  runtime: string;
  version: string;
  /** Plain strings, since a newer agent may know more features. */
  features: string[];
}

/** The features that the orchestrator found in the task's modules when it stored them. */
export function wasmFeaturesOf(task: Task): string[] {
  const features = sourcesOf(task)
    .filter(isInline)
    .flatMap(({ Params }) => ("WasmFeatures" in Params && Params.WasmFeatures) || []);
  return [...new Set(features)].sort();
}

/** The reason is a phrase to follow a node's name. A node that advertises nothing may have any feature. */
export function whyLacksFeatures(
  needed: readonly string[],
  support: WasmSupport | undefined,
): string | undefined {
  if (!support) return undefined;
  const missing = needed.filter((feature) => !support.features.includes(feature));
  if (missing.length === 0) return undefined;
  const noun = missing.length > 1 ? "features" : "feature";
  return `lacks the Wasm ${noun} ${missing.join(", ")} (it runs ${support.runtime} ${support.version})`;
}
