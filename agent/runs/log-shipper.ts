import { Alarm, type Clock } from "../../core/platform/clock.ts";
import type { UploadRef } from "../../core/protocol/transfers.ts";
import { type BlobClient, CHUNK_BYTES_MAX } from "../link/blob-client.ts";
import type { RunLog } from "./run-log.ts";

/** A run that ends sooner sends no request at all. */
const SHIP_INTERVAL_MS = 200;

/** A request costs far more than a line, so on a metered link an older run ships more seldom. */
const METERED = { shareOfAge: 0.1, intervalMsMax: 300_000 };

/** Sends a log as it grows. That is the start of its upload, so no byte travels twice. */
export class LogShipper {
  readonly #log: RunLog;
  readonly #upload: UploadRef;
  readonly #blobs: BlobClient;
  readonly #alarm: Alarm;
  readonly #intervalMs: () => number;
  /** Set while a request is under way, and for good once one has been refused. */
  #request: AbortController | undefined;
  #offset = 0;

  constructor(log: RunLog, upload: UploadRef, blobs: BlobClient, clock: Clock, isMetered: boolean) {
    this.#log = log;
    this.#upload = upload;
    this.#blobs = blobs;
    this.#alarm = new Alarm(clock);
    const startMs = clock.monotonicMs();
    this.#intervalMs = () => {
      const slowMs = isMetered ? (clock.monotonicMs() - startMs) * METERED.shareOfAge : 0;
      return Math.max(SHIP_INTERVAL_MS, Math.min(slowMs, METERED.intervalMsMax));
    };
  }

  notice(): void {
    if (!this.#alarm.isSet && !this.#request)
      this.#alarm.set(this.#intervalMs(), () => this.#ship());
  }

  close(): void {
    this.#alarm.clear();
    this.#request?.abort();
  }

  async #ship(): Promise<void> {
    this.#request = new AbortController();
    const { signal } = this.#request;
    try {
      for (let isBehind = true; isBehind; ) {
        const bytes = this.#log.read(this.#offset, CHUNK_BYTES_MAX);
        this.#offset = await this.#blobs.append(this.#upload, this.#offset, bytes, signal);
        signal.throwIfAborted();
        isBehind = this.#log.size - this.#offset >= CHUNK_BYTES_MAX;
      }
    } catch {
      // Live logs are a courtesy. The whole log is delivered when the run ends.
      return;
    }
    this.#request = undefined;
    if (this.#offset < this.#log.size) this.notice();
  }
}
