import { codeOf, DunlinError } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import { systemRandom } from "../../core/platform/ids.ts";
import { jitteredMs, retry } from "../../core/platform/retry.ts";
import { isTransient } from "../../core/remote/refusals.ts";

/** The limit on consecutive tries that receive no new bytes. */
const TRIES_MAX = 4;
const BACKOFF = { firstMs: 1000, maxMs: 8000 };
/** The pause after a try that made progress. */
const RESUME_BACKOFF = { firstMs: 100, maxMs: 100 };

export interface Download {
  headers: Record<string, string | string[] | undefined>;
  body: AsyncIterable<Uint8Array>;
  discard(): void;
}

function isRetryable(error: unknown): boolean {
  return isTransient(error) || codeOf(error) === "ECONNRESET";
}

/** Retries one step of a download a few times. */
export function withRetries<T>(signal: AbortSignal, attempt: () => Promise<T>): Promise<T> {
  let tries = 0;
  const shouldRetry = (error: unknown): boolean => isRetryable(error) && ++tries < TRIES_MAX;
  const platform = { clock: systemClock, random: systemRandom };
  return retry(platform, { backoff: BACKOFF, signal, shouldRetry }, attempt);
}

/**
 * Starts a download that requests the remaining range whenever it is cut, as long as that makes
 * progress. If the server can't send the range, the body fails with a transient error, so that the
 * caller can start over.
 */
export async function resuming(
  request: (headers: { range?: string }) => Promise<Download>,
  signal: AbortSignal,
): Promise<Pick<Download, "headers" | "body">> {
  const first = await request({});

  async function* body(): AsyncGenerator<Uint8Array> {
    let reply: Download | undefined = first;
    for (let offset = 0, failures = 0; ; reply = undefined) {
      const offsetBefore = offset;
      let cause: unknown;
      try {
        reply ??= await request(offset > 0 ? { range: `bytes=${offset}-` } : {});
        if (offset > 0 && !continues(reply, first, offset)) break;
        for await (const chunk of reply.body) {
          offset += chunk.length;
          yield chunk;
        }
        // Some runtimes end a body that was cut without an error.
        if (!(offset < Number(first.headers["content-length"]))) return;
        cause = cut("it ended early");
      } catch (error) {
        cause = error;
      } finally {
        reply?.discard();
      }
      failures = offset > offsetBefore ? 0 : failures + 1;
      const isOutage = cause instanceof DunlinError && cause.retryable;
      if (!(isRetryable(cause) || isOutage) || failures >= TRIES_MAX) throw cause;
      const backoff = failures === 0 ? RESUME_BACKOFF : BACKOFF;
      await sleep(systemClock, jitteredMs(backoff, Math.max(failures, 1), systemRandom), signal);
    }
    throw cut("the server can't send the rest");
  }
  return { headers: first.headers, body: body() };
}

/** Whether the reply is the rest of the same version of the file. */
function continues({ headers }: Download, first: Download, offset: number): boolean {
  const size = Number(first.headers["content-length"]);
  const isTheRest = headers["content-range"] === `bytes ${offset}-${size - 1}/${size}`;
  return isTheRest && headers.etag === first.headers.etag;
}

function cut(why: string): RunError {
  return new RunError("TransferFailed", `The download was cut, and ${why}`, "Check the link.");
}
