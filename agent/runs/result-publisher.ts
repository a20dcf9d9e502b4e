import { join } from "node:path";
import { codeOf, DunlinError, messageOf } from "../../core/base/errors.ts";
import {
  FAILURE_TEXT_MAX,
  type Failure,
  type FailureCode,
  failure,
  failureOf,
  RunError,
} from "../../core/base/failure.ts";
import { bytesOf, STDOUT } from "../../core/base/frames.ts";
import { isClockPlausible } from "../../core/base/plausible-time.ts";
import { TreeChanges } from "../../core/base/tree-changes.ts";
import { needsOwnKey } from "../../core/jobfile/schema/result-checks.ts";
import { isKept, type Outcome } from "../../core/model/execution.ts";
import { waitingToUpload } from "../../core/model/status-messages.ts";
import { credentialsOf, headersOf } from "../../core/model/task/secret-references.ts";
import type { LocalPublisherParams } from "../../core/model/task/storage.ts";
import { readJsonFile, writeFileDurably } from "../../core/platform/files.ts";
import { treeEntries } from "../../core/platform/tree-entries.ts";
import { KeyedMutex } from "../../core/platform/turns.ts";
import { type Assignment, taskOf } from "../../core/protocol/messages.ts";
import type { BlobClient, BlobFile } from "../link/blob-client.ts";
import type { Meter } from "../link/meter.ts";
import type { KeptResults } from "../publishers/kept-results.ts";
import {
  type Publication,
  type Published,
  type Publishers,
  required,
} from "../publishers/publisher.ts";
import { redactedFailure, redacting } from "../secrets/redact.ts";
import type { Vault } from "../secrets/vault.ts";
import { describeFilesLeft, joinSentences } from "../spool/files-left.ts";
import { deletePublishedFiles } from "../spool/published-files.ts";
import type { Spools } from "../spool/spools.ts";
import type { NodeFacts } from "./environment.ts";
import { ARCHIVE_NAME, type FinishedRun } from "./finalize-run.ts";
import { readFinishedLog, uploadFinishedLog } from "./finished-log.ts";
import { writeArchive } from "./result-files.ts";
import type { RunOptions } from "./task-runner.ts";

/** This file records where a result was published. It is written before the sources are deleted. */
const PUBLISHED_NAME = "published.json";

export interface ResultPublisherOptions {
  spools?: Spools;
  vault?: Vault;
  meter?: Meter;
  node: NodeFacts;
  workDirectory: string;
  publishers: Publishers;
  blobs: BlobClient;
  kept: KeptResults;
  likelyMs?(): number;
}

/** Publishes the results and the log that a run has left on disk. */
export class ResultPublisher {
  readonly #options: ResultPublisherOptions;
  readonly #turns = new KeyedMutex();

  constructor(options: ResultPublisherOptions) {
    this.#options = options;
  }

  /** Publishes the results and uploads a long log. Returns undefined if the signal aborts. */
  async publish(
    assignment: Assignment,
    run: number,
    finished: FinishedRun,
    {
      signal,
      onRetry,
      warn,
      notify,
    }: Pick<Publication, "signal" | "onRetry"> & Pick<RunOptions, "warn" | "notify">,
  ): Promise<Outcome | undefined> {
    const { node, workDirectory, publishers, blobs, likelyMs, vault, meter } = this.#options;
    const { endedAtMs, spoolKey, spent: consumed = [], sources } = finished;
    // Only a trigger runs the task again by itself.
    const isDivisible = assignment.firing && consumed.length > 1 && sources === "unchanged";
    const { execution, partition } = assignment;
    const workspace = join(workDirectory, execution.executionId);
    const { Publisher } = taskOf(assignment);
    const outcome = { ...finished.outcome };
    let secrets: string[] = [];
    const publication: Publication = {
      upload: { run, kind: "result", ...execution },
      archive: finished.archive && { ...within(workspace, finished.archive), isDivisible },
      tree: finished.tree && join(workspace, finished.tree),
      changes: new TreeChanges(),
      stdout: outcome.failure ? undefined : stdoutOf(finished, workspace),
      workspace,
      needsOwnKey: needsOwnKey(assignment.spec),
      facts: {
        partition,
        ...execution,
        nodeName: node.name,
        labels: node.info.labels,
        // The run may have ended before the node's clock was set.
        atMs: isClockPlausible(endedAtMs) ? endedAtMs : (likelyMs?.() ?? endedAtMs),
      },
      blobs,
      signal,
      onRetry: redacting({ onRetry }, () => secrets).onRetry,
    };

    const publish = async (): Promise<void> => {
      signal.throwIfAborted();
      // If a second upload failed, the result would count as lost although its sources are gone.
      if (consumed.length > 0) outcome.published = await publishedEarlier(workspace);
      const isBulk =
        finished.log ||
        (Publisher.Type === "http" && publication.stdout?.size) ||
        ((finished.archive || finished.tree) && !(Publisher.Params as LocalPublisherParams).Keep);
      if (isBulk && meter?.whyExhausted) {
        warn?.(waitingToUpload(`${node.name} ${meter.whyExhausted}`));
        await meter.whenAvailable(signal);
      }
      if (finished.publishes && !outcome.published) {
        const publisher = publishers[Publisher.Type];
        if (!publisher) throw new Error(`this node has no publisher ${Publisher.Type}`);
        const withSecrets =
          (credentialsOf(Publisher) ?? headersOf(Publisher)) &&
          (await vault?.resolveSecrets(assignment, signal));
        secrets = withSecrets?.secrets ?? [];
        const { Params } = withSecrets ? taskOf(withSecrets.assignment).Publisher : Publisher;
        outcome.published = await publisher.publish(Params, publication);
        // A spool's links and directories stay on the node, and would cause a warning on every run.
        const changes = spoolKey ? undefined : publication.changes.describe("the result");
        outcome.filesLeft = joinSentences(outcome.filesLeft, changes);
      }
    };
    try {
      // A trigger's runs upload one at a time, or after an outage all would pass the budget's check.
      await (assignment.firing ? this.#turns.take(execution.jobId, publish) : publish());
    } catch (error) {
      if (signal.aborted) return undefined;
      const { kept, spools } = this.#options;
      const isTooLarge = error instanceof DunlinError && error.code === "TooLarge";
      if (spoolKey && isTooLarge) spools?.of(spoolKey).noteTooLarge(consumed);
      // A spool's files stay and are sent again, so copies of them must not pile up past the limit.
      const hasSpace =
        consumed.length > 0 && sources !== "missing"
          ? kept.isFull().then((isFull) => !isFull && !(isTooLarge && isDivisible))
          : kept.canRescue();
      const canKeep = await hasSpace.catch(() => false);
      outcome.published = canKeep
        ? await this.#keep(publication).catch(() => undefined)
        : undefined;
      outcome.failure = redactedFailure(withUploadFailure(outcome, "result", error), secrets);
    }
    try {
      await this.#deleteSources(finished, outcome, workspace, { signal, notify });
    } catch (error) {
      if (signal.aborted) return undefined;
      throw error;
    }

    // The log goes last, since committing it ends the live log that followers read until the report.
    if (finished.log) {
      try {
        const ended = { output: outcome.output, log: finished.log, workspace };
        outcome.output = await uploadFinishedLog(
          ended,
          { ...execution, run, kind: "log" },
          blobs,
          signal,
        );
      } catch (error) {
        outcome.failure = withUploadFailure(outcome, "log", error);
        // A result may be made from the log.
        if (!finished.archive && !finished.tree) outcome.published = undefined;
      }
    }
    return signal.aborted ? undefined : outcome;
  }

  /** Deletes the files that the result holds, if it is stored off the node's own disk. */
  async #deleteSources(
    { spent: consumed, spoolKey, archive, tree }: FinishedRun,
    outcome: Outcome,
    workspace: string,
    { signal, notify }: Pick<RunOptions, "signal" | "notify">,
  ): Promise<void> {
    const isStored = (archive || tree) && outcome.published && !isKept(outcome);
    if (!consumed?.length || !isStored || outcome.failure) return;
    // A full disk must not stop the deletion that will free it.
    await writeFileDurably(
      join(workspace, PUBLISHED_NAME),
      JSON.stringify(outcome.published),
    ).catch(() => {});
    const left = await deletePublishedFiles(consumed, signal);
    if (spoolKey) this.#options.spools?.of(spoolKey).noteUndeleted(left);
    const routine = describeFilesLeft(left.filter(({ reason }) => reason.isRoutine));
    if (routine) notify?.(routine);
    const warning = describeFilesLeft(left.filter(({ reason }) => !reason.isRoutine));
    outcome.filesLeft = joinSentences(warning, outcome.filesLeft);
  }

  /** Keeps a result on the node when it can't be published. */
  async #keep({ upload, archive, tree, workspace, signal }: Publication): Promise<Published> {
    const pack = (): Promise<BlobFile> =>
      writeArchive(join(workspace, ARCHIVE_NAME), () => treeEntries(required(tree), ""), signal);
    return this.#options.kept.keep(upload, archive ?? within(workspace, await pack()));
  }
}

function publishedEarlier(workspace: string): Promise<Published> {
  return readJsonFile<Published>(join(workspace, PUBLISHED_NAME)).catch(() => undefined);
}

function stdoutOf(
  { outcome: { output }, log }: FinishedRun,
  workspace: string,
): Publication["stdout"] {
  const read = (): AsyncIterable<Uint8Array> =>
    bytesOf(readFinishedLog({ output, log, workspace }), STDOUT);
  return { size: output.stdoutBytes, read };
}

function within(workspace: string, file: BlobFile): BlobFile {
  return { ...file, path: join(workspace, file.path) };
}

/** The failure is the node's, and the task runs again, only if the files are gone or unreadable. */
function withUploadFailure(outcome: Outcome, what: "result" | "log", error: unknown): Failure {
  const message = `The ${what} could not be uploaded. ${messageOf(error)}`;
  const keptHint = isKept(outcome) ? " The result waits on the node for `dunlin job get`." : "";
  const own = outcome.failure;
  if (own) return { ...own, hint: `${own.hint} ${message}.${keptHint}`.slice(0, FAILURE_TEXT_MAX) };
  if (error instanceof DunlinError) return failure("UploadFailed", message, error.hint + keptHint);
  const { type, code, hint } = failureOf(error);
  if (!(error instanceof RunError) && codeOf(error)) return failureOf(error);
  return failure(
    type === "InvalidRequest" ? (code as FailureCode) : "UploadFailed",
    message,
    hint + keptHint,
  );
}
