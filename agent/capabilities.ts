import { join } from "node:path";
import type { Cleanup } from "../core/platform/cleanup.ts";
import type { Platform } from "../core/platform/platform.ts";
import type { Engines } from "./engines/engine.ts";
import { WasmEngine } from "./engines/wasm/wasm-engine.ts";
import { localPublisher } from "./publishers/local.ts";
import { noopPublisher } from "./publishers/noop.ts";
import type { Publishers } from "./publishers/publisher.ts";
import { BlobCache } from "./sources/blob-cache.ts";
import { inlineSource } from "./sources/inline.ts";
import { localSource } from "./sources/local.ts";
import type { PathPolicy } from "./sources/path-policy.ts";
import type { Sources } from "./sources/source.ts";

export interface Capabilities {
  engines: Engines;
  sources: Sources;
  publishers: Publishers;
}

export interface CapabilityOptions extends Platform {
  directory: string;
  policy: PathPolicy;
  cleanup: Cleanup;
  runnerCommand?: [string, ...string[]];
}

/**
 * What this agent can do, by type. A new one is a file and a row here, and a row in
 * `core/model/schema/spec-schema.ts` if its parameters are to be checked at submission.
 */
export async function openCapabilities(options: CapabilityOptions): Promise<Capabilities> {
  const { directory, policy, cleanup, runnerCommand } = options;
  const cache = await BlobCache.open(join(directory, "cache"));
  const local = localSource(policy);
  return {
    engines: { wasm: cleanup.add(new WasmEngine(options, runnerCommand)) },
    sources: { inline: inlineSource(cache), localDirectory: local, local },
    publishers: { local: localPublisher, noop: noopPublisher },
  };
}
