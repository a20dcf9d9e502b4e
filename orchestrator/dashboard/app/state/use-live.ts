import { useEffect, useRef, useState } from "preact/hooks";
import type { FleetEvent } from "../../../../core/api/fleet-event.ts";
import { useCell } from "./cell.ts";
import { link, news } from "./events.ts";
import { type Refusal, refusalOf } from "./refusal.ts";

/** Vitals and warnings change without an event. */
const REFRESH_MS = 20_000;
const REST_MS_MIN = 300;
/** However busy the fleet, a page spends no more than a fifth of its time loading. */
const REST_PER_LOAD = 4;

export interface Live<T> {
  /** The last that came. It stays until a new key's has come, and while the orchestrator is out of reach. */
  value?: T;
  problem?: Refusal;
}

/** Loads something, and again whenever `key` changes or an event bears on it. */
export function useLive<T>(
  key: string,
  load: (signal: AbortSignal) => Promise<T>,
  bearsOn: (event: FleetEvent, value: T | undefined) => boolean,
): Live<T> {
  const [live, setLive] = useState<Live<T>>({});
  const latest = useRef({ load, bearsOn, live });
  latest.current = { load, bearsOn, live };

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
            const problem = refusalOf(error);
            // After a final refusal, such as that the thing is gone, the old value is no longer true.
            return { value: problem.body.Retryable ? loaded : undefined, problem };
          },
        );
        loaded = next.value;
        if (!ended.signal.aborted) setLive(next);
        const restMs = Math.min(REFRESH_MS, REST_PER_LOAD * (performance.now() - startMs));
        await new Promise((resolve) => setTimeout(resolve, Math.max(REST_MS_MIN, restMs)));
      }
      isBusy = false;
    };
    void refresh();
    const timer = setInterval(() => document.hidden || refresh(), REFRESH_MS);
    const unwatch = news.watch((event) => {
      if (event === "anything" || latest.current.bearsOn(event, latest.current.live.value))
        void refresh();
    });
    return () => {
      ended.abort();
      clearInterval(timer);
      unwatch();
    };
  }, [key]);
  // The frame already says that the link is down.
  const isDown = useCell(link) === "Reconnecting";
  return isDown && live.value && live.problem?.body.Retryable ? { value: live.value } : live;
}
