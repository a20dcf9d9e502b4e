import { escapeControlChars } from "../../core/base/escape-controls.ts";
import { formatBytes } from "../../core/base/units.ts";
import type { SubmitOptions } from "../client/inputs.ts";
import { printStderr } from "./print.ts";
import { bar, clearStatus, hasStatusLine, showStatus } from "./status-line.ts";

/** A terminal's status line is redrawn often, but a log gets a new line only occasionally. */
const INTERVAL_MS = { terminal: 100, log: 2000 };

type Verb = "Sent" | "Downloaded";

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
    const total = this.#expectedBytes > this.bytes ? this.#expectedBytes : undefined;
    const parts = this.#partCount > 1 ? `, ${this.#partsDone} of ${this.#partCount} results` : "";
    const line =
      this.bytes > 0
        ? transferLine("Downloaded", this.bytes, total) + parts
        : "Waiting for the result";
    if (hasStatusLine()) showStatus(total ? `${bar(this.bytes, total)} ${line}` : line);
    else if (line !== this.#shown) process.stderr.write(`${line}\n`);
    this.#shown = line;
  }
}

let shownAtMs = Number.NEGATIVE_INFINITY;

/** Draws a transfer's bar on a terminal. It may be called for every chunk. */
export function showTransfer(verb: Verb, bytes: number, totalBytes: number, name?: string): void {
  if (!hasStatusLine() || performance.now() - shownAtMs < INTERVAL_MS.terminal) return;
  shownAtMs = performance.now();
  const file = name === undefined ? "" : `, ${escapeControlChars(name)}`;
  showStatus(`${bar(bytes, totalBytes)} ${transferLine(verb, bytes, totalBytes)}${file}`);
}

export function showUpload(bytes: number, totalBytes: number): void {
  if (bytes > 0) showTransfer("Sent", bytes, totalBytes);
}

function transferLine(verb: Verb, bytes: number, totalBytes?: number): string {
  return `${verb} ${formatBytes(bytes)}${totalBytes ? ` of ${formatBytes(totalBytes)}` : ""}`;
}

/** Shows an upload's progress and its interruptions on stderr. */
export function uploadProgress(): Pick<SubmitOptions, "onSent" | "onInterrupted"> {
  let loggedMs = performance.now();
  return {
    onSent(bytes, totalBytes) {
      if (hasStatusLine()) return showUpload(bytes, totalBytes);
      if (performance.now() - loggedMs < INTERVAL_MS.log) return;
      loggedMs = performance.now();
      printStderr(transferLine("Sent", bytes, totalBytes));
    },
    onInterrupted: ({ message }) => printStderr(`${message}. The upload resumes when it can.`),
  };
}
