import { VERSION } from "../../core/platform/package.ts";
import type { ClientFlags } from "../settings/options.ts";
import { EXIT_CODES } from "../terminal/exit-codes.ts";
import { printData, printList, printOutput } from "../terminal/output.ts";
import { fieldTable } from "../terminal/table.ts";
import { clientFor } from "./connect.ts";

export async function showFleet(
  flags: ClientFlags & { labels: string[]; search?: string },
): Promise<void> {
  const { Items } = await clientFor(flags).fleet({ labels: flags.labels, search: flags.search });
  printList(flags, Items, "No nodes.", (node) => ({
    NAME: node.NodeID,
    STATE: node.State,
    RUNNING: node.Executions ?? "-",
    LOAD: node.Load ?? "-",
    CELSIUS: node.TemperatureC ?? "-",
    CONCERN: node.Concern ?? "",
  }));
}

export async function showCaller(flags: ClientFlags): Promise<void> {
  const caller = await clientFor(flags).caller();
  printOutput(
    flags,
    caller,
    ...fieldTable([
      ["Name", caller.Name],
      ["Role", caller.Role],
      ["Namespaces", caller.Namespaces.join(", ") || "all"],
    ]),
  );
}

export async function showVersions(flags: ClientFlags): Promise<void> {
  const versions = {
    Client: `v${VERSION}`,
    Orchestrator: (await clientFor(flags).version()).GitVersion,
  };
  printOutput(flags, versions, ...fieldTable(Object.entries(versions)));
}

export async function showReadiness(flags: ClientFlags): Promise<void> {
  const reply = await clientFor(flags).readiness();
  printOutput(
    flags,
    reply,
    ...fieldTable(
      Object.entries(reply.Checks).map(([name, isGood]) => [name, isGood ? "ok" : "problem"]),
    ),
  );
  if (reply.Status !== "OK") process.exitCode = EXIT_CODES.ServiceUnavailable;
}

export async function showOpenApi(flags: ClientFlags): Promise<void> {
  printData(flags, await clientFor(flags).openApi());
}
