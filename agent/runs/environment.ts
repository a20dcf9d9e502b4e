import type { NodeInfo } from "../../core/model/node.ts";
import { type Assignment, taskOf } from "../../core/protocol/messages.ts";

export interface NodeFacts {
  name: string;
  readonly info: Pick<NodeInfo, "labels" | "capacity">;
}

/** The task's own variables, and the facts about its job and its node under both prefixes. */
export function environmentOf(assignment: Assignment, node: NodeFacts): Record<string, string> {
  const { execution, spec, partition } = assignment;
  const labels = Object.entries(node.info.labels).map(([key, value]) => [
    `NODE_LABEL_${key.toUpperCase().replace(/\W/g, "_")}`,
    value,
  ]);
  const facts = [
    ["JOB_ID", execution.jobId],
    ["JOB_TYPE", spec.Type],
    ["EXECUTION_ID", execution.executionId],
    ["PARTITION_INDEX", String(partition)],
    ["PARTITION_COUNT", String(spec.Count)],
    ["NODE_ID", node.name],
    ...labels,
  ];
  const named = ["DUNLIN", "BACALHAU"].flatMap((prefix) =>
    facts.map(([key, value]) => [`${prefix}_${key}`, value]),
  );
  const trigger = assignment.firing && {
    TRIGGER_TIME: new Date(assignment.firing.slotMs).toISOString(),
  };
  return { ...taskOf(assignment).Env, ...trigger, ...Object.fromEntries(named) };
}
