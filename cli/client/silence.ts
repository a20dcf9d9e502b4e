import type { IncomingMessage } from "node:http";
import { formatDuration } from "../../core/base/duration.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { systemClock } from "../../core/platform/clock.ts";

export class SilenceError extends DunlinError {
  constructor(peer: string, silentMs: number) {
    super(
      "ServiceUnavailable",
      `Nothing has come from ${peer} for ${formatDuration(Math.round(silentMs))}`,
      "Check the link. If it is only slow, raise --api-timeout, or in a program `timeoutMs`. A change that was sent may have been made.",
    );
  }
}

/** Uses a timer, because a socket's own timeout behaves differently on each runtime. */
export function withSilenceTimeout<T>(
  pending: Promise<T>,
  peer: string,
  silentMs: number,
  abort: () => void,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const cancel = systemClock.after(silentMs, () => {
      reject(new SilenceError(peer, silentMs));
      abort();
    });
    pending.then(resolve, reject).finally(cancel);
  });
}

/** Yields a body. The timeout applies to each chunk, so a slow reply is not cut off. */
export async function* chunksUnlessSilent(
  response: IncomingMessage,
  peer: string,
  silentMs: number,
): AsyncGenerator<Buffer> {
  const chunks: AsyncIterator<Buffer> = response[Symbol.asyncIterator]();
  try {
    for (;;) {
      const next = await withSilenceTimeout(chunks.next(), peer, silentMs, () =>
        response.destroy(),
      );
      if (next.done) return;
      yield next.value;
    }
  } finally {
    // The reader may have stopped early.
    if (!response.readableEnded) response.destroy();
  }
}
