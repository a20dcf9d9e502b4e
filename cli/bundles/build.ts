import type { Manifest, Part } from "../../core/model/upgrade.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { PROTOCOLS } from "../../core/protocol/versions.ts";
import { type ProgramOptions, packProgram } from "./program.ts";
import type { Runtime } from "./runtime.ts";

export interface Built {
  manifest: Manifest;
  program: Buffer;
  runtime: Buffer;
}

export async function buildBundle(
  { platform, nodeVersion, packed, license }: Runtime,
  options: Pick<ProgramOptions, "version" | "withComponents" | "root">,
): Promise<Built> {
  const runtime = partOf(packed);
  const program = await packProgram({
    ...options,
    platform,
    runtimeDigest: runtime.sha256,
    runtimeLicense: license,
  });
  const { version } = options;
  return {
    manifest: {
      version,
      platform,
      nodeVersion,
      protocols: PROTOCOLS,
      program: partOf(program),
      runtime,
    },
    program,
    runtime: packed,
  };
}

function partOf(bytes: Uint8Array): Part {
  return { sha256: sha256(bytes), size: bytes.length };
}
