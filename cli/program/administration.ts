import { type Command, Option } from "commander";
import { checked, expandHome, parseHost, wholeNumberUpTo } from "../settings/flag-values.ts";
import { clientOptions, command, configOption, dataDirOption } from "../settings/options.ts";

const backupCommands = () => import("../commands/backup.ts");

/** The commands for backups and for an external broker. */
export function addAdministration(program: Command): void {
  command(
    program,
    "backup <file>",
    "Save a running orchestrator's jobs, nodes, blobs and keys",
    clientOptions(),
  ).action(async (file, flags) => (await backupCommands()).backUp(file, flags));
  command(program, "restore <file>", "Put a running orchestrator back to a backup", [
    // This is not a `Setting`, because the daemon's DUNLIN_DATA_DIR must not select an offline restore.
    new Option(
      "--data-dir <directory>",
      "instead, restore into this directory, which nothing is using",
    ).argParser(expandHome),
    ...clientOptions(),
  ]).action(async (file, flags) => (await backupCommands()).restore(file, flags));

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
