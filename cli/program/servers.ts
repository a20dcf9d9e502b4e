import { type Command, Option } from "commander";
import { agentOptions } from "../settings/agent-options.ts";
import { command, daemonOptions } from "../settings/options.ts";
import { orchestratorOptions, standbyOptions } from "../settings/orchestrator-options.ts";

export function addServers(program: Command): void {
  command(program, "up", "Run an orchestrator, its broker and one agent", [
    ...daemonOptions(),
    ...orchestratorOptions("open the fleet's ports, and tell devices to dial this address"),
    ...agentOptions(),
    new Option("--example", "run the example job once it is up"),
  ]).action(async (flags) => (await import("../commands/up.ts")).up(flags));

  command(program, "orchestrator", "Run an orchestrator and its broker, open to devices", [
    ...daemonOptions(),
    ...orchestratorOptions("the address that devices dial (default: this machine's first)"),
    ...standbyOptions(),
  ]).action(async (flags) => (await import("../commands/orchestrator.ts")).orchestrator(flags));
}
