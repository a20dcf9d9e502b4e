import { plural } from "../base/messages.ts";
import { memberName, rolesOf } from "../model/gang.ts";
import type { GangSpec } from "../model/job-spec.ts";
import type { ExecutionView, JobView } from "./replies/index.ts";

export interface MemberRow {
  name: string;
  /** The member's latest execution. Absent if the member was never placed. */
  latest?: ExecutionView;
  /** The number of the member's executions that started. */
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

/** One row for each member of a gang. `executions` must be ordered oldest first. */
export function membersOf(job: JobView, executions: readonly ExecutionView[]): MemberRow[] {
  return rolesOf(job).map((role, partition) => {
    const own = executions.filter(({ PartitionIndex }) => PartitionIndex === partition);
    const runs = own.filter(({ Run }) => Run > 0).length;
    return { name: memberName(role), latest: own.at(-1), runs };
  });
}
