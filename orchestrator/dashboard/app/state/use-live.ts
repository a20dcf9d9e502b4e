import { useEffect, useRef, useState } from "preact/hooks";
import type { FleetEvent } from "../../../../core/api/fleet-event.ts";
import { type ApiError, toApiError } from "./api-error.ts";
import { useCell } from "./cell.ts";
import { connection, fleetEvents } from "./events.ts";

/** Vitals and warnings change without an event. */
const REFRESH_MS = 20_000;
const PAUSE_MS_MIN = 300;
/** However busy the fleet, a page spends no more than a fifth of its time loading. */
const PAUSE_PER_LOAD = 4;

export interface Live<T> {
  /** The last loaded value. It stays while a new key loads, and while the orchestrator is unreachable. */
  value?: T;
  problem?: ApiError;
}

/** Loads a value, and reloads it whenever `key` changes or an event affects it. By default every event does. */
export function useLive<T>(
  key: string,
  load: (signal: AbortSignal) => Promise<T>,
  isAffectedBy: (event: FleetEvent, value: T | undefined) => boolean = () => true,
): Live<T> {
  const [live, setLive] = useState<Live<T>>({});
  const latest = useRef({ load, isAffectedBy, live });
  latest.current = { load, isAffectedBy, live };

  useEffect(() => {
    const ended = new AbortController();
    let [isBusy, isStale] = [false, false];
    let loaded: T | undefined;
    const refresh = async (): Promise<void> => {
      isStale = true;
      if (isBusy) return;
      isBusy = true;
      while (isStale && !ended.signal.aborted) {
        isStale = false;
        const startMs = performance.now();
        const next = await latest.current.load(ended.signal).then(
          (value): Live<T> => ({ value }),
          (error: unknown): Live<T> => {
            const problem = toApiError(error);
            // After a permanent error, such as NotFound, the old value is no longer true.
            return { value: problem.body.Retryable ? loaded : undefined, problem };
          },
        );
        loaded = next.value;
        if (!ended.signal.aborted) setLive(next);
        const pauseMs = Math.min(REFRESH_MS, PAUSE_PER_LOAD * (performance.now() - startMs));
        await new Promise((resolve) => setTimeout(resolve, Math.max(PAUSE_MS_MIN, pauseMs)));
      }
      isBusy = false;
    };
    void refresh();
    const timer = setInterval(() => document.hidden || refresh(), REFRESH_MS);
    const unwatch = fleetEvents.watch((event) => {
      if (event === "refresh" || latest.current.isAffectedBy(event, latest.current.live.value))
        void refresh();
    });
    return () => {
      ended.abort();
      clearInterval(timer);
      unwatch();
    };
  }, [key]);
  // The frame already shows that the connection is down.
  const isDown = useCell(connection) === "Reconnecting";
  return isDown && live.value && live.problem?.body.Retryable ? { value: live.value } : live;
}
