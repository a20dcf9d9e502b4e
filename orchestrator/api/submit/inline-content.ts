import { readFile } from "node:fs/promises";
import { join, win32 } from "node:path";
import { buffer } from "node:stream/consumers";
import { DunlinError, invalid } from "../../../core/base/errors.ts";
import { quote, suggest } from "../../../core/base/messages.ts";
import { formatBytes, KiB } from "../../../core/base/units.ts";
import { allTasksOf, type JobSpec } from "../../../core/model/job-spec.ts";
import {
  COMPONENT_MEDIA_TYPE,
  isComponent,
  sourceOfModule,
} from "../../../core/model/task/component.ts";
import {
  type Content,
  FILE_MEDIA_TYPE,
  formatDataUrl,
  parseDataUrl,
} from "../../../core/model/task/data-url.ts";
import { modulesOf } from "../../../core/model/task/engines/engines.ts";
import {
  type InlineParams,
  isInline,
  type Spec,
  sourcesOf,
  type Task,
} from "../../../core/model/task/task.ts";
import {
  type FileDigest,
  READY_MADE_MODULES,
  READY_MADE_PREFIX,
  uploadsAmong,
  uploadsNamedBy,
  withUploadedModules,
} from "../../../core/model/uploads.ts";
import { jobsOf } from "../../../core/model/workflow.ts";
import { PACKAGE_ROOT } from "../../../core/platform/package.ts";
import type { BlobStore } from "../../blobs/blob-store.ts";
import { digestOf } from "./digests.ts";
import { checkManagedFiles } from "./managed-files.ts";
import { rareFeaturesOf } from "./module-features.ts";
import { scriptOf } from "./scripts.ts";
import { checkCodeSize, paramsOfUploaded, readUploaded, type Uploaded } from "./uploaded-files.ts";

/** Larger content becomes a blob, so that specs stay small enough for MQTT. */
const INLINE_BYTES_MAX = 2 * KiB;
const INLINE_TOTAL_BYTES_MAX = 8 * KiB;
const SPEC_BYTES_MAX = 64 * KiB;
/** A workflow is never sent to a node, but its record is written whenever one of its steps ends. */
const WORKFLOW_BYTES_MAX = 256 * KiB;

/** By their names in the job: the files that came with it, and those that were uploaded before. */
export type Uploads = ReadonlyMap<string, Uint8Array | FileDigest>;

export interface JobBlobs extends Pick<BlobStore, "size" | "read"> {
  put(bytes: Uint8Array, digest: string): Promise<string>;
  /** A dry run needs only the digests of the files that are uploaded separately. */
  isDryRun?: boolean;
}

/** Stores a job's uploads and large inline data as blobs, and returns the spec that refers to them. */
export async function storeInlineContent(
  given: JobSpec,
  uploads: Uploads,
  blobs: JobBlobs,
): Promise<JobSpec> {
  const spec = withUploadedModules(given);
  const large = new Map<string, Uint8Array>();
  const scripts = allTasksOf(spec).flatMap((task) => scriptOf(task) ?? []);
  const modules = allTasksOf(spec).flatMap(moduleSourcesOf);
  const sources = allTasksOf(spec).flatMap(sourcesOf);
  const named = uploadsAmong(sources);
  let inlineBytes = 0;

  for (const source of sources.filter(isInline)) {
    const found = await contentOf(source, (file) => uploadOf(file, named, uploads), blobs);
    if (!found) continue;
    const script = scripts.find((each) => each.source === source);
    if ("Size" in found && (script || modules.includes(source)))
      checkCodeSize(found, script ? "script" : "module");
    // The stored job must be the same, whichever way its files came.
    const needsBytes = script || ("Size" in found && found.Size <= INLINE_BYTES_MAX);
    if (!("bytes" in found) && !(needsBytes && found.isStored)) {
      source.Params = await paramsOfUploaded(found, blobs, modules.includes(source));
      continue;
    }
    const content = "bytes" in found ? found : await readUploaded(found, blobs);
    const { bytes, mediaType } = script ? await script.compile(content) : content;
    const digest = digestOf(bytes);
    const WasmFeatures = modules.includes(source) && !script ? rareFeaturesOf(bytes, digest) : [];
    const needs = WasmFeatures.length > 0 && { WasmFeatures };
    if (bytes.length <= Math.min(INLINE_BYTES_MAX, INLINE_TOTAL_BYTES_MAX - inlineBytes)) {
      inlineBytes += bytes.length;
      const URL =
        "URL" in source.Params && !script ? source.Params.URL : formatDataUrl({ bytes, mediaType });
      source.Params = { URL, ...needs };
    } else {
      large.set(digest, bytes);
      const MediaType = isComponent(bytes) ? COMPONENT_MEDIA_TYPE : mediaType;
      source.Params = { Blob: digest, Size: bytes.length, MediaType, ...needs };
    }
  }
  if (spec.Steps) checkSize(spec, "the workflow", WORKFLOW_BYTES_MAX);
  for (const job of jobsOf(spec))
    checkSize(job, spec.Steps ? `the step ${job.Name}` : "the job", SPEC_BYTES_MAX);
  await checkManagedFiles(spec, async (digest) => {
    if (large.has(digest)) return large.get(digest);
    return (await blobs.size(digest)) === undefined ? undefined : buffer(blobs.read(digest));
  });
  for (const [digest, bytes] of large) await blobs.put(bytes, digest);
  return spec;
}

function moduleSourcesOf(task: Task): Spec[] {
  return modulesOf(task.Engine).flatMap((module) => sourceOfModule(task, module) ?? []);
}

/** The source's content, unless it is a blob already. */
async function contentOf(
  source: Spec<InlineParams>,
  uploaded: (file: string) => Uint8Array | FileDigest,
  blobs: JobBlobs,
): Promise<Content | Uploaded | undefined> {
  const { Params } = source;
  if ("URL" in Params) return parseDataUrl(Params.URL);
  if ("Blob" in Params) {
    const Size = await blobs.size(Params.Blob);
    if (Size === undefined) {
      throw invalid(`Blob: ${Params.Blob} is not on this orchestrator`, "Send the file itself.");
    }
    source.Params = { ...Params, Size };
    return undefined;
  }
  const file = (await builtinModule(Params.File)) ?? uploaded(Params.File);
  const mediaType = Params.MediaType ?? FILE_MEDIA_TYPE;
  if (file instanceof Uint8Array) return { bytes: file, mediaType };
  const size = await blobs.size(file.SHA256);
  if (size === file.Size || (size === undefined && blobs.isDryRun))
    return { ...file, name: Params.File, mediaType, isStored: size !== undefined };
  throw invalid(
    `${quote(Params.File)} has not been uploaded with that digest and size, or has been removed since`,
    "Upload it again. The command does that when it is repeated.",
  );
}

/** Only the uploads that the job names, each under that name. A form gives a file several names. */
export function uploadsUsedBy(spec: JobSpec, uploads: Uploads): Uploads {
  const named = uploadsNamedBy(spec);
  return new Map(named.map((file) => [file, uploadOf(file, named, uploads)]));
}

/** curl and browsers send a file's name without its directory, which does unless the job names two such files. */
function uploadOf(file: string, named: string[], uploads: Uploads): Uint8Array | FileDigest {
  const exact = uploads.get(file);
  if (exact) return exact;
  const { basename, normalize } = win32;
  const namesake = named.find(
    (other) => basename(other) === basename(file) && normalize(other) !== normalize(file),
  );
  if (namesake !== undefined)
    throw invalid(
      `The job names ${quote(file)} and ${quote(namesake)}, which a file's name alone can't tell apart`,
      "Send each in a field that is named for its path, as in curl -F a/main.js=@a/main.js, or use `dunlin job run`.",
    );
  const byName = uploads.get(basename(file));
  if (byName) return byName;
  throw invalid(
    `The job names the file ${quote(file)}, which was neither uploaded nor mounted as an input`,
    "Send it along: curl -F job=@job.yaml -F file=@FILE, or `dunlin job run job.yaml`. In the dashboard, choose the file.",
  );
}

/** The module that `builtin:NAME` refers to, or `undefined` for any other file name. */
async function builtinModule(file: string): Promise<Uint8Array | undefined> {
  if (!file.startsWith(READY_MADE_PREFIX)) return undefined;
  const name = file.slice(READY_MADE_PREFIX.length);
  if (READY_MADE_MODULES.includes(name))
    return readFile(join(PACKAGE_ROOT, "modules", `${name}.wasm`));
  throw invalid(`There is no ready-made module ${quote(name)}`, suggest(name, READY_MADE_MODULES));
}

function checkSize(spec: JobSpec, what: string, bytesMax: number): void {
  const bytes = Buffer.byteLength(JSON.stringify(spec));
  if (bytes <= bytesMax) return;
  throw new DunlinError(
    "TooLarge",
    `Apart from its files ${what} is ${formatBytes(bytes)}, and the limit is ${formatBytes(bytesMax)}`,
    "Move long arguments and variables into an input file.",
  );
}
