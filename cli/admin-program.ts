import { type Command, Option } from "commander";
import { ROLES } from "../orchestrator/access/caller.ts";
import type { TokenKind } from "./client/client.ts";
import {
  checked,
  durationUpTo,
  expandHome,
  parseBrokerUrl,
  parseHost,
  wholeNumberUpTo,
} from "./flag-values.ts";
import {
  agentOptions,
  clientOptions,
  command,
  configOption,
  daemonOptions,
  dataDirOption,
  limitOption,
  outputOption,
  repeatable,
} from "./options.ts";
import { Setting } from "./settings.ts";

const tokenCommands = () => import("./commands/tokens.ts");
const backupCommands = () => import("./commands/backup.ts");

/** The commands for tokens, the audit log, backups, a broker of one's own and checking a device. */
export function addAdministration(program: Command): void {
  const joinToken = command(program, "join-token", "Print a token with which a device can join", [
    new Option("--ttl <duration>", "how long it is good for (default: 24h)"),
    new Option("--uses <n>", "how many devices it admits (default: 1)").argParser(
      wholeNumberUpTo(100_000),
    ),
    new Option("--approve", "approve its nodes (the default for a single use)"),
    new Option("--no-approve", "leave them pending (the default for more)"),
    new Option(
      "--replace <node>",
      "hand over that node's name and place, as to a reflashed device",
    ),
    ...clientOptions(),
  ]).action(async (flags) => (await tokenCommands()).createJoinToken(flags));
  addListAndRevoke(joinToken, "join-tokens", "join token");

  const token = program.command("token").description("Manage API tokens");
  command(token, "create <name>", "Print a new API token. It is shown only this once", [
    new Option("--role <role>", "what it may do").choices(ROLES).default("read"),
    repeatable(new Option("--namespace <name>", "limit it to this namespace")),
    new Option("--ttl <duration>", "how long it is good for (default: for ever)"),
    ...clientOptions(),
  ]).action(async (name, flags) => (await tokenCommands()).createApiToken(name, flags));
  addListAndRevoke(token, "tokens", "API token");

  command(program, "audit", "Show who changed nodes and tokens, the newest first", [
    limitOption(50),
    ...clientOptions(),
  ]).action(async (flags) => (await tokenCommands()).showAudit(flags));

  command(
    program,
    "backup <file>",
    "Save a running orchestrator's jobs, nodes, blobs and keys",
    clientOptions(),
  ).action(async (file, flags) => (await backupCommands()).backUp(file, flags));
  command(program, "restore <file>", "Put a running orchestrator back to a backup", [
    // Not a setting: a variable that is meant for the daemon must not choose between the two ways.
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
    (await import("./commands/broker-config.ts")).writeBrokerConfig(directory, flags),
  );
  addDoctor(program);
}

/** It takes every flag of the agent, so that the agent's command line serves as it is. */
function addDoctor(program: Command): void {
  const used = ["data-dir", "config", "allow-path", "docker-host"];
  command(program, "doctor", "Check this device, and say how to fix what is wrong", [
    ...[...daemonOptions(), ...agentOptions()].map((option) =>
      option.hideHelp(!used.includes(option.name())),
    ),
    new Setting("--join <token>", "for a device that has not joined; it is not used up"),
    new Option("--broker <url>", "try this broker, as before joining").argParser(
      checked(parseBrokerUrl),
    ),
    new Option("--timeout <duration>", "how long each server may take")
      .argParser(durationUpTo("10m"))
      .default(10_000, "10s"),
    outputOption(),
  ]).action(async (flags) => (await import("./commands/doctor.ts")).doctor(flags));
}

function addListAndRevoke(parent: Command, kind: TokenKind, noun: string): void {
  command(parent, "list", `List ${noun}s`, [...clientOptions()]).action(async (flags) =>
    (await tokenCommands()).listTokens(kind, flags),
  );
  command(parent, "revoke <id>", `Revoke the ${noun} with this ID`, clientOptions()).action(
    async (id, flags) => (await tokenCommands()).revokeToken(kind, id, flags),
  );
}
