import { plural } from "../base/messages.ts";
import { memberName, rolesOf } from "../model/gang.ts";
import type { GangSpec } from "../model/job-spec.ts";
import type { ExecutionView, JobView } from "./replies/index.ts";

export interface MemberRow {
  name: string;
  /** Absent while it has never had a node. */
  latest?: ExecutionView;
  /** How many of its executions ran. */
  runs: number;
}

export function describeGang(gang: GangSpec, memberCount: number): string {
  const { MinAvailable, Elastic, Within, Framework, Success } = gang;
  const parts = [
    `${MinAvailable < memberCount ? `${MinAvailable} to ` : ""}${plural(memberCount, "member")}`,
    Elastic && "elastic",
    Within && `within one ${Within}`,
    Framework && `for ${Framework}`,
    Success !== "All" && `succeeds with ${Success === "Any" ? "any one" : Success}`,
  ];
  return parts.filter(Boolean).join(", ");
}

/** Every place in a gang, from its executions with the oldest first. For the command and the dashboard. */
export function membersOf(job: JobView, executions: readonly ExecutionView[]): MemberRow[] {
  return rolesOf(job).map((role, partition) => {
    const own = executions.filter(({ PartitionIndex }) => PartitionIndex === partition);
    const runs = own.filter(({ Run }) => Run > 0).length;
    return { name: memberName(role), latest: own.at(-1), runs };
  });
}
