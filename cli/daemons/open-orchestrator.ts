import { invalid } from "../../core/base/errors.ts";
import { limitHeapGrowth } from "../../core/platform/runtime.ts";
import { readS3Account } from "../../core/remote/s3/account.ts";
import { type OrchestratorServer, serveOrchestrator } from "../../orchestrator/server.ts";
import type { ServerOptions } from "../../orchestrator/server-options.ts";
import { readUserText } from "../input/user-files.ts";
import { orchestratorDirectoryOf } from "../settings/data-directory.ts";
import type { OrchestratorFlags } from "../settings/orchestrator-options.ts";
import { print } from "../terminal/print.ts";
import type { Daemon } from "./daemon.ts";

const JOIN_TOKEN_TTL_MS = 3_600_000;
const INSTALLER_HINT =
  "For a device without Dunlin, `dunlin join-token --installer` gives a line that installs it.";

export async function openOrchestrator(
  flags: OrchestratorFlags,
  daemon: Daemon,
  ready?: Promise<void>,
): Promise<OrchestratorServer> {
  await limitHeapGrowth();
  const directory = orchestratorDirectoryOf(flags);
  const s3 = await readS3Account(process.env, flags.s3Endpoint);
  const server = await serveOrchestrator({
    ...flags,
    ...daemon,
    directory,
    s3,
    ready,
    apiTls: await readApiTls(flags),
    certificateLifetimeMs: flags.certificateLifetime,
    retention: { ageMs: flags.retain, count: flags.retainJobs, bytes: flags.retainSize },
    webhooks: { allowed: flags.allowWebhook, fleet: flags.notify },
    offlineAfterMs: flags.offlineAfter,
    openSqlSandbox: async (platform, path) =>
      (await import("./sql-sandbox.ts")).openSqlSandbox(platform, path),
    onFailure: daemon.fail,
  });
  if (server.firstTokenPath)
    print(
      `The API needs a token. An admin token is in ${server.firstTokenPath}; move it somewhere safe.`,
    );
  return daemon.cleanup.add(server);
}

export function dashboardLine({ apiUrl }: OrchestratorServer): string {
  return `The dashboard is at ${apiUrl}/`;
}

export async function joinInstructions({ joinTokens }: OrchestratorServer): Promise<string[]> {
  // A token is printed only to a terminal, because other output may be kept in a log.
  const creating = process.stdout.isTTY
    ? joinTokens?.create({ by: "the orchestrator", ttlMs: JOIN_TOKEN_TTL_MS })
    : undefined;
  const text = (await creating?.catch(() => undefined))?.text;
  const intro = text
    ? "To add a device, run this on it within an hour (`dunlin join-token` gives further tokens):"
    : "To add a device, get a token here with `dunlin join-token`, and run this on it:";
  return ["", intro, `  dunlin agent --join ${text ?? "TOKEN"}`, INSTALLER_HINT];
}

async function readApiTls({
  apiCert,
  apiKey,
}: OrchestratorFlags): Promise<ServerOptions["apiTls"]> {
  if (apiCert === undefined && apiKey === undefined) return undefined;
  if (apiCert === undefined || apiKey === undefined)
    throw invalid("--api-cert and --api-key go together", "Give both.");
  return { cert: await readUserText(apiCert), key: await readUserText(apiKey) };
}
