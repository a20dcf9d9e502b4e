import { messageOf } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import type { Chunks } from "../../core/base/frames.ts";
import { isClockPlausible } from "../../core/base/plausible-time.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable } from "../../core/platform/promises.ts";
import { type RetryOptions, retry } from "../../core/platform/retry.ts";
import { isTransient, ServerRefusal, UntrustedCertificate } from "../../core/remote/refusals.ts";
import type { Meter } from "./meter.ts";

const TRANSFER_BACKOFF = { firstMs: 250, maxMs: 30_000 };

export interface Uplink extends Platform {
  meter?: Meter;
  isLinked(): boolean;
  /** Pings the orchestrator, because a link that dropped silently seems to be up for minutes. */
  answers(): Promise<boolean>;
  /** How far this device's clock is ahead of the orchestrator's. Unknown before the first session. */
  clockSkewMs(): number | undefined;
  /** Masks secrets in a logged error, because a server may quote the credentials that it was sent. */
  redact?(text: string): string;
}

export interface TryOptions extends Pick<RetryOptions, "extraMs"> {
  signal: AbortSignal;
  isRetryable(error: unknown): boolean;
  /** Receives the count and duration of consecutive tries without progress while MQTT was up. */
  shouldGiveUp(stalled: { tries: number; ms: number }): boolean;
  /** Called with each error that is followed by another try. */
  onRetry?(error: unknown): void;
}

/**
 * Retries a transfer until it is done. It never gives up while the broker is unreachable, because
 * the node's own link may be the only fault. Progress resets the backoff and the count of tries.
 */
export function keepTrying<T>(
  uplink: Uplink,
  { signal, isRetryable, shouldGiveUp, onRetry, extraMs }: TryOptions,
  attempt: (madeProgress: () => void) => Promise<T>,
): Promise<T> {
  const { clock, logger, isLinked } = uplink;
  let tries = 0;
  let sinceMs = clock.monotonicMs();
  const resetCount = (): void => {
    tries = 0;
    sinceMs = clock.monotonicMs();
  };
  const shouldRetry = async (error: unknown): Promise<boolean> => {
    if (!isRetryable(error)) return false;
    const wait = waitForClock(uplink, error);
    if (wait || !isLinked()) resetCount();
    else if (shouldGiveUp({ tries: ++tries, ms: clock.monotonicMs() - sinceMs })) {
      if (await abortable(uplink.answers(), signal)) return false;
      resetCount();
    }
    const message = messageOf(wait ?? error);
    logger.warn(
      { error: uplink.redact?.(message) ?? message },
      "A transfer was interrupted, and will be retried",
    );
    onRetry?.(wait ?? error);
    return true;
  };
  return retry(
    uplink,
    { backoff: TRANSFER_BACKOFF, signal, shouldRetry, extraMs },
    (resetBackoff) =>
      attempt(() => {
        resetBackoff();
        resetCount();
      }),
  );
}

/** Certificate checks are never relaxed, so a transfer waits for a wrong clock. Returns the reason. */
function waitForClock({ clock, clockSkewMs }: Uplink, error: unknown): RunError | undefined {
  if (!(error instanceof UntrustedCertificate)) return undefined;
  if (isClockPlausible(clock.wallMs(), clockSkewMs())) return undefined;
  const shown = new Date(clock.wallMs()).toISOString().replace(/\.\d+/, "");
  return new RunError(
    "TransferFailed",
    `TLS waits until the node's clock is set. It shows ${shown}. ${error.message}`,
    "Give the node a time server.",
  );
}

/** Runs one step of a transfer with a server outside the fleet. */
export type WithRetry = <T>(
  options: Pick<TryOptions, "signal" | "onRetry">,
  attempt: (madeProgress: () => void) => Promise<T>,
) => Promise<T>;

/** Gives up after `timeoutMs` without progress. A server's Retry-After is capped at that too. */
export function retryingFor(uplink: Uplink, timeoutMs: number): WithRetry {
  const policy: Omit<TryOptions, "signal"> = {
    isRetryable: isTransient,
    shouldGiveUp: ({ ms }) => ms >= timeoutMs,
    extraMs: (error) =>
      error instanceof ServerRefusal ? Math.min(error.retryAfterMs, timeoutMs) : 0,
  };
  return ({ signal, onRetry }, attempt) =>
    keepTrying(uplink, { ...policy, signal, onRetry }, attempt);
}

/** For data that each try sends from the start. Only passing the furthest point counts as progress. */
export function furthestOnly(): (
  chunks: Chunks,
  madeProgress: () => void,
) => AsyncGenerator<Uint8Array> {
  let furthest = 0;
  return async function* (chunks, madeProgress) {
    let sent = 0;
    for await (const chunk of chunks) {
      yield chunk;
      sent += chunk.length;
      if (sent > furthest) madeProgress();
      furthest = Math.max(furthest, sent);
    }
  };
}
