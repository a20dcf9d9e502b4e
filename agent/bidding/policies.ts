import { forwardsMessages } from "../../core/model/job-spec.ts";
import { reachOf } from "../../core/model/net/network.ts";
import type { Vitals } from "../../core/model/node.ts";
import type { LocalPublisherParams } from "../../core/model/task/storage.ts";
import type { Task } from "../../core/model/task/task.ts";
import { siteOutputOf } from "../../core/model/trigger.ts";
import type { Clock } from "../../core/platform/clock.ts";
import type { Meter } from "../link/meter.ts";
import type { BidStrategy } from "./strategies.ts";

/** A burst of bids shares one reading. */
const VITALS_FRESH_MS = 5000;

export interface PolicySettings {
  ignoreHealth?: boolean;
  rejectStateless?: boolean;
  locality?: "anywhere" | "local";
  /** Which bids wait for someone's approval. */
  holdBids?: "none" | "networked" | "all";
}

/** The operator's policies. Unlike the strategies, they are not asked again once they accept. */
export function policiesFor(
  { rejectStateless, locality, ignoreHealth, holdBids = "none" }: PolicySettings,
  clock: Clock,
  readVitals: () => Promise<Vitals>,
): BidStrategy[] {
  return [
    rejectStateless && needsInputs,
    locality === "local" && hasInputsAlready,
    !ignoreHealth && isHealthy(clock, readVitals),
    holdBids !== "none" && needsApproval(holdBids),
  ].filter((policy) => policy !== false && policy !== undefined);
}

const needsInputs: BidStrategy = ({ tasks }) =>
  tasks.some(({ InputSources, Stdin }) => InputSources.length > 0 || Stdin)
    ? undefined
    : { reason: "takes no job without inputs", temporary: false };

const hasInputsAlready: BidStrategy = async ({ estimate }) => {
  const { isLocal, fetchBytes } = await estimate();
  const reason = "takes only jobs whose inputs it already has";
  if (isLocal) return undefined;
  return fetchBytes === undefined
    ? { reason: `${reason}, and can't check that just now`, temporary: true }
    : { reason, temporary: false };
};

function hasNetwork({ Network }: Task): boolean {
  return reachOf(Network) !== "none";
}

function needsApproval(which: "networked" | "all"): BidStrategy {
  const hold = { waitsBecause: `its owner wants to approve ${which} jobs` };
  return ({ tasks }) => (which === "all" || tasks.some(hasNetwork) ? hold : undefined);
}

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

export function withinBudget(meter: Meter): BidStrategy {
  return async ({ assignment, task, tasks, estimate }) => {
    const reason = meter.whyExhausted;
    if (reason === undefined) return undefined;
    const { Type, Params } = task.Publisher;
    const staysHere =
      Type === "noop" ||
      siteOutputOf(task.Publisher) !== undefined ||
      // A trigger's output waits in its queue until there is budget again.
      forwardsMessages(assignment.spec) ||
      (Type === "local" &&
        (task.ResultPaths.length === 0 || (Params as LocalPublisherParams).Keep));
    const needsNoTransfer =
      staysHere && !tasks.some(hasNetwork) && (await estimate()).fetchBytes === 0;
    return needsNoTransfer
      ? undefined
      : { reason: `${reason}, and the job needs transfers`, temporary: true };
  };
}
