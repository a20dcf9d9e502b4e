import { formatBytes } from "../../core/base/units.ts";
import type { SubmitOptions } from "../client/inputs.ts";
import { printStderr } from "./print.ts";
import { bar, clearStatus, hasStatusLine, showStatus } from "./status-line.ts";

/** A terminal's status line is redrawn often, but a log gets a new line only occasionally. */
const INTERVAL_MS = { terminal: 100, log: 2000 };

/** Shows the progress of downloads on stderr. */
export class Progress {
  bytes = 0;
  readonly #partCount: number;
  readonly #timer: ReturnType<typeof setInterval>;
  #expectedBytes = 0;
  #partsDone = 0;
  #shown = "";

  constructor(partCount: number) {
    this.#partCount = partCount;
    this.#timer = setInterval(
      () => this.#show(),
      INTERVAL_MS[hasStatusLine() ? "terminal" : "log"],
    );
  }

  expect(bytes: number): void {
    this.#expectedBytes += bytes || 0;
  }

  async *count(chunks: AsyncIterable<Uint8Array>, expectedBytes = 0): AsyncGenerator<Uint8Array> {
    this.expect(expectedBytes);
    for await (const chunk of chunks) {
      this.bytes += chunk.length;
      yield chunk;
    }
  }

  finishPart(): void {
    this.#partsDone++;
  }

  close(): void {
    clearInterval(this.#timer);
    clearStatus();
  }

  #show(): void {
    const total = this.#expectedBytes > this.bytes ? ` of ${formatBytes(this.#expectedBytes)}` : "";
    const parts = this.#partCount > 1 ? `, ${this.#partsDone} of ${this.#partCount} results` : "";
    const line =
      this.bytes > 0
        ? `Downloaded ${formatBytes(this.bytes)}${total}${parts}`
        : "Waiting for the result";
    if (hasStatusLine())
      showStatus(total ? `${bar(this.bytes, this.#expectedBytes)} ${line}` : line);
    else if (line !== this.#shown) process.stderr.write(`${line}\n`);
    this.#shown = line;
  }
}

export function showUpload(bytes: number, totalBytes: number): void {
  if (bytes > 0) showStatus(`${bar(bytes, totalBytes)} ${sentLine(bytes, totalBytes)}`);
}

function sentLine(bytes: number, totalBytes: number): string {
  return `Sent ${formatBytes(bytes)} of ${formatBytes(totalBytes)}`;
}

/** Shows an upload's progress and its interruptions on stderr. */
export function uploadProgress(): Pick<SubmitOptions, "onSent" | "onInterrupted"> {
  let loggedMs = performance.now();
  return {
    onSent(bytes, totalBytes) {
      if (hasStatusLine()) return showUpload(bytes, totalBytes);
      if (performance.now() - loggedMs < INTERVAL_MS.log) return;
      loggedMs = performance.now();
      printStderr(sentLine(bytes, totalBytes));
    },
    onInterrupted: ({ message }) => printStderr(`${message}. The upload resumes when it can.`),
  };
}
