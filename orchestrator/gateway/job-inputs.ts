import { DunlinError } from "../../core/base/errors.ts";
import { KiB } from "../../core/base/units.ts";
import { type Execution, isKept, refOf } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import { countedRuns, slotNameOf } from "../../core/model/slots.ts";
import { storesResults } from "../../core/model/task/job-source.ts";
import type { S3Location } from "../../core/model/task/storage.ts";
import type { ResultPart } from "../../core/model/workflow.ts";
import type { InputResult, InputResultPage } from "../../core/protocol/transfers.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import { LINK_LIFETIME_MS, type ResultStorage } from "../jobs/result-storage.ts";
import { keys } from "../state/layout.ts";
import type { Records } from "../state/records.ts";

/** A page ends after this many executions, or once its JSON is this long. */
const PAGE = { executionsMax: 500, length: 512 * KiB };

interface Sources {
  records: Records;
  blobs: BlobStore;
  storage: ResultStorage;
}

/**
 * Lists the results of the completed runs in one of a job's inputs. A node that only bids does
 * not get the short outputs that are otherwise part of the list.
 */
export async function listInputResults(
  sources: Sources,
  parts: ResultPart[],
  { cursor = "0", isBid }: { cursor?: string; isBid: boolean },
): Promise<InputResultPage> {
  const { records } = sources;
  const results: InputResult[] = [];
  const [first, firstAfter] = cursor.split(" ");
  let [index, after] = [Number(first), firstAfter];
  let [length, seen] = [0, 0];
  for (let part = parts[index]; part; part = parts[index]) {
    const job = await records.jobAt(part);
    if (!job) throw removed(part.jobId);
    const prefix = keys.executions(job.id, job.version);
    const page = await records.page<Execution>(prefix, { limit: PAGE.executionsMax, after });
    // A gang that has restarted may have several completed runs of one member.
    const counted = job.spec.Gang && countedRuns(job.spec, await records.executionsOf(job));
    for (const execution of storesResults(job.spec.Tasks[0]) ? page.items : []) {
      if (length >= PAGE.length || ++seen > PAGE.executionsMax)
        return { results, next: [index, after].join(" ").trim() };
      after = execution.id;
      if (execution.state !== "Completed" || counted?.every(({ id }) => id !== execution.id))
        continue;
      const name = [part.directory, slotNameOf(job.spec, execution)].filter(Boolean).join("/");
      results.push({ name, ...(await contentOf(sources, job, execution, isBid)) });
      length += JSON.stringify(results.at(-1)).length;
    }
    if (page.hasMore && storesResults(job.spec.Tasks[0])) after = page.cursor;
    else [index, after] = [index + 1, undefined];
  }
  return { results };
}

async function contentOf(
  { blobs, storage }: Sources,
  { spec }: Job,
  execution: Execution,
  isBid: boolean,
): Promise<Omit<InputResult, "name">> {
  const { published, output, nodeId } = execution;
  const gone = (): DunlinError => removed(`${spec.Name} on ${nodeId}`);
  if (!published) throw gone();
  if (published.Type === "s3managed") {
    const link = await storage.presignResult(execution, LINK_LIFETIME_MS);
    return { source: link ? { Type: "s3PreSigned", Params: link } : published };
  }
  if (published.Type !== "local") {
    // A node reported the location, and must not be able to make another node read something else.
    const { Type, Params } = spec.Tasks[0].Publisher;
    const { Bucket } = Params as Partial<S3Location>;
    if (published.Type !== Type || published.Params.Bucket !== Bucket) throw gone();
    return { source: published };
  }
  const isArchive = published.Params.Blob !== undefined;
  const content = isArchive || !output ? {} : { output: isBid ? { ...output, head: "" } : output };
  const sha256 = blobOf(execution);
  if (sha256 === undefined) return content;
  const size = isKept(execution) ? Number(published.Params.Size) : await blobs.size(sha256);
  if (size === undefined) throw gone();
  return { ...content, blob: { sha256, size, resultOf: refOf(execution) } };
}

/** The result's archive or, if the result is only the task's output, its log. */
export function blobOf({ published, output }: Execution): string | undefined {
  return published?.Type === "local" ? (published.Params.Blob ?? output?.blob) : undefined;
}

function removed(what: string): DunlinError {
  return new DunlinError(
    "NotFound",
    `The result of ${what} has been removed`,
    "Run that job again, and submit this one anew.",
  );
}
