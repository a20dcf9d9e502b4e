import type { HttpBindings } from "@hono/node-server";
import { DunlinError } from "../../core/base/errors.ts";
import { formatBytes, MiB } from "../../core/base/units.ts";
import { type Execution, isKept, refOf } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import { waitingToUpload } from "../../core/model/status-messages.ts";
import { sleep } from "../../core/platform/clock.ts";
import { isOutOfSpace } from "../../core/platform/reserved-store.ts";
import { jitteredMs } from "../../core/platform/retry.ts";
import type { UploadRef, UploadState } from "../../core/protocol/transfers.ts";
import type { DiskBudget } from "../blobs/disk-budget.ts";
import { nameOf } from "../blobs/log-segments.ts";
import { streamResponse } from "../http/streams.ts";
import { isOnlyLog } from "../retention/log-trimming.ts";
import type { RetentionParts } from "../retention/remover.ts";
import type { Retention } from "../retention/retention.ts";
import { deletesSources } from "../retention/undownloaded-results.ts";
import { keys } from "../state/layout.ts";

const RETRY_BACKOFF = { firstMs: 100, maxMs: 3000 };
/** An agent aborts a request that has been idle for a minute. */
const KEEP_ALIVE_MS = 15_000;
/** How long an upload may wait if its task was stopped, or if it is a log that is not also a result. */
const OPTIONAL_WAIT_MS_MAX = 60_000;
/** The most that an agent sends in one request. */
const CHUNK_BYTES = MiB;
/** Bounds the sizes that are remembered for uploads that were never finished. */
const ANNOUNCED_MAX = 10_000;

const DISK_IS_FULL = "the orchestrator's disk is full";

export interface UploadTarget {
  job: Job;
  execution: Execution;
  upload: UploadRef;
  /** Whether the node can send a smaller part of its spool instead. */
  isDivisible?: boolean;
}

/** Returns the reply for the agent, or the reason why the upload must wait. */
type Attempt = () => Promise<UploadState | string>;

interface UploadGateOptions extends RetentionParts {
  budget: DiskBudget;
  retention: Retention;
}

/**
 * Makes uploads wait while there is no space for them. An agent gives up after some minutes of
 * refusals, whatever their status or Retry-After. So a waiting request is not refused: its answer
 * begins at once, and is padded with spaces, which JSON allows, until the upload can go on.
 */
export class UploadGate {
  readonly #options: UploadGateOptions;
  /** The total size of each upload, from the agent's first commit request. */
  readonly #announced = new Map<string, number>();

  constructor(options: UploadGateOptions) {
    this.#options = options;
  }

  /** `write` stores the request's bytes, and returns the upload's size. */
  async append(
    env: HttpBindings,
    target: UploadTarget,
    offset: number,
    write: () => Promise<number>,
  ): Promise<Response> {
    const { upload } = target;
    const name = nameOf(upload);
    const size = this.#announced.get(name);
    const chunkBytes = Number(env.incoming.headers["content-length"] ?? CHUNK_BYTES);
    const admit = (): Promise<boolean> =>
      size === undefined
        ? this.#options.budget.admit({ name, bytes: chunkBytes, kind: upload.kind })
        : this.#admitRest(target, Math.max(size - offset, chunkBytes));
    try {
      if (await admit()) return Response.json({ size: await write(), committed: false });
    } catch (error) {
      if (!isOutOfSpace(error)) throw error;
    }
    // The body is discarded. The agent sends it again after the reply.
    env.incoming.resume();
    const attempt: Attempt = async () =>
      (await admit()) ? { size: offset, committed: false } : DISK_IS_FULL;
    return this.#answerLater(env, target, DISK_IS_FULL, attempt);
  }

  /** `commit` makes the upload a blob if all of it has arrived. It may be called more than once. */
  async commit(
    env: HttpBindings,
    target: UploadTarget,
    { digest, size }: { digest: string; size: number },
    commit: () => Promise<UploadState>,
  ): Promise<Response> {
    const { undownloaded } = this.#options;
    const { job, execution, upload } = target;
    const name = nameOf(upload);
    const attempt: Attempt = async () => {
      try {
        const reason = await this.#whyWait(target, digest, size);
        if (reason) return reason;
        const result = { upload, digest, bytes: size };
        const state = await (upload.kind === "result"
          ? undownloaded.store({ spec: job.spec, execution }, result, commit)
          : commit());
        if (state.committed) this.#forget(name);
        else this.#announce(name, size);
        return state;
      } catch (error) {
        if (isOutOfSpace(error)) return DISK_IS_FULL;
        throw error;
      }
    };
    const first = await attempt();
    return typeof first === "string"
      ? this.#answerLater(env, target, first, attempt)
      : Response.json(first);
  }

  async #whyWait(target: UploadTarget, digest: string, size: number): Promise<string | undefined> {
    const { blobs, budget, retention } = this.#options;
    const { job, execution, upload } = target;
    const leftBytes = size - (await blobs.uploadedBytes(upload));
    if (leftBytes <= 0) return undefined;
    const addsUndownloaded =
      upload.kind === "result" && deletesSources(job.spec) && !isKept(execution);
    const reason = addsUndownloaded ? await retention.whyNoMoreUndownloaded(job) : undefined;
    if (!reason && (await this.#admitRest(target, leftBytes))) return undefined;
    if ((await blobs.size(digest)) === size) return undefined;

    const bytesMax = await budget.uploadBytesMax();
    if (size > bytesMax)
      throw new DunlinError(
        "TooLarge",
        `The ${upload.kind} has ${formatBytes(size)}, and the orchestrator's disk can take ${formatBytes(bytesMax)} at most`,
        "Move its data directory to a larger disk, or publish to S3.",
      );
    const current = await this.#options.records.execution(upload);
    const isOptional = current?.state === "Cancelled" || this.#kindOf(target) === "log";
    const hasWaited =
      reason !== undefined || budget.waitedMs(nameOf(upload)) > OPTIONAL_WAIT_MS_MAX;
    const isTooLargeAPart = target.isDivisible && !reason && (await this.#hasSpaceForLess(upload));
    if (!current || ((isOptional || isTooLargeAPart) && hasWaited))
      throw new DunlinError(
        "TooLarge",
        `The ${upload.kind} does not fit, because ${reason ?? DISK_IS_FULL}`,
        "Free space on the disk of the orchestrator's data directory.",
      );
    return reason ?? DISK_IS_FULL;
  }

  async #hasSpaceForLess(upload: UploadRef): Promise<boolean> {
    const shortfalls = await this.#options.budget.shortfalls();
    const own = shortfalls.find(({ waiter }) => waiter.name === nameOf(upload));
    return own !== undefined && own.waiter.bytes - own.bytes > CHUNK_BYTES;
  }

  #admitRest(target: UploadTarget, bytes: number): Promise<boolean> {
    const request = { name: nameOf(target.upload), bytes, kind: this.#kindOf(target) };
    return this.#options.budget.admit({ ...request, reservesSpace: true });
  }

  #kindOf({ job, execution, upload }: UploadTarget): UploadRef["kind"] {
    return upload.kind === "log" && isOnlyLog(job.spec, execution) ? "log" : "result";
  }

  #announce(name: string, size: number): void {
    this.#announced.set(name, size);
    const [oldest] = this.#announced.keys();
    if (oldest && this.#announced.size > ANNOUNCED_MAX) this.#announced.delete(oldest);
  }

  #forget(name: string): void {
    this.#announced.delete(name);
    this.#options.budget.release(name);
  }

  #answerLater(
    { outgoing }: HttpBindings,
    target: UploadTarget,
    reason: string,
    attempt: Attempt,
  ): Response {
    const disconnected = new AbortController();
    outgoing.once("close", () => disconnected.abort());
    const body = this.#waitForAnswer(target, reason, attempt, disconnected.signal);
    return streamResponse(body, { headers: { "Content-Type": "application/json" } });
  }

  async *#waitForAnswer(
    target: UploadTarget,
    reason: string,
    attempt: Attempt,
    signal: AbortSignal,
  ): AsyncGenerator<Uint8Array> {
    const { clock, random } = this.#options;
    let paddedAtMs = Number.NEGATIVE_INFINITY;
    try {
      let outcome: UploadState | string = reason;
      for (let tries = 1; typeof outcome === "string"; tries++) {
        if (clock.monotonicMs() - paddedAtMs >= KEEP_ALIVE_MS) {
          paddedAtMs = clock.monotonicMs();
          yield Buffer.from(" ");
          this.#reportWaiting(target, outcome);
        }
        await sleep(clock, jitteredMs(RETRY_BACKOFF, tries, random), signal);
        outcome = await attempt();
      }
      yield Buffer.from(JSON.stringify(outcome));
    } catch {
      // A reply without JSON makes the agent retry, and the retry gets the error with its status code.
    }
  }

  /** Shows the reason as the execution's warning, as if its node had reported it. */
  #reportWaiting({ execution, upload }: UploadTarget, reason: string): void {
    const { writer, logger } = this.#options;
    const message = waitingToUpload(reason);
    const ref = refOf(execution);
    const reporting = writer.write(async (transaction) => {
      const stored = await transaction.get<Execution>(keys.execution(ref));
      const node = transaction.state.node(execution.nodeId);
      if (!node || stored?.state !== "Publishing" || stored.warning === message) return;
      logger.warn({ executionId: execution.id, reason }, "An upload is waiting");
      transaction.evaluate({
        type: "node-reported",
        nodeId: node.id,
        reports: [{ ...ref, type: "notice", run: upload.run, message, isWarning: true }],
        acked: node.reportsAcked,
        ended: [stored],
      });
    });
    // The upload keeps waiting even if the warning can't be stored.
    reporting.catch(() => {});
  }
}
