import type { IncomingMessage } from "node:http";
import { backoffMs } from "../../core/model/backoff.ts";
import { DunlinError, messageOf } from "../../core/model/errors.ts";
import { type Frame, FrameDecoder, STDERR } from "../../core/model/frames.ts";
import { LogPlaces, PLACES_LENGTH_MAX, SOURCE } from "../../core/model/log-places.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import { OUTAGE_BACKOFF, OUTAGE_FAILURES_MAX, type Query } from "./connection.ts";

/** A job's log, without repeats or silent gaps however often the connection is cut. */
export async function* resumingLog(
  id: string,
  query: Query,
  request: (query: Query) => Promise<IncomingMessage>,
): AsyncGenerator<Frame> {
  const places = new LogPlaces();
  let resumption: Query | undefined;
  for (let failures = 1; ; failures++) {
    try {
      const response = await request({ ...query, ...resumption, format: "resumable" });
      resumption ??= {};
      failures = 1;
      yield* noting(places, response);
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
    const from = String(places);
    const fits = encodeURIComponent(from).length <= PLACES_LENGTH_MAX;
    resumption = fits ? { from } : { tail: true };
    if (failures === 1) {
      const news = fits
        ? "waiting for it"
        : "what is written until it is back will be missing here";
      yield { type: STDERR, bytes: Buffer.from(`--- lost the orchestrator; ${news} ---\n`) };
    }
    await sleep(systemClock, backoffMs(OUTAGE_BACKOFF, failures));
  }
}

async function* noting(places: LogPlaces, response: IncomingMessage): AsyncGenerator<Frame> {
  const decoder = new FrameDecoder();
  let source = "";
  let isWhole = true;
  for await (const chunk of response) {
    for (const frame of decoder.push(chunk as Buffer)) {
      if (frame.type === SOURCE) {
        source = (isWhole ? "" : source) + Buffer.from(frame.bytes).toString();
        isWhole = frame.last;
      } else {
        places.advance(source, frame);
        yield frame;
      }
    }
  }
  if (!response.complete) throw new Error("the log was cut short");
}
