import { escapeControlChars } from "../../core/base/escape-controls.ts";
import { clearStatus } from "./status-line.ts";

/** Copies a task's stdout and stderr unchanged, except that control characters are escaped on a terminal. */
export class TaskOutput {
  readonly #decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };

  /** Returns false if the stream's buffer is full. */
  write(name: "stdout" | "stderr", bytes: Uint8Array): boolean {
    const stream = process[name];
    const shown = stream.isTTY
      ? this.#decoders[name]
          .decode(bytes, { stream: true })
          .replace(/\r\n?/g, "\n")
          .replace(/[^\n\t]+/g, escapeControlChars)
      : bytes;
    clearStatus(stream.isTTY && bytes.at(-1) !== 0x0a);
    return stream.write(shown);
  }
}
