import { readdir, rename, rm } from "node:fs/promises";
import { join, relative, sep } from "node:path";
import { RunError } from "../../core/base/failure.ts";
import { plural, quote } from "../../core/base/messages.ts";
import { formatBytes } from "../../core/base/units.ts";
import { MODULE_BYTES_MAX } from "../../core/model/task/engines/wasm.ts";
import type { OciParams } from "../../core/model/task/oci.ts";
import { TreeWriter } from "../../core/platform/tree-writer.ts";
import type { Http } from "../../core/remote/http.ts";
import type { Layer } from "../../core/remote/oci/manifest.ts";
import type { Fetcher } from "./fetcher.ts";
import { unpack } from "./inline.ts";
import { Artifact } from "./oci-artifact.ts";
import { costOf, type Source, type Staged, type StagingContext } from "./source.ts";

const PUSH_HINT = "Push each file or directory once, by a relative path.";

/** An artifact from a registry: its module, or a directory with a file for each layer. */
export function ociSource(fetcher: Fetcher, http: Http): Source<OciParams> {
  return {
    async estimateCost(params, { execution, blobs, isModule, signal }) {
      const artifact = new Artifact(fetcher, http, params);
      const query = { reference: params.Reference };
      const digest =
        artifact.reference.digest ??
        // The execution of a dry run is unknown to the orchestrator.
        (await blobs.resolveTag(execution, query, signal).catch(() => undefined)) ??
        (await artifact.currentDigest(signal));
      const layers = await artifact.layersAt(digest, signal);
      let missingBytes = 0;
      for (const layer of isModule ? [moduleAmong(layers, params.Reference)] : layers)
        missingBytes += await artifact.missingBytesOf(layer);
      return costOf(missingBytes);
    },

    async stage(params, context) {
      const { execution, blobs, signal } = context;
      const { Reference: reference } = params;
      const artifact = new Artifact(fetcher, http, params);
      let { digest } = artifact.reference;
      digest ??= await blobs.resolveTag(execution, { reference }, signal);
      if (digest === undefined) {
        const current = await fetcher.withRetry(context, () => artifact.currentDigest(signal));
        // Another node may have resolved the tag first, and to other bytes.
        digest = await blobs.resolveTag(execution, { reference, digest: current }, signal);
      }
      if (digest === undefined) throw new Error(`the orchestrator took no digest for ${reference}`);
      const layers = await fetcher.withRetry(context, () => artifact.layersAt(digest, signal));
      return context.isModule
        ? stageModule(artifact, moduleAmong(layers, reference), context)
        : stageFiles(artifact, layers, reference, context);
    },
  };
}

function moduleAmong(layers: Layer[], reference: string): Layer {
  const modules = layers.length === 1 ? layers : layers.filter(({ isWasm }) => isWasm);
  const [only] = modules;
  if (!only || modules.length > 1 || only.isDirectory)
    throw new RunError(
      "InvalidModule",
      `${reference} has ${plural(layers.filter(({ isWasm }) => isWasm).length, "Wasm file")}`,
      "Push exactly one, or mount the artifact as an input and name the module by its path.",
    );
  if (only.size <= MODULE_BYTES_MAX) return only;
  throw new RunError(
    "InvalidModule",
    `The module in ${reference} is larger than ${formatBytes(MODULE_BYTES_MAX)}`,
    "Move its data into an input file.",
  );
}

async function stageModule(
  artifact: Artifact,
  layer: Layer,
  context: StagingContext,
): Promise<Staged> {
  const hostPath = await fetchAlone(artifact, layer, context);
  return { hostPath, writable: false, sha256: layer.digest.replace("sha256:", "") };
}

async function fetchAlone(
  artifact: Artifact,
  layer: Layer,
  context: StagingContext,
): Promise<string> {
  const path = join(context.workspace.newDirectory(), "layer");
  await artifact.fetchTo(path, layer, context);
  return path;
}

async function stageFiles(
  artifact: Artifact,
  layers: Layer[],
  reference: string,
  context: StagingContext,
): Promise<Staged> {
  const hostPath = context.workspace.newDirectory();
  const tree = new TreeWriter(hostPath, context);
  refuseOverlaps(layers, tree, reference);
  for (const layer of layers) {
    if (!layer.isDirectory) {
      await tree.addFile(layer.name, (path) => artifact.fetchTo(path, layer, context));
      continue;
    }
    const what = `The layer ${quote(layer.name)} of ${reference}`;
    const archive = await fetchAlone(artifact, layer, context);
    const unpacked = await unpack(archive, context, what);
    await rm(archive);
    const name = relative(hostPath, tree.pathOf(layer.name));
    if (name === "") return { hostPath: unpacked, writable: false };
    await requireOnly(name, unpacked, what);
    await tree.addFile(layer.name, (path) => rename(join(unpacked, name), path));
  }
  return { hostPath, writable: false };
}

/** A layer within another's directory could be written through one of its links. */
function refuseOverlaps(layers: Layer[], tree: TreeWriter, reference: string): void {
  // The case is ignored, as it is by some file systems.
  const paths = layers.map(({ name }) => (tree.pathOf(name) + sep).normalize().toLowerCase());
  const sorted = paths.toSorted();
  const inner = sorted.find((path, index) => index > 0 && path.startsWith(sorted[index - 1] ?? ""));
  if (inner === undefined) return;
  const name = quote(layers[paths.indexOf(inner)]?.name ?? "");
  throw new RunError(
    "InvalidInput",
    `${reference} has ${name} twice, or within another layer`,
    PUSH_HINT,
  );
}

/** A directory's archive holds that directory, by its whole name, and nothing else. */
async function requireOnly(name: string, unpacked: string, what: string): Promise<void> {
  let path = unpacked;
  for (const part of name.split(sep)) {
    const [only, ...others] = await readdir(path, { withFileTypes: true });
    if (only?.name !== part || !only.isDirectory() || others.length > 0)
      throw new RunError(
        "InvalidInput",
        `${what} holds something other than that directory`,
        PUSH_HINT,
      );
    path = join(path, part);
  }
}
