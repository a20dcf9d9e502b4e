import { join } from "node:path";

/** The agent and the orchestrator have separate folders, so that `up` can run both. */

export function agentDirectoryOf({ dataDir }: { dataDir: string }): string {
  return join(dataDir, "agent");
}

export function orchestratorDirectoryOf({ dataDir }: { dataDir: string }): string {
  return join(dataDir, "orchestrator");
}
