import type { ExecutionView } from "./replies/executions.ts";

/** How a task ended in these executions, such as `2 × Completed, Failed (exit 3)`. */
export function describeTaskEnds(name: string, executions: ExecutionView[]): string | undefined {
  const counts = new Map<string, number>();
  for (const { Name, State, ExitCode } of executions.flatMap(({ Tasks = [] }) => Tasks)) {
    const end = ExitCode ? `${State} (exit ${ExitCode})` : State;
    if (Name === name) counts.set(end, (counts.get(end) ?? 0) + 1);
  }
  const parts = [...counts].map(([end, count]) => (count > 1 ? `${count} × ${end}` : end));
  return parts.join(", ") || undefined;
}
