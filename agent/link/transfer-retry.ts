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
  /** Asks the orchestrator. A link that has dropped silently looks up for minutes. */
  answers(): Promise<boolean>;
  /** How far this device's clock is ahead of the orchestrator's. Unknown until they have met. */
  clockSkewMs(): number | undefined;
  /** A server may quote the credentials that it was sent. */
  redact?(text: string): string;
}

export interface TryOptions extends Pick<RetryOptions, "extraMs"> {
  signal: AbortSignal;
  isRetryable(error: unknown): boolean;
  /** Asked about the tries in a row that got nowhere although the control link was up. */
  shouldGiveUp(fruitless: { tries: number; ms: number }): boolean;
  /** Told of each error that is followed by another try. */
  onRetry?(error: unknown): void;
}

/**
 * Tries a transfer until it is done. It outlasts any loss of the uplink, since a node that can't
 * reach its broker can't tell that anything else is wrong. Progress resets both the backoff and the
 * count of tries.
 */
export function keepTrying<T>(
  uplink: Uplink,
  { signal, isRetryable, shouldGiveUp, onRetry, extraMs }: TryOptions,
  attempt: (madeProgress: () => void) => Promise<T>,
): Promise<T> {
  const { clock, logger, isLinked } = uplink;
  let tries = 0;
  let sinceMs = clock.monotonicMs();
  const startOver = (): void => {
    tries = 0;
    sinceMs = clock.monotonicMs();
  };
  const shouldRetry = async (error: unknown): Promise<boolean> => {
    if (!isRetryable(error)) return false;
    const wait = waitForClock(uplink, error);
    if (wait || !isLinked()) startOver();
    else if (shouldGiveUp({ tries: ++tries, ms: clock.monotonicMs() - sinceMs })) {
      if (await abortable(uplink.answers(), signal)) return false;
      startOver();
    }
    const said = messageOf(wait ?? error);
    logger.warn({ error: uplink.redact?.(said) ?? said }, "A transfer was cut, and will go on");
    onRetry?.(wait ?? error);
    return true;
  };
  return retry(
    uplink,
    { backoff: TRANSFER_BACKOFF, signal, shouldRetry, extraMs },
    (resetBackoff) =>
      attempt(() => {
        resetBackoff();
        startOver();
      }),
  );
}

/** No check is relaxed for a wrong clock, so the transfer has to outlast it. Gives the reason, if so. */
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

/** Gives up once the tries have got nowhere for that long, and no server can make it wait longer. */
export function retryingFor(uplink: Uplink, patienceMs: number): WithRetry {
  const shouldGiveUp = ({ ms }: { ms: number }): boolean => ms >= patienceMs;
  const extraMs = (error: unknown): number =>
    error instanceof ServerRefusal ? Math.min(error.askedMs, patienceMs) : 0;
  return ({ signal, onRetry }, attempt) =>
    keepTrying(
      uplink,
      { signal, onRetry, isRetryable: isTransient, shouldGiveUp, extraMs },
      attempt,
    );
}

/** For what is sent from its start each time: only getting further than before is progress. */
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
