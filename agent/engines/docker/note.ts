import type { EngineRun } from "../engine.ts";
import type { Grants } from "./container-spec.ts";
import type { Labels, Listed } from "./containers.ts";

const EXECUTION_LABEL = "dunlin.execution";
const NOTE_LABEL = "dunlin.note";

/** What a task's container carries in a label, so that another process can take it over. */
export interface Note extends Grants {
  relayId?: string;
  run: number;
  job?: EngineRun["job"];
  bootId: string | undefined;
  /** When it started, by the one clock that outlasts the agent and never jumps. */
  uptimeMs: number;
  resultDirectories: string[];
  /** It is then never taken over: its input ended with the agent, and may have been cut short. */
  hasStdin?: boolean;
}

/** A helper has no note. */
export function labelsFor(executionId: string, note?: Note): Labels {
  return { [EXECUTION_LABEL]: executionId, ...(note && { [NOTE_LABEL]: JSON.stringify(note) }) };
}

export function executionOf({ Labels }: Listed): string {
  return Labels[EXECUTION_LABEL] ?? "";
}

export function noteOf({ Labels }: Listed): Note | undefined {
  const text = Labels[NOTE_LABEL];
  return text === undefined ? undefined : (JSON.parse(text) as Note);
}
