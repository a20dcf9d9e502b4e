import type { JobView, ResultView } from "../../core/api/replies/index.ts";
import { DunlinError, messageOf } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import { plural } from "../../core/base/messages.ts";
import { TreeChanges } from "../../core/base/tree-changes.ts";
import { formatBytes } from "../../core/base/units.ts";
import { memberNameAt } from "../../core/model/gang.ts";
import { hasEnded, shortId, statusLine } from "../../core/model/job.ts";
import { runKindOf, runTraitsOf } from "../../core/model/job-kinds.ts";
import { allTasksOf, isPerNode } from "../../core/model/job-spec.ts";
import type { UrlParams } from "../../core/model/task/storage.ts";
import { deletesInputs } from "../../core/model/task/task.ts";
import { forEachConcurrently } from "../../core/platform/promises.ts";
import type { IpfsSettings } from "../../core/remote/ipfs/access.ts";
import { readS3Account } from "../../core/remote/s3/account.ts";
import type { DunlinClient } from "../client/client.ts";
import { download } from "../results/download.ts";
import { ResultDirectory } from "../results/result-directory.ts";
import { withRetries } from "../results/resuming-download.ts";
import { isNarrowed, type ResultFlags, resultsQueryOf } from "../results/selection.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printOutput } from "../terminal/output.ts";
import { printError, printStderr, printWarnings, sentence } from "../terminal/print.ts";
import { Progress } from "../terminal/progress.ts";
import { clientFor } from "./connect.ts";

const RESULTS_AT_ONCE = 4;
const FAILURES_SHOWN_MAX = 10;
const LINKS_FRESH_MS = 600_000;

/** Saves each result in a directory of its own, unless it is the only one. A failed download stops no other. */
export async function getResults(
  id: string,
  flags: ClientFlags & IpfsSettings & ResultFlags & { outputDir?: string; s3Endpoint?: string },
): Promise<void> {
  const client = clientFor(flags);
  const { Job } = await client.job(id);
  const query = resultsQueryOf(flags);
  const list = (): Promise<ResultView[]> => client.results(Job, query);
  const results = await list();
  if (results.length === 0) throw noResults(Job, flags);
  const slots = new Set(results.map((result) => slotName(Job, result)));
  const isGang = runKindOf(Job) === "gang";
  const byRun = Boolean(Job.Trigger || flags.allVersions) || slots.size < results.length;
  const directory = flags.outputDir ?? `job-${shortId(Job.ID)}`;
  const target = await ResultDirectory.open(directory, `${Job.ID} ${Job.Version}`, {
    areNamedUniquely: byRun,
  });

  const account = await readS3Account(process.env, flags.s3Endpoint);
  const withFreshLink = linkRenewer(list, results);
  const progress = new Progress(results.length);
  const failures: DunlinError[] = [];
  const changes = new TreeChanges();
  let savedEarlier = 0;
  await forEachConcurrently(
    results,
    RESULTS_AT_ONCE,
    new AbortController().signal,
    async (result, signal) => {
      const name = byRun ? runName(Job, result) : slotName(Job, result);
      if (target.has(name)) savedEarlier++;
      const context = { ...flags, client, account, progress, changes, signal };
      try {
        await withRetries(signal, () =>
          target.save(name, async (path) => download(await withFreshLink(result), path, context)),
        );
        if (result.Undownloaded) {
          await target.sync(name);
          await confirm(client, await withFreshLink(result));
        }
        progress.finishPart();
      } catch (error) {
        const message = `Can't get ${isGang || byRun || Job.Steps ? name : result.NodeID}'s result. ${messageOf(error)}`;
        failures.push(new DunlinError("BadRequest", message, hintOf(error)));
      }
    },
  ).finally(() => progress.close());
  if (failures.length === 0 || failures.length === results.length) await target.finish();

  for (const failure of failures.slice(0, FAILURES_SHOWN_MAX)) printError(failure);
  const warnings = results.flatMap(({ NodeID, FileWarnings }) =>
    FileWarnings ? [`On ${NodeID}: ${FileWarnings}`] : [],
  );
  const unpacking = changes.describe(directory);
  printWarnings([...new Set(warnings)].slice(0, FAILURES_SHOWN_MAX).concat(unpacking ?? []));
  const saved = results.length - failures.length;
  if (saved > 0)
    printOutput(
      flags,
      { Directory: directory, Saved: saved, Missing: failures.length },
      `Saved ${plural(saved, "result")} in ${directory}`,
    );
  if (saved > 0) printStderr(`Downloaded ${formatBytes(progress.bytes)}.`);
  if (savedEarlier > 0) printStderr(`${savedEarlier} of them had been saved before.`);
  const mayMissSome = runTraitsOf(Job).skipsNodes || Job.Tasks.some(deletesInputs);
  const isOneVersion = !Job.Trigger && !flags.allVersions && flags.jobVersion === undefined;
  if (mayMissSome && Job.Version > 1 && isOneVersion)
    printStderr(
      `That is version ${Job.Version}. For an earlier one's results, add --job-version or --all-versions.`,
    );
  if (failures.length > 0) {
    if (results.length > 1)
      printStderr(
        `${failures.length} of ${results.length} results are missing. The same command tries just those again.`,
      );
    process.exitCode = 1;
  } else if (results.length < Job.Count && !byRun && !isNarrowed(flags))
    printStderr(
      `Only ${results.length} of its ${Job.Count} ${isGang ? "members" : "partitions"} have a result.`,
    );
}

function hintOf(error: unknown): string {
  if (error instanceof RunError) return error.failure.hint;
  return error instanceof DunlinError ? error.hint : "";
}

/** If the confirmation fails, the orchestrator only keeps its copy for longer. */
async function confirm(client: DunlinClient, { Params }: ResultView): Promise<void> {
  await client.confirmDownload((Params as UrlParams).URL).catch((error: unknown) => {
    printStderr(`A result is saved, but the orchestrator could not be told: ${messageOf(error)}`);
  });
}

/** Returns a name like `pi-7/20300131T150000Z-e-3f2a9c1e`, so that a node's runs sort by time. */
function runName(job: JobView, result: ResultView): string {
  const time = result.Time.replace(/[-:]|\.000/g, "");
  return `${slotName(job, result) || result.NodeID}/${time}-${shortId(result.ExecutionID)}`;
}

function slotName(job: JobView, { PartitionIndex, NodeID, Directory }: ResultView): string {
  if (Directory) return Directory;
  const member = memberNameAt(job, PartitionIndex);
  if (member) return member;
  if (isPerNode(job)) return NodeID;
  return job.Count > 1 ? `${PartitionIndex}-${NodeID}` : "";
}

/** A link expires after an hour, and downloading a large job's results may take longer. */
function linkRenewer(
  list: () => Promise<ResultView[]>,
  first: ResultView[],
): (result: ResultView) => Promise<ResultView> {
  const byId = (results: ResultView[]): Map<string, ResultView> =>
    new Map(results.map((result) => [result.ExecutionID, result]));
  let listing = { atMs: performance.now(), results: Promise.resolve(byId(first)) };
  return async (result) => {
    if (performance.now() - listing.atMs > LINKS_FRESH_MS)
      listing = { atMs: performance.now(), results: list().then(byId, () => byId(first)) };
    return (await listing.results).get(result.ExecutionID) ?? result;
  };
}

function noResults(job: JobView, flags: ResultFlags): DunlinError {
  const id = shortId(job.ID);
  const [scope, hint] = isNarrowed(flags)
    ? [" of that time and node", `See them all with \`dunlin job results ${id}\`.`]
    : ["", whyNoResults(job)];
  return new DunlinError("NotFound", `${id} has no results${scope}`, hint);
}

function whyNoResults(job: JobView): string {
  const { ID, State, Trigger } = job;
  if (Trigger)
    return `See its runs with \`dunlin job trigger ${shortId(ID)}\`. A daemon's runs store one only with ResultPaths or a publisher such as s3.`;
  return !hasEnded(State.StateType)
    ? `It is ${State.StateType.toLowerCase()}. Wait for it with \`dunlin job logs -f ${shortId(ID)}\`.`
    : State.StateType === "Completed"
      ? `Its publisher is ${allTasksOf(job)[0]?.Publisher.Type}. Its output is in \`dunlin job logs\`.`
      : sentence(statusLine(State.StateType, State.Message));
}
