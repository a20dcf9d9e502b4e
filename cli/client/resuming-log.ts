import type { IncomingMessage } from "node:http";
import { DunlinError, messageOf } from "../../core/base/errors.ts";
import { type Frame, FrameDecoder, STDERR } from "../../core/base/frames.ts";
import { LogPlaces, PLACES_LENGTH_MAX, SKIPPED_TO, SOURCE } from "../../core/model/log-places.ts";
import type { Query } from "./connection.ts";
import { OUTAGE_BACKOFF, OUTAGE_FAILURES_MAX, retryStream } from "./retry.ts";

interface Progress {
  places: LogPlaces;
  /** Whether old output must still be skipped, because the orchestrator has not said where it ends. */
  tail: Query[string];
}

/** Streams a job's log without repeats or unannounced gaps, however often the connection is cut. */
export function resumingLog(
  id: string,
  query: Query,
  request: (query: Query) => Promise<IncomingMessage>,
): AsyncGenerator<Frame> {
  const progress: Progress = { places: new LogPlaces(), tail: query.tail };
  let hasOpened = false;
  const positionFitsUrl = (): boolean =>
    encodeURIComponent(String(progress.places)).length <= PLACES_LENGTH_MAX;
  const resumption = (): Query =>
    positionFitsUrl() ? { from: String(progress.places), tail: progress.tail } : { tail: true };
  return retryStream<Frame>(
    {
      backoff: OUTAGE_BACKOFF,
      shouldRetry(error, failures) {
        // If the log has never opened, a wrong address is more likely than an outage.
        if (!hasOpened || (error instanceof DunlinError && !error.retryable)) return false;
        if (failures <= OUTAGE_FAILURES_MAX) return true;
        throw new DunlinError(
          "ServiceUnavailable",
          `Lost the orchestrator: ${messageOf(error)}`,
          `The job is not affected. Follow it again with \`dunlin job logs -f ${id}\`.`,
        );
      },
      outageNotice() {
        const outcome = positionFitsUrl()
          ? "waiting for it"
          : "what is written until it is back will be missing here";
        return { type: STDERR, bytes: Buffer.from(`--- lost the orchestrator; ${outcome} ---\n`) };
      },
    },
    async function* (madeProgress) {
      const response = await request({
        ...query,
        ...(hasOpened && resumption()),
        format: "resumable",
      });
      hasOpened = true;
      madeProgress();
      yield* framesIn(response, progress);
    },
  );
}

/** Yields the output frames of a response, and records in `progress` how far they reach. */
async function* framesIn(response: IncomingMessage, progress: Progress): AsyncGenerator<Frame> {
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
        progress.tail = false;
      } else {
        progress.places.advance(source, frame);
        yield frame;
      }
    }
  }
  if (!response.complete) throw new Error("the log was cut short");
}
