import { detectFeatures } from "../../../core/model/wasm/detect-features.ts";
import type { WasmFeature } from "../../../core/model/wasm/features.ts";

/** Every runtime has these features on common hardware, so specs do not record them. */
const COMMON_FEATURES: WasmFeature[] = ["simd", "atomics", "tail-call", "legacy-exceptions"];

/** A scan blocks the event loop, so it is bounded. The node detects any feature that the scan misses. */
const SCAN_STEPS_MAX = 4_000_000;

const CACHE_ENTRIES_MAX = 256;
const byDigest = new Map<string, WasmFeature[]>();

/** The features of a module that has been scanned lately. */
export function knownFeaturesOf(digest: string): WasmFeature[] | undefined {
  return byDigest.get(digest);
}

/** The features of a module or a component that only some nodes have. */
export function rareFeaturesOf(binary: Uint8Array, digest: string): WasmFeature[] {
  const known = byDigest.get(digest);
  if (known) return known;
  const features = detectFeatures(binary, SCAN_STEPS_MAX).filter(
    (feature) => !COMMON_FEATURES.includes(feature),
  );
  if (byDigest.size >= CACHE_ENTRIES_MAX) byDigest.clear();
  byDigest.set(digest, features);
  return features;
}
