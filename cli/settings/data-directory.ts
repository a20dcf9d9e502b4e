import { join } from "node:path";

/** Each side has a folder of its own, so that `up` can run both. */

export function agentDirectoryOf({ dataDir }: { dataDir: string }): string {
  return join(dataDir, "agent");
}

export function orchestratorDirectoryOf({ dataDir }: { dataDir: string }): string {
  return join(dataDir, "orchestrator");
}
