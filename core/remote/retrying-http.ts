import { sleep, systemClock } from "../platform/clock.ts";
import { systemRandom } from "../platform/ids.ts";
import { jitteredMs } from "../platform/retry.ts";
import { Http, type Reply, type Request } from "./http.ts";
import { retryAfterMs } from "./refusals.ts";

/** A healthy S3 sheds load with 500 and 503, and a public gateway with 429. */
const BUSY: ReadonlySet<number> = new Set([429, 500, 502, 503, 504]);
const TRIES_MAX = 4;
const BACKOFF = { firstMs: 200, maxMs: 10_000 };

/** Retries for callers that have no retries of their own. Every request must be safe to repeat. */
export class RetryingHttp extends Http {
  override async send(request: Request): Promise<Reply> {
    for (let tries = 1; ; tries++) {
      const reply = await super.send(request);
      const askedMs = retryAfterMs(reply.headers);
      if (!BUSY.has(reply.status) || tries === TRIES_MAX || askedMs > BACKOFF.maxMs) return reply;
      reply.discard();
      const waitMs = Math.max(askedMs, jitteredMs(BACKOFF, tries, systemRandom));
      await sleep(systemClock, waitMs, request.signal);
    }
  }
}
