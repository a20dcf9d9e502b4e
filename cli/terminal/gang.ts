import { executionMessage } from "../../core/api/execution-message.ts";
import { membersOf } from "../../core/api/gang-members.ts";
import type { ExecutionView, JobView } from "../../core/api/replies/index.ts";
import { shortId } from "../../core/model/job.ts";
import { formatLabels, type Line } from "./print.ts";
import { section } from "./table.ts";

/** The tables of a gang's roles and of each member's latest state. */
export function gangSections(job: JobView, executions: ExecutionView[]): Line[] {
  const roles = job.Tasks.map(({ Name, Count = 1, Engine, RestartPolicy = "Never", Resources }) => [
    Name,
    String(Count),
    Engine.Type,
    RestartPolicy,
    formatLabels(Resources),
  ]);
  const members = membersOf(job, executions).map(({ name, latest, runs }) => {
    const exitCode = latest?.RunOutput?.ExitCode ?? -1;
    return [
      name,
      latest?.NodeID,
      latest?.ComputeState.Name ?? "Unplaced",
      exitCode >= 0 ? String(exitCode) : undefined,
      String(runs),
      latest && shortId(latest.ID),
      latest && executionMessage(latest),
    ];
  });
  return [
    ...section("Roles", ["ROLE", "COUNT", "ENGINE", "RESTART POLICY", "EACH RESERVES"], roles),
    ...section(
      "Members",
      ["MEMBER", "NODE", "STATE", "EXIT", "RUNS", "EXECUTION", "MESSAGE"],
      members,
    ),
  ];
}
