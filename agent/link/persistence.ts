import { messageOf } from "../../core/model/errors.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { retry } from "../../core/platform/retry.ts";
import { isTransient } from "../../core/remote/refusals.ts";

const TRANSFER_BACKOFF = { firstMs: 250, maxMs: 30_000 };

export interface Uplink extends Platform {
  isLinked(): boolean;
}

export interface PersistOptions {
  signal: AbortSignal;
  mayPass(error: unknown): boolean;
  /** Asked about the tries in a row that got nowhere although the control link was up. */
  isHopeless(fruitless: { tries: number; ms: number }): boolean;
  /** Told of each error that is followed by another try. */
  onSetback?(error: unknown): void;
}

/**
 * Tries a transfer until it is done. It outlasts any loss of the uplink, since a node that can't
 * reach its broker can't tell that anything else is wrong.
 */
export function persist<T>(
  uplink: Uplink,
  { signal, mayPass, isHopeless, onSetback }: PersistOptions,
  attempt: (madeProgress: () => void) => Promise<T>,
): Promise<T> {
  const { clock, logger, isLinked } = uplink;
  let tries = 0;
  let sinceMs = clock.monotonicMs();
  const startOver = (): void => {
    tries = 0;
    sinceMs = clock.monotonicMs();
  };
  const shouldRetry = (error: unknown): boolean => {
    if (!mayPass(error)) return false;
    if (!isLinked()) startOver();
    else if (isHopeless({ tries: ++tries, ms: clock.monotonicMs() - sinceMs })) return false;
    logger.warn({ error: messageOf(error) }, "A transfer was cut, and will go on");
    onSetback?.(error);
    return true;
  };
  return retry(uplink, { backoff: TRANSFER_BACKOFF, signal, shouldRetry }, () =>
    attempt(startOver),
  );
}

/** Runs one step of a transfer with a server outside the fleet. */
export type Persevere = <T>(
  options: Pick<PersistOptions, "signal" | "onSetback">,
  attempt: (madeProgress: () => void) => Promise<T>,
) => Promise<T>;

/** Gives up once the tries have got nowhere for that long. */
export function persevering(uplink: Uplink, patienceMs: number): Persevere {
  const isHopeless = ({ ms }: { ms: number }): boolean => ms >= patienceMs;
  return ({ signal, onSetback }, attempt) =>
    persist(uplink, { signal, onSetback, mayPass: isTransient, isHopeless }, attempt);
}
