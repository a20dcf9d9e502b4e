import { once } from "node:events";
import { type Frame, STDERR } from "../../core/model/frames.ts";

/** Passes a task's two streams on to ours, byte for byte. */
export async function printLog(frames: AsyncIterable<Frame>): Promise<void> {
  for await (const { type, bytes } of frames) {
    const stream = type === STDERR ? process.stderr : process.stdout;
    if (!stream.write(bytes)) await once(stream, "drain");
  }
}
