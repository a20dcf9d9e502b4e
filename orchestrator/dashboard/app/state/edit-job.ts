import type { JobView } from "../../../../core/api/replies/index.ts";
import { basedOn, newDraft, openDraft } from "./draft.ts";
import { yaml } from "./libraries.ts";

/** Puts this version of a job in the editor. */
export function editJob(job: JobView): void {
  openDraft(basedOn(newDraft(yamlOf(job)), job, job));
}

/** The job without what the orchestrator adds, and without fields that are empty lists or maps. */
export function yamlOf(job: JobView): string {
  const { ID, State, Version, Revision, CreateTime, ModifyTime, ...shown } = job;
  const { Rollout, Warnings, Position, Name, ...spec } = shown;
  // Even an empty Gang makes the job a gang.
  const unlessEmpty = (key: unknown, value: unknown): unknown =>
    key !== "Gang" && typeof value === "object" && Object.keys(value ?? {}).length === 0
      ? undefined
      : value;
  return yaml().stringify({ Name, ...spec }, unlessEmpty, { lineWidth: 0 });
}
