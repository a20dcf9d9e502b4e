import { join } from "node:path";
import type { Outcome } from "../../core/model/execution.ts";
import {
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
import type { Publication, Published, Publishers } from "../publishers/publisher.ts";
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
      const isKeepable = error instanceof RunError && !this.#options.kept.isFull;
      outcome.published = isKeepable
        ? await this.#keep(publication).catch(() => undefined)
        : undefined;
      outcome.failure ??= uploadFailure(error, outcome.published !== undefined);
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
        outcome.failure ??= failureOf(error);
        // A result may be made from the log.
        if (!sealed.archive && !sealed.tree) outcome.published = undefined;
      }
    }
    return signal.aborted ? undefined : outcome;
  }

  /** A result that can't be delivered is not lost: it waits on the node. */
  async #keep({ upload, archive, tree = "", workspace, signal }: Publication): Promise<Published> {
    const pack = (): Promise<BlobFile> =>
      writeArchive(join(workspace, ARCHIVE_NAME), () => treeEntries(tree, ""), signal);
    return this.#options.kept.keep(upload, archive ?? within(workspace, await pack()));
  }
}

function within(workspace: string, file: BlobFile): BlobFile {
  return { ...file, path: join(workspace, file.path) };
}

function uploadFailure(error: unknown, isKept: boolean): Failure {
  const cause = failureOf(error);
  if (!(error instanceof RunError)) return cause;
  const code = cause.type === "InvalidRequest" ? (cause.code as FailureCode) : "UploadFailed";
  const comfort = isKept ? " The result waits on the node for `dunlin job get`." : "";
  return failure(code, `The result could not be uploaded. ${cause.message}`, cause.hint + comfort);
}
