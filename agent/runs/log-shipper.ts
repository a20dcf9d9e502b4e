import { Alarm, type Clock, withDeadline } from "../../core/platform/clock.ts";
import type { UploadRef } from "../../core/protocol/transfers.ts";
import { type BlobClient, CHUNK_BYTES_MAX } from "../link/blob-client.ts";
import type { RunLog } from "./run-log.ts";

/** A run that ends within this time sends no request at all. */
const SHIP_INTERVAL_MS = 200;

/** A service's log is never uploaded whole at its end, so a refused request is retried. */
const RETRY_MS = 60_000;
const LAST_OUTPUT_MS_MAX = 2000;

/** A request costs far more than a line, so on a metered link an older run ships less often. */
const METERED = { ratioOfAge: 0.1, intervalMsMax: 300_000 };

/** Sends a log as it grows. The final upload continues from there, so no byte is sent twice. */
export class LogShipper {
  readonly #log: RunLog;
  readonly #upload: UploadRef;
  readonly #blobs: BlobClient;
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  readonly #intervalMs: () => number;
  /** Set while a request is under way, or waits to be tried again. */
  #request: AbortController | undefined;
  #offset = 0;

  constructor(log: RunLog, upload: UploadRef, blobs: BlobClient, clock: Clock, isMetered: boolean) {
    this.#log = log;
    this.#upload = upload;
    this.#blobs = blobs;
    this.#clock = clock;
    this.#alarm = new Alarm(clock);
    const startMs = clock.monotonicMs();
    this.#intervalMs = () => {
      const slowMs = isMetered ? (clock.monotonicMs() - startMs) * METERED.ratioOfAge : 0;
      return Math.max(SHIP_INTERVAL_MS, Math.min(slowMs, METERED.intervalMsMax));
    };
  }

  notice(): void {
    if (!this.#alarm.isSet && !this.#request)
      this.#alarm.set(this.#intervalMs(), () => this.#ship());
  }

  /** Stops shipping. If the disk could not take the log, this is the last chance to send its end. */
  async close(): Promise<void> {
    this.#alarm.clear();
    this.#request?.abort();
    if (!this.#log.isUnsaved) return;
    await withDeadline(this.#clock, { afterMs: LAST_OUTPUT_MS_MAX }, async (signal) => {
      while (this.#offset < this.#log.size) await this.#sendNext(signal);
    }).catch(() => {});
  }

  async #ship(): Promise<void> {
    this.#request = new AbortController();
    const { signal } = this.#request;
    try {
      for (let isBehind = true; isBehind; ) {
        const hasMoved = await this.#sendNext(signal);
        isBehind = hasMoved && this.#log.size - this.#offset >= CHUNK_BYTES_MAX;
      }
    } catch {
      if (!signal.aborted) this.#alarm.set(RETRY_MS, () => this.#ship());
      return;
    }
    this.#request = undefined;
    if (this.#offset < this.#log.size) this.notice();
  }

  /** Returns whether the orchestrator now wants another offset. */
  async #sendNext(signal: AbortSignal): Promise<boolean> {
    const wanted = this.#offset;
    const { offset, bytes, place } = this.#log.read(wanted, CHUNK_BYTES_MAX);
    this.#offset = await this.#blobs.append(this.#upload, offset, bytes, signal, place);
    signal.throwIfAborted();
    return this.#offset !== wanted;
  }
}
