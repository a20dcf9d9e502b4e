import { DunlinError } from "../../core/base/errors.ts";
import { formatBytes, MiB } from "../../core/base/units.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { type DiskSpace, diskSpaceAt, diskSpaceNow } from "../../core/platform/disk-space.ts";

/** The free space that uploads leave for the store and for new jobs: a tenth of the disk, up to this. */
const HEADROOM_BYTES_MAX = 64 * MiB;

/**
 * The fraction of the headroom that each kind of write must leave free. Live logs can then still arrive
 * when results have filled the disk, and jobs can still be submitted when logs have.
 */
const HEADROOM_LEFT = { result: 1, log: 0.75, job: 0.5 };

/** An upload that sends nothing for this long loses its reserved space. */
const GRANT_IDLE_MS_MAX = 120_000;
/** A request counts as waiting for this long after it last asked. */
const WAITER_IDLE_MS_MAX = 30_000;

export interface SpaceRequest {
  /** The name is the same in every request for one upload. */
  name: string;
  bytes: number;
  kind: keyof typeof HEADROOM_LEFT;
  /** Whether the space stays reserved until `release`, for an upload that takes many requests. */
  reservesSpace?: boolean;
}

interface Waiter extends SpaceRequest {
  sinceMs: number;
  askedMs: number;
}

/** How much must be freed before a waiting request fits. */
export interface Shortfall {
  waiter: SpaceRequest;
  bytes: number;
}

/** Admits writes to the disk. An upload gets all its space or none, so partial uploads can't block each other. */
export class DiskBudget {
  /** Called whenever a request does not fit. */
  onShortage: (() => void) | undefined;
  readonly #directory: string;
  readonly #clock: Clock;
  readonly #grants = new Map<string, { bytes: number; askedMs: number }>();
  /** The waiting requests, oldest first. */
  readonly #waiters = new Map<string, Waiter>();

  constructor(directory: string, clock: Clock) {
    this.#directory = directory;
    this.#clock = clock;
  }

  async totalBytes(): Promise<number> {
    return (await diskSpaceAt(this.#directory)).totalBytes;
  }

  /** The largest upload that fits on an empty disk, leaving the headroom and a reserve of the same size. */
  async uploadBytesMax(): Promise<number> {
    const disk = await diskSpaceAt(this.#directory);
    return disk.totalBytes - 2 * headroomOf(disk);
  }

  /** Whether the bytes may be written. If not, the request counts as waiting. */
  async admit(request: SpaceRequest): Promise<boolean> {
    // Every job asks, and the thread pool costs more than the call.
    if (this.#tryAdmit(request, diskSpaceNow(this.#directory))) return true;
    const askedMs = this.#clock.monotonicMs();
    const sinceMs = this.#waiters.get(request.name)?.sinceMs ?? askedMs;
    this.#waiters.set(request.name, { ...request, sinceMs, askedMs });
    this.onShortage?.();
    return false;
  }

  /** Admits a job or a file that a user sends. Such a request fails at once, and does not wait. */
  async require(bytes: number): Promise<void> {
    if (await this.admit({ name: `job ${bytes}`, bytes, kind: "job" })) return;
    const { freeBytes } = await diskSpaceAt(this.#directory);
    throw new DunlinError(
      "ServiceUnavailable",
      `The orchestrator's disk is full: it has ${formatBytes(freeBytes)} free`,
      "Try again when retention has freed space, or free space on the disk of its data directory.",
    );
  }

  release(name: string): void {
    this.#grants.delete(name);
    this.#waiters.delete(name);
  }

  hasGrant(name: string): boolean {
    this.#forgetIdle();
    return this.#grants.has(name);
  }

  waitedMs(name: string): number {
    const nowMs = this.#clock.monotonicMs();
    return nowMs - (this.#waiters.get(name)?.sinceMs ?? nowMs);
  }

  /** The shortfall of each waiting request, taken alone. The oldest request is first. */
  async shortfalls(): Promise<Shortfall[]> {
    const disk = await diskSpaceAt(this.#directory);
    this.#forgetIdle();
    return [...this.#waiters.values()]
      .map((waiter) => ({ waiter, bytes: waiter.bytes - this.#spareBytes(waiter, disk) }))
      .filter(({ bytes }) => bytes > 0);
  }

  /** Gives freed space to the uploads that have waited longest, before a later one can take it. */
  async admitWaiting(): Promise<void> {
    const disk = await diskSpaceAt(this.#directory);
    for (const waiter of this.#waiters.values())
      if (waiter.reservesSpace) this.#tryAdmit(waiter, disk);
  }

  #tryAdmit(request: SpaceRequest, disk: DiskSpace): boolean {
    const { name, bytes, reservesSpace } = request;
    this.#forgetIdle();
    // Another program may have taken the space that was reserved for the upload.
    const isGranted =
      (this.#grants.get(name)?.bytes ?? -1) >= bytes &&
      disk.freeBytes >= headroomOf(disk) * HEADROOM_LEFT.job;
    if (!isGranted) this.#grants.delete(name);
    if (!isGranted && bytes > this.#spareBytes(request, disk)) return false;
    this.#waiters.delete(name);
    if (reservesSpace) this.#grants.set(name, { bytes, askedMs: this.#clock.monotonicMs() });
    return true;
  }

  #spareBytes({ kind }: SpaceRequest, disk: DiskSpace): number {
    let bytes = disk.freeBytes - headroomOf(disk) * HEADROOM_LEFT[kind];
    for (const grant of this.#grants.values()) bytes -= grant.bytes;
    return bytes;
  }

  #forgetIdle(): void {
    const nowMs = this.#clock.monotonicMs();
    for (const [name, { askedMs }] of this.#grants)
      if (nowMs - askedMs > GRANT_IDLE_MS_MAX) this.#grants.delete(name);
    for (const [name, { askedMs }] of this.#waiters)
      if (nowMs - askedMs > WAITER_IDLE_MS_MAX) this.#waiters.delete(name);
  }
}

function headroomOf({ totalBytes }: DiskSpace): number {
  return Math.min(totalBytes / 10, HEADROOM_BYTES_MAX);
}
