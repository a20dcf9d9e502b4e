import { hasEnded, type Job } from "../../core/model/job.ts";
import type { RolloutView } from "./replies/index.ts";

/** To a client, a rollout is under way for as long as the version may still be reverted. */
export function rolloutView({ rollout, monitoring, state }: Job): RolloutView | undefined {
  if (hasEnded(state)) return undefined;
  if (rollout)
    return {
      Phase: rollout.isPastCanary ? "Waves" : "Canary",
      StableVersion: rollout.stableVersion,
      PausedBecause: rollout.pausedBecause,
      WaitsBecause: rollout.waitsBecause,
    };
  return (
    monitoring && {
      Phase: "Monitoring",
      StableVersion: monitoring.stableVersion,
      MonitoredUntil: new Date(monitoring.untilMs).toISOString(),
    }
  );
}
