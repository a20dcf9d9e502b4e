import { formatDuration } from "../../../core/base/duration.ts";
import type { Job, Monitoring, Rollout } from "../../../core/model/job.ts";
import { monitorForMs } from "../../../core/model/rollout.ts";
import type { Draft } from "../plan/draft.ts";
import { progressOf } from "./progress.ts";
import { dropUnwanted } from "./replacement.ts";

/** Each extension is a write, so a short `MonitorFor` must not make them frequent. */
const OFFLINE_EXTENSION_MS_MIN = 60_000;

/** A rollout that is only monitored can be paused or reverted like one at its last wave. */
export function rolloutOf({ rollout, monitoring }: Job): Rollout | undefined {
  if (rollout || !monitoring) return rollout;
  const { stableVersion, overlooked, isRevert } = monitoring;
  return { stableVersion, overlooked, isRevert, isPastCanary: true, wave: [] };
}

/** Ends the last wave. The stable version is kept until the monitoring ends too. */
export function startMonitoring(draft: Draft, job: Job, rollout: Rollout): void {
  const message = `Version ${job.version} is past its last wave, and is monitored for ${formatDuration(monitorForMs(job.spec))}`;
  const monitoring = monitoringFromNow(draft, job, rollout);
  dropUnwanted(draft, draft.amendJob(job, { rollout: undefined, monitoring }, message));
}

/** Ends the monitoring once its time is up. Returns when it is next due. */
export function advanceMonitoring(draft: Draft, job: Job, monitoring: Monitoring): number[] {
  if (monitoring.untilSteadyMs > draft.now.steadyMs) return [monitoring.untilSteadyMs];
  const states = new Set(progressOf(draft, job).map(({ state }) => state));
  // While every node that runs the version is offline, the lack of failures proves nothing.
  if (states.has("Offline") && !states.has("Healthy") && !states.has("Idle")) {
    const extended = monitoringFromNow(draft, job, monitoring, OFFLINE_EXTENSION_MS_MIN);
    draft.amendJob(job, { monitoring: extended });
    return [extended.untilSteadyMs];
  }
  const message = `Version ${job.version} is rolled out`;
  dropUnwanted(draft, draft.amendJob(job, { monitoring: undefined }, message));
  return [];
}

function monitoringFromNow(
  { now }: Draft,
  { spec }: Job,
  { stableVersion, overlooked, isRevert }: Rollout | Monitoring,
  leastMs = 0,
): Monitoring {
  const forMs = Math.max(monitorForMs(spec), leastMs);
  const until = { untilSteadyMs: now.steadyMs + forMs, untilMs: now.wallMs + forMs };
  return { stableVersion, overlooked, isRevert, ...until };
}
