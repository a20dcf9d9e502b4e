import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeFrame, FrameDecoder, joinStream, STDERR, STDOUT } from "./frames.ts";

test("both streams come out whole wherever the log is cut", () => {
  const frames = fc.array(
    fc.record({ type: fc.constantFrom(STDOUT, STDERR), bytes: fc.uint8Array() }),
  );
  const survives = (written, chunkSize) => {
    const log = Buffer.concat(written.map(encodeFrame));
    const decoder = new FrameDecoder();
    const read = [];
    for (let at = 0; at < log.length; at += chunkSize)
      read.push(...decoder.push(log.subarray(at, at + chunkSize)));
    for (const stream of [STDOUT, STDERR])
      expect(joinStream(read, stream)).toEqual(joinStream(written, stream));
    expect(read.filter(({ last }) => last)).toHaveLength(written.length);
  };
  fc.assert(fc.property(frames, fc.integer({ min: 1, max: 20 }), survives));
});
