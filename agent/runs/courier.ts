import { join } from "node:path";
import { codeOf, DunlinError, messageOf } from "../../core/model/errors.ts";
import { isKept, type Outcome } from "../../core/model/execution.ts";
import {
  FAILURE_TEXT_MAX,
  type Failure,
  type FailureCode,
  failure,
  failureOf,
  RunError,
} from "../../core/model/failure.ts";
import { treeEntries } from "../../core/platform/archive.ts";
import { type Assignment, taskOf } from "../../core/protocol/messages.ts";
import type { BlobClient, BlobFile } from "../link/blob-client.ts";
import type { KeptResults } from "../publishers/kept-results.ts";
import {
  type Publication,
  type Published,
  type Publishers,
  required,
} from "../publishers/publisher.ts";
import type { NodeFacts } from "./environment.ts";
import { writeArchive } from "./result-files.ts";
import { ARCHIVE_NAME, type Sealed } from "./task-runner.ts";

export interface CourierOptions {
  node: NodeFacts;
  workDirectory: string;
  publishers: Publishers;
  blobs: BlobClient;
  kept: KeptResults;
}

/** Takes what a run has left on disk to where it belongs. */
export class Courier {
  readonly #options: CourierOptions;

  constructor(options: CourierOptions) {
    this.#options = options;
  }

  /** Publishes the results and uploads a long log. Gives nothing if the signal cut that short. */
  async deliver(
    assignment: Assignment,
    run: number,
    sealed: Sealed,
    { signal, onSetback }: Pick<Publication, "signal" | "onSetback">,
  ): Promise<Outcome | undefined> {
    const { node, workDirectory, publishers, blobs } = this.#options;
    const { execution, partition } = assignment;
    const workspace = join(workDirectory, execution.executionId);
    const { Publisher } = taskOf(assignment);
    const outcome = { ...sealed.outcome };
    const publication: Publication = {
      upload: { ...execution, run, kind: "result" },
      archive: sealed.archive && within(workspace, sealed.archive),
      tree: sealed.tree && join(workspace, sealed.tree),
      workspace,
      facts: {
        ...execution,
        partition,
        nodeName: node.name,
        labels: node.info.labels,
        atMs: sealed.endedAtMs,
      },
      blobs,
      signal,
      onSetback,
    };

    try {
      if (sealed.publishes) {
        const publisher = publishers[Publisher.Type];
        if (!publisher) throw new Error(`this node has no publisher ${Publisher.Type}`);
        outcome.published = await publisher.publish(Publisher.Params, publication);
      }
    } catch (error) {
      if (signal.aborted) return undefined;
      const isFull = await this.#options.kept.isFull().catch(() => true);
      outcome.published = isFull ? undefined : await this.#keep(publication).catch(() => undefined);
      outcome.failure = withUploadFailure(outcome, "result", error);
    }

    // Last, since committing it ends the live log that followers read until the report is in.
    if (sealed.log) {
      try {
        await blobs.upload(
          { ...execution, run, kind: "log" },
          within(workspace, sealed.log),
          signal,
        );
        outcome.output = { ...outcome.output, blob: sealed.log.sha256 };
      } catch (error) {
        outcome.failure = withUploadFailure(outcome, "log", error);
        // A result may be made from the log.
        if (!sealed.archive && !sealed.tree) outcome.published = undefined;
      }
    }
    return signal.aborted ? undefined : outcome;
  }

  /** A result that can't be delivered is not lost: it waits on the node. */
  async #keep({ upload, archive, tree, workspace, signal }: Publication): Promise<Published> {
    const pack = (): Promise<BlobFile> =>
      writeArchive(join(workspace, ARCHIVE_NAME), () => treeEntries(required(tree), ""), signal);
    return this.#options.kept.keep(upload, archive ?? within(workspace, await pack()));
  }
}

function within(workspace: string, file: BlobFile): BlobFile {
  return { ...file, path: join(workspace, file.path) };
}

/** Only if the files themselves are gone or unreadable is it the node's failure, and the task run again. */
function withUploadFailure(outcome: Outcome, what: "result" | "log", error: unknown): Failure {
  const message = `The ${what} could not be uploaded. ${messageOf(error)}`;
  const comfort = isKept(outcome) ? " The result waits on the node for `dunlin job get`." : "";
  const own = outcome.failure;
  if (own) return { ...own, hint: `${own.hint} ${message}.${comfort}`.slice(0, FAILURE_TEXT_MAX) };
  if (error instanceof DunlinError) return failure("UploadFailed", message, error.hint + comfort);
  const { type, code, hint } = failureOf(error);
  if (!(error instanceof RunError) && codeOf(error)) return failureOf(error);
  return failure(
    type === "InvalidRequest" ? (code as FailureCode) : "UploadFailed",
    message,
    hint + comfort,
  );
}
