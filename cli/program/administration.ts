import { type Command, Option } from "commander";
import { agentOptions } from "../settings/agent-options.ts";
import { checked, expandHome, parseHost, wholeNumberUpTo } from "../settings/flag-values.ts";
import {
  apiCommand,
  command,
  configOption,
  daemonOptions,
  dataDirOption,
} from "../settings/options.ts";
import { orchestratorOptions, standbyOptions } from "../settings/orchestrator-options.ts";

const backupActions = () => import("../commands/backup.ts");

/** The commands for backups and for an external broker. */
export function addAdministration(program: Command): void {
  apiCommand(
    program,
    "backup <file>",
    "Save a running orchestrator's jobs, nodes, blobs and keys",
  ).action(async (file, flags) => (await backupActions()).backUp(file, flags));
  apiCommand(program, "restore <file>", "Put a running orchestrator back to a backup", [
    // This is not a `Setting`, because the daemon's DUNLIN_DATA_DIR must not select an offline restore.
    new Option(
      "--data-dir <directory>",
      "instead, restore into this directory, which nothing is using",
    ).argParser(expandHome),
  ]).action(async (file, flags) => (await backupActions()).restore(file, flags));

  command(
    program,
    "broker-config <directory>",
    "Write the files with which Mosquitto serves this fleet",
    [
      dataDirOption(),
      new Option("--port <port>", "where it listens")
        .argParser(wholeNumberUpTo(65_535))
        .default(8883),
      new Option("--bind <host>", "the only address that it listens on").argParser(
        checked(parseHost),
      ),
      new Option(
        "--install-dir <directory>",
        "where the files will be on the broker's machine, if elsewhere",
      ),
      configOption(),
    ],
  ).action(async (directory, flags) =>
    (await import("../commands/broker-config.ts")).writeBrokerConfig(directory, flags),
  );
}

export function addServers(program: Command): void {
  command(program, "up", "Run an orchestrator, its broker and one agent", [
    ...daemonOptions(),
    ...orchestratorOptions("open the fleet's ports, and tell devices to dial this address"),
    ...agentOptions(),
    new Option("--example", "run the example job, and let jobs read its sample data"),
  ]).action(async (flags) => (await import("../commands/up.ts")).up(flags));

  command(program, "orchestrator", "Run an orchestrator and its broker, open to devices", [
    ...daemonOptions(),
    ...orchestratorOptions("the address that devices dial (default: this machine's first)"),
    ...standbyOptions(),
  ]).action(async (flags) => (await import("../commands/orchestrator.ts")).orchestrator(flags));
}
