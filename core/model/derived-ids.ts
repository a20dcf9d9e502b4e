import { createHash } from "node:crypto";
import type { ExecutionRef } from "./execution.ts";

/** The IDs of executions that a node starts by itself. Both sides derive them, so a node can't name another's. */

export function successorOf(previous: ExecutionRef): ExecutionRef {
  return derive(previous, "");
}

/** The run for one scheduled time of a cron trigger. */
export function firingOf(parent: ExecutionRef, scheduledMs: number): ExecutionRef {
  return derive(parent, `@${scheduledMs}`);
}

function derive({ jobId, jobVersion, executionId }: ExecutionRef, suffix: string): ExecutionRef {
  const hex = createHash("sha256")
    .update(executionId + suffix)
    .digest("hex");
  const uuid = hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
  return { jobId, jobVersion, executionId: `e-${uuid}` };
}
