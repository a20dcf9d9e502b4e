import type { Vitals } from "../../core/model/node.ts";
import type { Clock } from "../../core/platform/clock.ts";
import type { BidStrategy } from "./strategies.ts";

/** A burst of bids shares one reading. */
const VITALS_FRESH_MS = 5000;

export interface PolicySettings {
  ignoreHealth?: boolean;
  rejectStateless?: boolean;
}

/** The owner's say on each new execution. Unlike the strategies, it is never asked twice about one. */
export function policiesFor(
  settings: PolicySettings,
  clock: Clock,
  readVitals: () => Promise<Vitals>,
): BidStrategy[] {
  return [
    settings.rejectStateless && needsInputs,
    !settings.ignoreHealth && isHealthy(clock, readVitals),
  ].filter((policy) => policy !== false && policy !== undefined);
}

const needsInputs: BidStrategy = ({ task }) =>
  task.InputSources.length > 0
    ? undefined
    : { reason: "takes no job without inputs", temporary: false };

function isHealthy(clock: Clock, readVitals: () => Promise<Vitals>): BidStrategy {
  let latest: { atMs: number; vitals: Promise<Vitals> } | undefined;
  return async () => {
    const nowMs = clock.monotonicMs();
    if (!latest || nowMs - latest.atMs > VITALS_FRESH_MS)
      latest = { atMs: nowMs, vitals: readVitals() };
    const { concerns } = await latest.vitals;
    return concerns && { reason: concerns.join(" and "), temporary: true };
  };
}
