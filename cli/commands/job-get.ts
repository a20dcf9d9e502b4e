import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { DunlinError, messageOf } from "../../core/model/errors.ts";
import { RunError } from "../../core/model/failure.ts";
import { hasEnded, isPerNode, shortId, statusLine } from "../../core/model/job.ts";
import { formatBytes } from "../../core/model/resources.ts";
import { plural } from "../../core/model/wording.ts";
import { inLanes } from "../../core/platform/promises.ts";
import { readS3Account } from "../../core/remote/s3/account.ts";
import type { ResultView } from "../../orchestrator/api/job-routes.ts";
import type { JobView } from "../../orchestrator/api/views.ts";
import { type ApiClient, clientFor } from "../api-client.ts";
import type { ClientFlags, IpfsFlags, S3Flags } from "../options.ts";
import { type DownloadContext, download } from "../results/download.ts";
import { print, printError, remark, sentence } from "../terminal/print.ts";
import { Progress } from "../terminal/progress.ts";

const RESULTS_AT_ONCE = 4;
const FAILURES_SHOWN_MAX = 10;
const LINKS_FRESH_MS = 600_000;

/**
 * Saves each execution's result in a directory of its own, or a lone one in the directory itself.
 * One that fails does not hold up the others.
 */
export async function getResults(
  id: string,
  flags: ClientFlags & S3Flags & IpfsFlags & { outputDir?: string },
): Promise<void> {
  const client = clientFor(flags);
  const { Job } = await client.job(id);
  const results = await client.results(Job);
  if (results.length === 0) throw noResults(Job);
  const directory = flags.outputDir ?? `job-${shortId(Job.ID)}`;
  await claimEmpty(directory);

  const account = await readS3Account(process.env, flags.s3Endpoint);
  const withFreshLink = linkRenewer(client, Job, results);
  const progress = new Progress(results.length);
  const failures: DunlinError[] = [];
  await inLanes(results, RESULTS_AT_ONCE, new AbortController().signal, async (result, signal) => {
    const { PartitionIndex, NodeID } = result;
    const own = isPerNode(Job) ? NodeID : Job.Count > 1 ? `${PartitionIndex}-${NodeID}` : "";
    try {
      await save(await withFreshLink(result), directory, own, {
        ...flags,
        client,
        account,
        progress,
        signal,
      });
      progress.finishPart();
    } catch (error) {
      const hint =
        error instanceof RunError
          ? error.failure.hint
          : error instanceof DunlinError
            ? error.hint
            : "";
      failures.push(
        new DunlinError("BadRequest", `Can't get ${NodeID}'s result. ${messageOf(error)}`, hint),
      );
    }
  }).finally(() => progress.close());

  for (const failure of failures.slice(0, FAILURES_SHOWN_MAX)) printError(failure);
  const saved = results.length - failures.length;
  if (saved > 0) print(`Saved ${plural(saved, "result")} in ${directory}`);
  if (saved > 0) remark(`Downloaded ${formatBytes(progress.bytes)}.`);
  if (failures.length > 0) {
    if (results.length > 1) remark(`${failures.length} of ${results.length} results are missing.`);
    process.exitCode = 1;
  } else if (results.length < Job.Count)
    remark(`Only ${results.length} of its ${Job.Count} partitions have a result.`);
}

/** A link is good for an hour, and a large job's results may take longer. */
function linkRenewer(
  client: ApiClient,
  job: JobView,
  first: ResultView[],
): (result: ResultView) => Promise<ResultView> {
  let listing = { atMs: performance.now(), results: Promise.resolve(first) };
  return async (result) => {
    if (performance.now() - listing.atMs > LINKS_FRESH_MS)
      listing = { atMs: performance.now(), results: client.results(job).catch(() => first) };
    return (
      (await listing.results).find(({ ExecutionID }) => ExecutionID === result.ExecutionID) ??
      result
    );
  };
}

async function claimEmpty(directory: string): Promise<void> {
  const names = await mkdir(directory, { recursive: true })
    .then(() => readdir(directory))
    .catch((error: unknown) => {
      const message = `Can't save to ${directory}: ${messageOf(error)}`;
      throw new DunlinError("BadRequest", message, "Try another --output-dir.");
    });
  if (names.length > 0)
    throw new DunlinError(
      "ResourceInUse",
      `${directory} is not empty`,
      "Choose another with --output-dir.",
    );
}

/** A result appears under its name only once it is whole. */
async function save(
  result: ResultView,
  directory: string,
  own: string,
  context: DownloadContext,
): Promise<void> {
  const partial = join(directory, `.partial-${result.ExecutionID}`);
  try {
    await mkdir(partial);
    await download(result, partial, context);
    if (own) await rename(partial, join(directory, own));
    else
      for (const name of await readdir(partial))
        await rename(join(partial, name), join(directory, name));
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
}

function noResults({ ID, State, Tasks }: JobView): DunlinError {
  const hint = !hasEnded(State.StateType)
    ? `It is ${State.StateType.toLowerCase()}. Wait for it with \`dunlin job logs -f ${shortId(ID)}\`.`
    : State.StateType === "Completed"
      ? `Its publisher is ${Tasks[0].Publisher.Type}. Its output is in \`dunlin job logs\`.`
      : sentence(statusLine(State.StateType, State.Message));
  return new DunlinError("NotFound", `${shortId(ID)} has no results`, hint);
}
