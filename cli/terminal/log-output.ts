import { once } from "node:events";
import { escapeControlChars } from "../../core/base/escape-controls.ts";
import { type Frame, STDERR } from "../../core/base/frames.ts";
import { clearStatus } from "./status-line.ts";

/** Copies a task's stdout and stderr unchanged, except that control characters are escaped on a terminal. */
export async function printLog(frames: AsyncIterable<Frame>): Promise<void> {
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  for await (const { type, bytes } of frames) {
    const name = type === STDERR ? "stderr" : "stdout";
    const stream = process[name];
    const shown = stream.isTTY
      ? decoders[name]
          .decode(bytes, { stream: true })
          .replace(/\r\n?/g, "\n")
          .replace(/[^\n\t]+/g, escapeControlChars)
      : bytes;
    clearStatus(stream.isTTY && bytes.at(-1) !== 0x0a);
    if (!stream.write(shown)) await once(stream, "drain");
  }
}
