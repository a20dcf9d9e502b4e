import { DunlinError } from "../../../core/base/errors.ts";
import { formatBytes } from "../../../core/base/units.ts";
import { COMPONENT_MEDIA_TYPE, isComponent } from "../../../core/model/task/component.ts";
import type { Content } from "../../../core/model/task/data-url.ts";
import { MODULE_BYTES_MAX } from "../../../core/model/task/engines/wasm.ts";
import type { InlineParams } from "../../../core/model/task/task.ts";
import { type FileDigest, UPLOAD_BYTES_MAX } from "../../../core/model/uploads.ts";
import { KeyedMutex } from "../../../core/platform/turns.ts";
import type { BlobStore } from "../../blobs/blob-store.ts";
import { knownFeaturesOf, rareFeaturesOf } from "./module-features.ts";

/** A file that a job names, and that is uploaded separately. */
export interface Uploaded extends FileDigest {
  name: string;
  mediaType: string;
  /** False in a dry run before the upload. */
  isStored: boolean;
}

type Blobs = Pick<BlobStore, "read">;

export const WASM_HEADER_BYTES = 8;
const CODE_BYTES_MAX = { script: UPLOAD_BYTES_MAX, module: MODULE_BYTES_MAX };

/** A scan needs the whole module in memory, so only one runs at a time. */
const scans = new KeyedMutex();

/** The size is known before the upload, so code that could never run costs none. */
export function checkCodeSize({ Size }: Uploaded, kind: keyof typeof CODE_BYTES_MAX): void {
  if (Size <= CODE_BYTES_MAX[kind]) return;
  throw new DunlinError(
    "TooLarge",
    `The job has a ${kind} that is larger than ${formatBytes(CODE_BYTES_MAX[kind])}`,
    "Move its data into an input file.",
  );
}

/** The source's parameters. Of a file that is not a module, only the first bytes are read. */
export async function paramsOfUploaded(
  { SHA256, Size, mediaType, isStored }: Uploaded,
  blobs: Blobs,
  isModule: boolean,
): Promise<InlineParams> {
  const params = { Blob: SHA256, Size, MediaType: mediaType };
  if (!isStored) return params;
  if (isComponent(await readStart(blobs, SHA256, WASM_HEADER_BYTES)))
    params.MediaType = COMPONENT_MEDIA_TYPE;
  if (!isModule) return params;
  const WasmFeatures = await scans.take(
    "module",
    async () =>
      knownFeaturesOf(SHA256) ?? rareFeaturesOf(await readStart(blobs, SHA256, Size), SHA256),
  );
  return WasmFeatures.length > 0 ? { ...params, WasmFeatures } : params;
}

/** Reads a script, or a file that is small enough to go into the job. */
export async function readUploaded(file: Uploaded, blobs: Blobs): Promise<Content> {
  return { bytes: await readStart(blobs, file.SHA256, file.Size), mediaType: file.mediaType };
}

async function readStart(blobs: Blobs, digest: string, bytesMax: number): Promise<Uint8Array> {
  const bytes = Buffer.alloc(bytesMax);
  let size = 0;
  for await (const chunk of blobs.read(digest)) {
    bytes.set(chunk.subarray(0, bytesMax - size), size);
    size += chunk.length;
    if (size >= bytesMax) break;
  }
  return bytes.subarray(0, size);
}
