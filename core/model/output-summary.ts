import {
  type Chunks,
  encodeFrame,
  type Frame,
  framesIn,
  INLINE_OUTPUT_BYTES_MAX,
  STDERR,
  STDOUT,
  type Stream,
  taskOfFrame,
} from "../base/frames.ts";
import type { RunOutput } from "./execution.ts";

const PREVIEW_BYTES_MAX = INLINE_OUTPUT_BYTES_MAX / 2;

/** What a report says of a long log: the size and the start of each of the main task's streams. */
export class OutputSummary {
  readonly #counts = { [STDOUT]: 0, [STDERR]: 0 };
  readonly #previews: Record<Stream, Uint8Array[]> = { [STDOUT]: [], [STDERR]: [] };
  readonly #bytesByTask: number[] = [];
  #totalBytes = 0;

  static async of(log: Chunks): Promise<OutputSummary> {
    const summary = new OutputSummary();
    for await (const frames of framesIn(log, "all")) for (const frame of frames) summary.add(frame);
    return summary;
  }

  bytesOf(task: number): number {
    return this.#bytesByTask[task] ?? 0;
  }

  get fitsReport(): boolean {
    return this.#totalBytes <= INLINE_OUTPUT_BYTES_MAX;
  }

  add({ type, bytes }: Frame): void {
    const task = taskOfFrame(type);
    this.#bytesByTask[task] = this.bytesOf(task) + bytes.length;
    this.#totalBytes += bytes.length;
    if (task > 0) return;
    const stream = type === STDERR ? STDERR : STDOUT;
    const wantedBytes = PREVIEW_BYTES_MAX - this.#counts[stream];
    if (wantedBytes > 0) this.#previews[stream].push(bytes.subarray(0, wantedBytes));
    this.#counts[stream] += bytes.length;
  }

  /** If the whole log is given, it takes the place of the start of each stream. */
  toOutput(wholeLog?: Uint8Array): RunOutput {
    const streams: Stream[] = [STDOUT, STDERR];
    const head = wholeLog
      ? [wholeLog]
      : streams.map((type) => encodeFrame({ type, bytes: Buffer.concat(this.#previews[type]) }));
    return {
      stdoutBytes: this.#counts[STDOUT],
      stderrBytes: this.#counts[STDERR],
      head: Buffer.concat(head).toString("base64"),
    };
  }
}
