import { join, relative } from "node:path";
import { shellWord } from "../../core/base/messages.ts";
import { contains } from "../../core/platform/files.ts";
import { PACKAGE_ROOT } from "../../core/platform/package.ts";
import { abortable, deferred } from "../../core/platform/promises.ts";
import type { Leader } from "../../orchestrator/leader.ts";
import { DunlinClient } from "../client/client.ts";
import { openDevice, runAgentDaemon } from "../daemons/open-device.ts";
import { dashboardLine, joinInstructions, openOrchestrator } from "../daemons/open-orchestrator.ts";
import { readJobFile } from "../input/job-file.ts";
import type { AgentFlags } from "../settings/agent-options.ts";
import type { OrchestratorFlags } from "../settings/orchestrator-options.ts";
import { print } from "../terminal/print.ts";
import { followJob } from "./follow-job.ts";

const EXAMPLE = join(PACKAGE_ROOT, "wasm-examples", "summarise");

export function up(flags: OrchestratorFlags & AgentFlags & { example?: boolean }): Promise<void> {
  return runAgentDaemon(flags, async (daemon) => {
    const ready = deferred();
    // `up` has no --store, so its orchestrator is always the leader.
    const server = (await openOrchestrator(flags, daemon, ready.promise)) as Leader;
    const allowPath = [...flags.allowPath, ...(flags.example ? [EXAMPLE] : [])];
    const device = await openDevice({ ...flags, allowPath }, daemon, {
      addresses: { httpsUrls: [server.loopback.httpsUrl], brokerUrl: server.loopback.brokerUrl },
      recentLog: daemon.recentLog,
      caFingerprint: server.caFingerprint,
      joinToken: async () =>
        (await server.joinTokens.create({ by: "the orchestrator", url: server.loopback.httpsUrl }))
          .text,
    });
    daemon.cleanup.add(device);
    await server.nodeRegistry.readmitMoved(device.name);
    // The API must open even if the node is rejected or forgotten, or its broker is down.
    await abortable(Promise.race([device.connected, device.connectFailed]), daemon.signal);
    ready.resolve();

    print(
      `Dunlin is up, with the node ${device.name}. Its API is at ${server.apiUrl}`,
      dashboardLine(server),
    );
    if (flags.advertise !== undefined) print(...(await joinInstructions(server)));
    // Only on Linux can the API tell its user from a container on the host's network.
    const mayNeedToken =
      flags.apiAuth === "all" || (flags.allowNetwork === "all" && process.platform !== "linux");
    const isOpen = server.apiUrl.startsWith("http://127.") && !mayNeedToken;
    if (flags.example && isOpen) await abortable(runExample(server.apiUrl), daemon.signal);
  });
}

async function runExample(apiUrl: string): Promise<void> {
  const shown = contains(process.cwd(), EXAMPLE) ? relative(process.cwd(), EXAMPLE) : EXAMPLE;
  const path = (name: string): string => shellWord(join(shown, name));
  print("", `Running ${path("job.yaml")}, which summarises a CSV of sensor readings:`, "");
  const client = new DunlinClient(apiUrl);
  for (const { text, uploads } of await readJobFile(join(EXAMPLE, "job.yaml")))
    await followJob(client, await client.submit(text, uploads));
  print(
    "",
    "Try this next, in another terminal in this directory:",
    "",
    `  curl -F module=@${path("../scripts/summary.js")} -F input=@${path("readings.csv")} ${apiUrl}/api/v1/run`,
    "",
    "Dunlin stays up until you press Ctrl-C.",
  );
}
