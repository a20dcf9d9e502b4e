import type { EngineRun } from "../engine.ts";
import type { Grants } from "./container-spec.ts";
import type { ContainerSummary, Labels } from "./containers.ts";

const EXECUTION_LABEL = "dunlin.execution";
const RECORD_LABEL = "dunlin.note";

/** The record in a task container's label, from which a later agent process takes it over. */
export interface RunRecord extends Grants {
  relayId?: string;
  run: number;
  job?: EngineRun["job"];
  bootId: string | undefined;
  /** The system's uptime at the start. That clock outlives the agent and never jumps. */
  uptimeMs: number;
  resultDirectories: string[];
  /** Such a container is never taken over, because the agent's exit may have cut its input. */
  hasStdin?: boolean;
}

/** A helper container has no record. */
export function labelsFor(executionId: string, record?: RunRecord): Labels {
  return {
    [EXECUTION_LABEL]: executionId,
    ...(record && { [RECORD_LABEL]: JSON.stringify(record) }),
  };
}

export function executionOf({ Labels }: ContainerSummary): string {
  return Labels[EXECUTION_LABEL] ?? "";
}

export function recordOf({ Labels }: ContainerSummary): RunRecord | undefined {
  const text = Labels[RECORD_LABEL];
  return text === undefined ? undefined : (JSON.parse(text) as RunRecord);
}
