import type { IncomingMessage } from "node:http";
import { backoffMs } from "../../core/base/backoff.ts";
import { DunlinError, messageOf } from "../../core/base/errors.ts";
import { type Frame, FrameDecoder, STDERR } from "../../core/base/frames.ts";
import { LogPlaces, PLACES_LENGTH_MAX, SKIPPED_TO, SOURCE } from "../../core/model/log-places.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import { OUTAGE_BACKOFF, OUTAGE_FAILURES_MAX, type Query } from "./connection.ts";

interface Progress {
  places: LogPlaces;
  /** Old output is still to be skipped, since the orchestrator has not said where it ends. */
  skips: Query[string];
}

/** A job's log, without repeats or silent gaps however often the connection is cut. */
export async function* resumingLog(
  id: string,
  query: Query,
  request: (query: Query) => Promise<IncomingMessage>,
): AsyncGenerator<Frame> {
  const progress: Progress = { places: new LogPlaces(), skips: query.tail };
  let resumption: Query | undefined;
  for (let failures = 1; ; failures++) {
    try {
      const response = await request({ ...query, ...resumption, format: "resumable" });
      resumption ??= {};
      failures = 1;
      yield* noting(progress, response);
      return;
    } catch (error) {
      // What was never reached is more likely a wrong address than an outage.
      if (!resumption || (error instanceof DunlinError && !error.retryable)) throw error;
      if (failures > OUTAGE_FAILURES_MAX) {
        const hint = `The job is not affected. Read on with \`dunlin job logs -f ${id}\`.`;
        throw new DunlinError(
          "ServiceUnavailable",
          `Lost the orchestrator: ${messageOf(error)}`,
          hint,
        );
      }
    }
    const from = String(progress.places);
    const fits = encodeURIComponent(from).length <= PLACES_LENGTH_MAX;
    resumption = fits ? { from, tail: progress.skips } : { tail: true };
    if (failures === 1) {
      const news = fits
        ? "waiting for it"
        : "what is written until it is back will be missing here";
      yield { type: STDERR, bytes: Buffer.from(`--- lost the orchestrator; ${news} ---\n`) };
    }
    await sleep(systemClock, backoffMs(OUTAGE_BACKOFF, failures));
  }
}

async function* noting(progress: Progress, response: IncomingMessage): AsyncGenerator<Frame> {
  const decoder = new FrameDecoder();
  let source = "";
  let isWhole = true;
  for await (const chunk of response) {
    for (const frame of decoder.push(chunk as Buffer)) {
      if (frame.type === SOURCE) {
        source = (isWhole ? "" : source) + Buffer.from(frame.bytes).toString();
        isWhole = frame.last;
        if (!isWhole || !source.startsWith(SKIPPED_TO)) continue;
        progress.places = LogPlaces.parse(source.slice(SKIPPED_TO.length));
        progress.skips = false;
      } else {
        progress.places.advance(source, frame);
        yield frame;
      }
    }
  }
  if (!response.complete) throw new Error("the log was cut short");
}
