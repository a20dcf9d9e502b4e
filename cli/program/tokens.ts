import { type Command, Option } from "commander";
import { ROLES } from "../../core/api/roles.ts";
import type { TokenKind } from "../client/client.ts";
import { checkLabel, wholeNumberUpTo } from "../settings/flag-values.ts";
import { clientOptions, command, limitOption, repeatable } from "../settings/options.ts";

const tokenCommands = () => import("../commands/tokens.ts");
export function addTokens(program: Command): void {
  const joinToken = command(program, "join-token", "Print a token with which a device can join", [
    new Option("--ttl <duration>", "how long it is valid (default: 24h)"),
    new Option("--uses <n>", "how many devices it admits (default: 1)").argParser(
      wholeNumberUpTo(100_000),
    ),
    new Option("--approve", "approve its nodes (the default for a single use)"),
    new Option("--no-approve", "leave them pending (the default for more)"),
    new Option(
      "--replace <node>",
      "hand over that node's name and place, as to a reflashed device",
    ),
    repeatable(new Option("--label <key=value>", "give its nodes this label"), checkLabel),
    new Option(
      "--installer [version]",
      "print the line that installs a bundle and joins with the token",
    ),
    ...clientOptions(),
  ]).action(async (flags) => (await tokenCommands()).createJoinToken(flags));
  addListAndRevoke(joinToken, "join-tokens", "join token");

  const token = program.command("token").description("Manage API tokens");
  command(token, "create <name>", "Print a new API token. It is shown only this once", [
    new Option("--role <role>", "what it may do").choices(ROLES).default("read"),
    repeatable(new Option("--namespace <name>", "limit it to this namespace")),
    new Option("--ttl <duration>", "how long it is valid (default: for ever)"),
    ...clientOptions(),
  ]).action(async (name, flags) => (await tokenCommands()).createApiToken(name, flags));
  addListAndRevoke(token, "tokens", "API token");

  command(program, "audit", "Show who changed nodes and tokens, the newest first", [
    limitOption(50),
    ...clientOptions(),
  ]).action(async (flags) => (await tokenCommands()).showAudit(flags));
}

function addListAndRevoke(parent: Command, kind: TokenKind, noun: string): void {
  command(parent, "list", `List ${noun}s`, clientOptions()).action(async (flags) =>
    (await tokenCommands()).listTokens(kind, flags),
  );
  command(parent, "revoke <id>", `Revoke the ${noun} with this ID`, clientOptions()).action(
    async (id, flags) => (await tokenCommands()).revokeToken(kind, id, flags),
  );
}
