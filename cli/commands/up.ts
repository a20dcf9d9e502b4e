import { join, relative } from "node:path";
import { PACKAGE_ROOT } from "../../core/platform/package.ts";
import { abortable, deferred } from "../../core/platform/promises.ts";
import { ApiClient } from "../api-client.ts";
import type { AgentFlags, OrchestratorFlags } from "../options.ts";
import { print } from "../terminal/print.ts";
import { openDevice } from "./agent.ts";
import { runDaemon } from "./daemon.ts";
import { invitation, openOrchestrator } from "./orchestrator.ts";
import { followJob, submitJobFile } from "./run.ts";

const EXAMPLE = join(PACKAGE_ROOT, "wasm-examples", "summarise");

export function up(flags: OrchestratorFlags & AgentFlags & { example?: boolean }): Promise<void> {
  return runDaemon(flags, async (daemon) => {
    const ready = deferred();
    const server = await openOrchestrator(flags, daemon, ready.promise);
    const device = await openDevice(flags, daemon, {
      endpoints: server.loopback,
      caFingerprint: server.caFingerprint,
      joinToken: () => server.enrolment.createToken(server.loopback.httpsUrl),
    });
    await abortable(device.connected, daemon.signal);
    ready.resolve();

    print(`Dunlin is up, with the node ${device.name}. Its API is at ${server.apiUrl}`);
    if (flags.advertise !== undefined) print(...(await invitation(server)));
    if (flags.example) await abortable(runExample(server.apiUrl), daemon.signal);
  });
}

async function runExample(apiUrl: string): Promise<void> {
  const path = (name: string): string => shellWord(relative(process.cwd(), join(EXAMPLE, name)));
  print("", `Running ${path("job.yaml")}, which summarises a CSV of sensor readings:`, "");
  const client = new ApiClient(apiUrl);
  await followJob(client, await submitJobFile(client, join(EXAMPLE, "job.yaml")));
  print(
    "",
    "Try this next, in another terminal in this directory:",
    "",
    `  curl -F module=@${path("summarise.wasm")} -F input=@${path("readings.csv")} ${apiUrl}/api/v1/run`,
    "",
    "Dunlin stays up until you press Ctrl-C.",
  );
}

function shellWord(word: string): string {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
