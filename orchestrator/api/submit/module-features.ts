import { detectFeatures } from "../../../core/model/wasm/detect-features.ts";
import type { WasmFeature } from "../../../core/model/wasm/features.ts";

/** Every runtime has these on all usual hardware, so most jobs need no record of their features. */
const USUAL_FEATURES: WasmFeature[] = ["simd", "atomics", "tail-call", "legacy-exceptions"];

/** The orchestrator does nothing else while it reads a module. A node finds what this misses. */
const SCAN_STEPS_MAX = 4_000_000;

const REMEMBERED_MAX = 256;
const byDigest = new Map<string, WasmFeature[]>();

/** The features of a module or a component that only some nodes have. */
export function rareFeaturesOf(binary: Uint8Array, digest: string): WasmFeature[] {
  const known = byDigest.get(digest);
  if (known) return known;
  const features = detectFeatures(binary, SCAN_STEPS_MAX).filter(
    (feature) => !USUAL_FEATURES.includes(feature),
  );
  if (byDigest.size >= REMEMBERED_MAX) byDigest.clear();
  byDigest.set(digest, features);
  return features;
}
