import { hostname } from "node:os";
import { ownAddresses } from "../../agent/fingerprint/addresses.ts";
import { runDaemon } from "../daemons/daemon.ts";
import { dashboardLine, joinInstructions, openOrchestrator } from "../daemons/open-orchestrator.ts";
import type { OrchestratorFlags } from "../settings/orchestrator-options.ts";
import { print } from "../terminal/print.ts";

export function orchestrator(flags: OrchestratorFlags): Promise<void> {
  return runDaemon(flags, async (daemon) => {
    const server = await openOrchestrator(
      { ...flags, advertise: flags.advertise ?? ownAddresses()[0] ?? hostname() },
      daemon,
    );
    print(
      `The orchestrator is up${server.nodeRegistry ? "" : ", as a standby"}. Its API is at ${server.apiUrl}`,
      dashboardLine(server),
      ...(await joinInstructions(server)),
    );
  });
}
