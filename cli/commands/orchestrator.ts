import { hostname, networkInterfaces } from "node:os";
import { join } from "node:path";
import { readS3Account } from "../../core/remote/s3/account.ts";
import { type OrchestratorServer, serveOrchestrator } from "../../orchestrator/server.ts";
import type { OrchestratorFlags } from "../options.ts";
import { print } from "../terminal/print.ts";
import { type Daemon, runDaemon } from "./daemon.ts";

export function orchestrator(flags: OrchestratorFlags): Promise<void> {
  return runDaemon(flags, async (daemon) => {
    const server = await openOrchestrator(
      { ...flags, advertise: flags.advertise ?? ownAddress() },
      daemon,
    );
    print(`The orchestrator is up. Its API is at ${server.apiUrl}`, ...(await invitation(server)));
  });
}

export async function openOrchestrator(
  flags: OrchestratorFlags,
  daemon: Daemon,
  ready?: Promise<void>,
): Promise<OrchestratorServer> {
  const directory = join(flags.dataDir, "orchestrator");
  const s3 = await readS3Account(process.env, flags.s3Endpoint);
  return daemon.cleanup.add(await serveOrchestrator({ ...flags, ...daemon, directory, s3, ready }));
}

export async function invitation({ enrolment }: OrchestratorServer): Promise<string[]> {
  return [
    "",
    "To add a device, run this on it (`dunlin join-token` gives a token for each further one):",
    `  dunlin agent --join ${await enrolment.createToken()}`,
  ];
}

function ownAddress(): string {
  const addresses = Object.values(networkInterfaces()).flat();
  return addresses.find((each) => each?.family === "IPv4" && !each.internal)?.address ?? hostname();
}
