import { createReadStream } from "node:fs";
import { readdir, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { DunlinError } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import { ENTRY_COST_BYTES } from "../../core/base/units.ts";
import type { RunOutput } from "../../core/model/execution.ts";
import { FILE_MEDIA_TYPE } from "../../core/model/task/data-url.ts";
import { inputKeyOf, type JobSourceParams } from "../../core/model/task/job-source.ts";
import { prefixOf, type S3SourceParams } from "../../core/model/task/storage.ts";
import type { Spec } from "../../core/model/task/task.ts";
import { outputEntries } from "../../core/platform/archive.ts";
import { forEachConcurrently } from "../../core/platform/promises.ts";
import { TreeWriter } from "../../core/platform/tree-writer.ts";
import type { InputResult } from "../../core/protocol/transfers.ts";
import { unpack } from "./inline.ts";
import type { Cost, EstimateContext, Source, Sources, StagingContext } from "./source.ts";

const RESULTS_AT_ONCE = 4;

/** Another job's results, with a directory for each. The other sources do the fetching and caching. */
export function jobSource(sources: Sources): Source<JobSourceParams> {
  /** The source that holds a result's bytes. A short output comes with the listing, and has none. */
  function holderOf(
    { blob, source }: InputResult,
    { Credentials }: JobSourceParams,
  ): { source: Source; params: unknown } | undefined {
    const spec: Spec | undefined = blob
      ? {
          Type: "inline",
          Params: {
            Blob: blob.sha256,
            Size: blob.size,
            MediaType: FILE_MEDIA_TYPE,
            resultOf: blob.resultOf,
          },
        }
      : source;
    if (!spec) return undefined;
    const holder = Object.hasOwn(sources, spec.Type) ? sources[spec.Type] : undefined;
    if (holder)
      return {
        source: holder,
        params: { ...(spec.Params as object), ...(spec.Type === "s3" && { Credentials }) },
      };
    throw new RunError(
      "InvalidInput",
      `A result of type ${spec.Type} can't be read`,
      "For s3managed, the orchestrator needs its --results-bucket.",
    );
  }

  async function stageResult(
    result: InputResult,
    params: JobSourceParams,
    context: StagingContext,
  ): Promise<string> {
    const { name, output, source } = result;
    const holder = holderOf(result, params);
    const path = (await holder?.source.stage(holder.params, context))?.hostPath;
    if (output || path === undefined) return writeOutput(output, path, context);
    if (source && isTree(source)) return path;
    // A download is one file in a directory of its own.
    return unpack(
      source ? join(path, ...(await readdir(path))) : path,
      context,
      `The result of ${name}`,
    );
  }

  return {
    async estimateCost(params, context) {
      const total = { fetchBytes: 0, diskBytes: 0 };
      for await (const result of resultsOf(params, context)) {
        const holder = holderOf(result, params);
        const cost = await holder?.source.estimateCost(holder.params, context);
        if (cost && "refusal" in cost) return cost;
        total.fetchBytes += cost ? (cost.fetchBytes ?? Number.NaN) : 0;
        total.diskBytes += cost?.diskBytes ?? 0;
      }
      const isKnown = !Number.isNaN(total.fetchBytes);
      return { ...total, fetchBytes: isKnown ? total.fetchBytes : undefined } satisfies Cost;
    },

    async stage(params, context) {
      const hostPath = context.workspace.newDirectory();
      const tree = new TreeWriter(hostPath, context);
      const results = resultsOf(params, context);
      await forEachConcurrently(
        results,
        RESULTS_AT_ONCE,
        context.signal,
        async (result, signal) => {
          const directory = await stageResult(result, params, { ...context, signal });
          await tree.addFile(result.name, (path) => rename(directory, path));
        },
      );
      return { hostPath, writable: false };
    },
  };
}

async function* resultsOf(
  params: JobSourceParams,
  { blobs, execution, signal }: EstimateContext,
): AsyncGenerator<InputResult> {
  try {
    for (let cursor: string | undefined = "0"; cursor !== undefined; ) {
      const page = await blobs.inputResults(
        execution,
        { input: inputKeyOf(params), cursor },
        signal,
      );
      yield* page.results;
      cursor = page.next;
    }
  } catch (error) {
    const isGone = error instanceof DunlinError && error.code === "NotFound";
    throw isGone ? new RunError("NotFound", error.message, error.hint) : error;
  }
}

function isTree({ Type, Params }: Spec): boolean {
  return (
    Type === "ipfs" || (Type === "s3" && prefixOf((Params as S3SourceParams).Key) !== undefined)
  );
}

/** Makes the result of a task without result directories from its log. */
async function writeOutput(
  output: RunOutput | undefined,
  logPath: string | undefined,
  context: StagingContext,
): Promise<string> {
  const directory = context.workspace.newDirectory();
  const tree = new TreeWriter(directory, context);
  const readLog = (): Iterable<Uint8Array> | AsyncIterable<Uint8Array> =>
    logPath === undefined ? [Buffer.from(output?.head ?? "", "base64")] : createReadStream(logPath);
  for (const { name, content } of output ? outputEntries(output, readLog) : []) {
    context.charge(Math.max(content?.size ?? 0, ENTRY_COST_BYTES));
    await tree.addFile(name, (path) => writeFile(path, content?.read() ?? ""), { mode: 0o644 });
  }
  return directory;
}
