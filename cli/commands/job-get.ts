import { codeOf, DunlinError, messageOf } from "../../core/model/errors.ts";
import { RunError } from "../../core/model/failure.ts";
import { memberName, roleAt } from "../../core/model/gang.ts";
import { hasEnded, shortId, statusLine } from "../../core/model/job.ts";
import { isPerNode } from "../../core/model/job-spec.ts";
import { formatBytes } from "../../core/model/resources.ts";
import { plural } from "../../core/model/wording.ts";
import { systemClock } from "../../core/platform/clock.ts";
import { systemRandom } from "../../core/platform/ids.ts";
import { inLanes } from "../../core/platform/promises.ts";
import { retry } from "../../core/platform/retry.ts";
import { isTransient } from "../../core/remote/refusals.ts";
import { readS3Account } from "../../core/remote/s3/account.ts";
import type { JobView, ResultView } from "../../orchestrator/api/replies/index.ts";
import type { DunlinClient } from "../client/client.ts";
import { download } from "../results/download.ts";
import { ResultDirectory } from "../results/result-directory.ts";
import type { ClientFlags, IpfsFlags, S3Flags } from "../settings/options.ts";
import { answer } from "../terminal/output.ts";
import { printError, remark, sentence } from "../terminal/print.ts";
import { Progress } from "../terminal/progress.ts";
import { clientFor } from "./connect.ts";

const RESULTS_AT_ONCE = 4;
const FAILURES_SHOWN_MAX = 10;
const TRIES_MAX = 4;
const BACKOFF = { firstMs: 1000, maxMs: 8000 };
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
  const target = await ResultDirectory.claim(directory, `${Job.ID} ${Job.Version}`);

  const account = await readS3Account(process.env, flags.s3Endpoint);
  const withFreshLink = linkRenewer(client, Job, results);
  const progress = new Progress(results.length);
  const failures: DunlinError[] = [];
  await inLanes(results, RESULTS_AT_ONCE, new AbortController().signal, async (result, signal) => {
    const own = directoryOf(Job, result);
    const context = { ...flags, client, account, progress, signal };
    let tries = 0;
    const shouldRetry = (error: unknown): boolean =>
      (isTransient(error) || codeOf(error) === "ECONNRESET") && ++tries < TRIES_MAX;
    try {
      await retry(
        { clock: systemClock, random: systemRandom },
        { backoff: BACKOFF, signal, shouldRetry },
        () =>
          target.save(own, async (path) => download(await withFreshLink(result), path, context)),
      );
      progress.finishPart();
    } catch (error) {
      const hint =
        error instanceof DunlinError
          ? error.hint
          : error instanceof RunError
            ? error.failure.hint
            : "";
      failures.push(
        new DunlinError(
          "BadRequest",
          `Can't get ${Job.Gang ? own : result.NodeID}'s result. ${messageOf(error)}`,
          hint,
        ),
      );
    }
  }).finally(() => progress.close());
  if (failures.length === 0 || failures.length === results.length) await target.release();

  for (const failure of failures.slice(0, FAILURES_SHOWN_MAX)) printError(failure);
  const saved = results.length - failures.length;
  if (saved > 0)
    answer(
      flags,
      { Directory: directory, Saved: saved, Missing: failures.length },
      `Saved ${plural(saved, "result")} in ${directory}`,
    );
  if (saved > 0) remark(`Downloaded ${formatBytes(progress.bytes)}.`);
  if (Job.Type === "ops" && Job.Version > 1 && flags.jobVersion === undefined)
    remark(`That is version ${Job.Version}. For an earlier one's results, add --job-version.`);
  if (failures.length > 0) {
    if (results.length > 1)
      remark(
        `${failures.length} of ${results.length} results are missing. The same command tries just those again.`,
      );
    process.exitCode = 1;
  } else if (results.length < Job.Count)
    remark(
      `Only ${results.length} of its ${Job.Count} ${Job.Gang ? "members" : "partitions"} have a result.`,
    );
}

function directoryOf(job: JobView, { PartitionIndex, NodeID }: ResultView): string {
  if (job.Gang) return memberName(roleAt(job, PartitionIndex));
  if (isPerNode(job)) return NodeID;
  return job.Count > 1 ? `${PartitionIndex}-${NodeID}` : "";
}

/** A link is good for an hour, and a large job's results may take longer. */
function linkRenewer(
  client: DunlinClient,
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

function noResults({ ID, State, Tasks }: JobView): DunlinError {
  const hint = !hasEnded(State.StateType)
    ? `It is ${State.StateType.toLowerCase()}. Wait for it with \`dunlin job logs -f ${shortId(ID)}\`.`
    : State.StateType === "Completed"
      ? `Its publisher is ${Tasks[0].Publisher.Type}. Its output is in \`dunlin job logs\`.`
      : sentence(statusLine(State.StateType, State.Message));
  return new DunlinError("NotFound", `${shortId(ID)} has no results`, hint);
}
