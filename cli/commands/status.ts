import { shortId } from "../../core/model/job.ts";
import { VERSION } from "../../core/platform/package.ts";
import type { ClientFlags } from "../settings/options.ts";
import { EXIT_CODES } from "../terminal/exit-codes.ts";
import { printData, printList, printOutput } from "../terminal/output.ts";
import { formatTime } from "../terminal/print.ts";
import { fieldTable } from "../terminal/table.ts";
import { clientFor } from "./connect.ts";

const cell = (value: number | undefined): string => String(value ?? "-");

export async function showFleet(
  flags: ClientFlags & { labels: string[]; search?: string },
): Promise<void> {
  const { Items } = await clientFor(flags).fleet({ labels: flags.labels, search: flags.search });
  printList(flags, Items, {
    none: "No nodes.",
    header: ["NAME", "STATE", "RUNNING", "LOAD", "CELSIUS", "CONCERN"],
    rowOf: ({ NodeID, State, Executions, Load, TemperatureC, Concern = "" }) => [
      NodeID,
      State,
      ...[Executions, Load, TemperatureC].map(cell),
      Concern,
    ],
  });
}

export async function showVitals(name: string, flags: ClientFlags): Promise<void> {
  printList(flags, await clientFor(flags).vitals(name), {
    none: "No readings yet.",
    header: ["TIME", "LOAD", "CELSIUS"],
    rowOf: ({ Time, Load, TemperatureC }) => [formatTime(Time), cell(Load), cell(TemperatureC)],
  });
}

export async function listNodeExecutions(name: string, flags: ClientFlags): Promise<void> {
  printList(flags, await clientFor(flags).nodeExecutions(name), {
    none: "It has run nothing lately.",
    header: ["ID", "JOB", "STATE", "SINCE", "MESSAGE"],
    rowOf: ({ ID, JobID, JobName, ComputeState, ModifyTime }) => [
      shortId(ID),
      JobName === JobID ? shortId(JobID) : JobName,
      ComputeState.Name,
      formatTime(ModifyTime / 1e6),
      ComputeState.Message,
    ],
  });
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
