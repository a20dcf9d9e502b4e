import { Alarm, type Clock } from "../../core/platform/clock.ts";

/** A watch records changes from its creation, so none is missed between a read and a wait. */
export interface Watch {
  /** Resolves to true at a change since the last call, or to false at the timeout or an abort. */
  changed(timeoutMs?: number): Promise<boolean>;
  close(): void;
}

/** Wakes the callers that wait for a job to change. */
export class Watchers {
  readonly #clock: Clock;
  readonly #listeners = new Map<string, Set<() => void>>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  notify(subject: string): void {
    for (const listener of this.#listeners.get(subject) ?? []) listener();
  }

  notifyAll(): void {
    for (const subject of this.#listeners.keys()) this.notify(subject);
  }

  watch(subject: string, signal: AbortSignal): Watch {
    const alarm = new Alarm(this.#clock);
    let hasChanged = false;
    let wake = (): void => {};
    const onAbort = (): void => wake();
    const onChange = (): void => {
      hasChanged = true;
      wake();
    };
    const listeners = this.#listeners.get(subject) ?? new Set();
    this.#listeners.set(subject, listeners.add(onChange));
    signal.addEventListener("abort", onAbort);

    return {
      changed: async (timeoutMs) => {
        if (!hasChanged && !signal.aborted) {
          await new Promise<void>((resolve) => {
            wake = resolve;
            if (timeoutMs !== undefined) alarm.set(timeoutMs, resolve);
          });
          alarm.clear();
        }
        const result = hasChanged && !signal.aborted;
        hasChanged = false;
        return result;
      },
      close: () => {
        alarm.clear();
        signal.removeEventListener("abort", onAbort);
        if (listeners.delete(onChange) && listeners.size === 0) this.#listeners.delete(subject);
      },
    };
  }
}
