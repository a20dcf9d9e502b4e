import { formatDuration } from "../../core/base/duration.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { systemClock } from "../../core/platform/clock.ts";

export class SilenceError extends DunlinError {
  constructor(origin: string, silentMs: number) {
    super(
      "ServiceUnavailable",
      `Nothing has come from ${origin} for ${formatDuration(Math.round(silentMs))}`,
      "Check the link. If it is only slow, raise --api-timeout, or in a program `timeoutMs`. A change that was sent may have been made.",
    );
  }
}

/** Uses a timer, because a socket's own timeout behaves differently on each runtime. */
export function withSilenceTimeout<T>(
  pending: Promise<T>,
  { origin }: URL,
  silentMs: number,
  abort: () => void,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const cancel = systemClock.after(silentMs, () => {
      reject(new SilenceError(origin, silentMs));
      abort();
    });
    pending.then(resolve, reject).finally(cancel);
  });
}
