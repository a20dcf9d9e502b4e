import { abortable } from "./promises.ts";

export type Cancel = () => void;

/** Time, passed in so that a simulation can supply its own. */
export interface Clock {
  /** The wall clock may jump in either direction, so it is for display only. */
  wallMs(): number;
  /** Only the difference between two readings has meaning. */
  monotonicMs(): number;
  after(delayMs: number, callback: () => void): Cancel;
}

/** `setTimeout` fires at once when given more than this. */
const TIMEOUT_MS_MAX = 2 ** 31 - 1;

export const systemClock: Clock = {
  wallMs: () => Date.now(),
  monotonicMs: () => performance.now(),
  after(delayMs, callback) {
    let timer: ReturnType<typeof setTimeout>;
    const startTimer = (leftMs: number): void => {
      timer =
        leftMs > TIMEOUT_MS_MAX
          ? setTimeout(() => startTimer(leftMs - TIMEOUT_MS_MAX), TIMEOUT_MS_MAX)
          : setTimeout(callback, Math.ceil(Math.max(leftMs, 0)));
    };
    startTimer(delayMs);
    return () => clearTimeout(timer);
  },
};

/** @throws the signal's reason if it aborts first. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const onAbort = (): void => {
      cancel();
      reject(signal?.reason);
    };
    const cancel = clock.after(delayMs, () => {
      signal?.removeEventListener("abort", onAbort);
      resolve();
    });
    signal?.addEventListener("abort", onAbort, { once: true });
  });
}

/** A timer with at most one pending callback. Setting it again replaces that callback. */
export class Alarm {
  readonly #clock: Clock;
  #cancel: Cancel | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get isSet(): boolean {
    return this.#cancel !== undefined;
  }

  set(delayMs: number, callback: () => void): void {
    this.clear();
    this.#cancel = this.#clock.after(delayMs, () => {
      this.#cancel = undefined;
      callback();
    });
  }

  clear(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }
}

/** Gives the work a signal that aborts with the outer one, or with `reason()` once the time is up. */
export async function withDeadline<T>(
  clock: Clock,
  { afterMs, signal, reason }: { afterMs: number; signal?: AbortSignal; reason?(): unknown },
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const inner = new AbortController();
  const onAbort = (): void => inner.abort(signal?.reason);
  const cancel = clock.after(afterMs, () => inner.abort(reason?.()));
  signal?.addEventListener("abort", onAbort);
  try {
    return await work(inner.signal);
  } finally {
    cancel();
    signal?.removeEventListener("abort", onAbort);
  }
}

/** Whether the work succeeds within `afterMs`. */
export function succeedsWithin(
  clock: Clock,
  afterMs: number,
  work: Promise<unknown>,
): Promise<boolean> {
  return withDeadline(clock, { afterMs }, (signal) => abortable(work, signal)).then(
    () => true,
    () => false,
  );
}
