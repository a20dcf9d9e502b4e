import { formatBytes, MiB } from "../../core/base/units.ts";
import type { JobQueues } from "./job-queues.ts";

/** This ratio of a job's budget is kept for failed messages. More of them displace waiting ones. */
const FAILED_RATIO = 0.2;
/** However low the disk is, the queues may grow by this much. Most messages never reach the disk. */
const LOW_DISK_BYTES = MiB;
/** With more than this not yet on disk, reading and running wait for the commit. */
export const UNCOMMITTED_BYTES_MAX = 8 * MiB;

export interface BudgetOptions {
  /** The node's disk budget for all jobs. */
  nodeBytes: number;
  /** The job's part of the node's budget. */
  quotaBytes(): number;
  /** How much more the disk can take before it runs low. */
  spareBytes(): Promise<number>;
}

/** Limits a job's queues, by the job's part of the node's budget and by the free disk space. */
export class Budget {
  /** The job's own `QueueSize`. */
  jobBytes = Number.POSITIVE_INFINITY;
  readonly #queues: JobQueues;
  readonly #options: BudgetOptions;
  /** The most that all three queues may hold, as of the last check of the disk. */
  #diskLimitBytes = Number.POSITIVE_INFINITY;

  constructor(queues: JobQueues, options: BudgetOptions) {
    this.#queues = queues;
    this.#options = options;
  }

  /** At 1 or more, no further input may be taken. */
  get fullness(): number {
    if (this.isFullOfFailed) return Number.POSITIVE_INFINITY;
    return Math.max(this.#waitingBytes / this.#waitingBytesMax, this.#diskFullness);
  }

  /** The limit for the last messages of a session that is about to be removed. */
  get isNodeFull(): boolean {
    return this.#queues.bytes >= this.#options.nodeBytes || this.#diskFullness >= 1;
  }

  get whyFull(): string {
    if (this.#diskFullness > 0) return "the node's disk is nearly full";
    const cause = this.hasTooManyFailed ? " of failed messages" : "";
    return `its queue of ${formatBytes(this.#bytes)} is full${cause}`;
  }

  /** Runs wait then too, since each failure takes more space than its message did. */
  get isFullOfFailed(): boolean {
    return this.#waitingBytesMax === 0;
  }

  get hasTooManyFailed(): boolean {
    return this.#queues.failed.totals.bytes > this.#bytes * FAILED_RATIO;
  }

  get outputBytesMax(): number {
    return this.#waitingBytesMax / 2;
  }

  get hasTooMuchOutput(): boolean {
    return this.#queues.output.totals.bytes > this.outputBytesMax;
  }

  /** Whether the runs' output has outgrown the memory limit, or a disk that is low. */
  get isAheadOfDisk(): boolean {
    const { output, failed, bytes } = this.#queues;
    return (
      output.uncommittedBytes + failed.uncommittedBytes > UNCOMMITTED_BYTES_MAX ||
      bytes > this.#diskLimitBytes + UNCOMMITTED_BYTES_MAX
    );
  }

  async checkDisk(): Promise<void> {
    const spareBytes = await this.#options.spareBytes();
    const limitBytes = this.#queues.bytes - this.#queues.uncommittedBytes + LOW_DISK_BYTES;
    this.#diskLimitBytes =
      spareBytes > 0 ? limitBytes + spareBytes : Math.min(limitBytes, this.#diskLimitBytes);
  }

  get #bytes(): number {
    return Math.min(this.jobBytes, this.#options.quotaBytes());
  }

  get #waitingBytes(): number {
    return this.#queues.input.totals.bytes + this.#queues.output.totals.bytes;
  }

  get #waitingBytesMax(): number {
    const bytes = this.#bytes;
    return Math.max(
      Math.min(bytes * (1 - FAILED_RATIO), bytes - this.#queues.failed.totals.bytes),
      0,
    );
  }

  get #diskFullness(): number {
    return 1 - (this.#diskLimitBytes - this.#queues.bytes) / LOW_DISK_BYTES;
  }
}
