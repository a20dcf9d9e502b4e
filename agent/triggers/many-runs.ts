import type { EngineRun } from "../engines/engine.ts";

const NOTICES_MAX = 16;

/** A trigger's execution, with a bound on what years of runs add to its history. */
export function forManyRuns(armed: EngineRun): EngineRun {
  const noticed = new Set<string>();
  let hasAnnounced = false;
  return {
    ...armed,
    notify(message) {
      if (noticed.has(message) || noticed.size === NOTICES_MAX) return;
      noticed.add(message);
      armed.notify(message);
    },
    announce(endpoints) {
      if (!hasAnnounced) armed.announce(endpoints);
      hasAnnounced = true;
    },
  };
}
