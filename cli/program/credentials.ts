import { type Command, Option } from "commander";
import { ROLES } from "../../core/api/roles.ts";
import type { TokenKind } from "../client/administration-client.ts";
import { checkLabel, wholeNumberUpTo } from "../settings/flag-values.ts";
import {
  apiCommand,
  command,
  jobCommand,
  limitOption,
  outputOption,
  repeatable,
} from "../settings/options.ts";

const contextActions = () => import("../commands/context.ts");
const secretActions = () => import("../commands/secret.ts");
const tokenActions = () => import("../commands/tokens.ts");

export function addTokens(program: Command): void {
  const joinToken = apiCommand(
    program,
    "join-token",
    "Print a token with which a device can join",
    [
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
    ],
  ).action(async (flags) => (await tokenActions()).createJoinToken(flags));
  addListAndRevoke(joinToken, "join-tokens", "join token");

  const token = program.command("token").description("Manage API tokens");
  apiCommand(token, "create <name>", "Print a new API token. It is shown only this once", [
    new Option("--role <role>", "what it may do").choices(ROLES).default("read"),
    repeatable(new Option("--namespace <name>", "limit it to this namespace")),
    new Option("--ttl <duration>", "how long it is valid (default: for ever)"),
  ]).action(async (name, flags) => (await tokenActions()).createApiToken(name, flags));
  addListAndRevoke(token, "tokens", "API token");

  apiCommand(program, "audit", "Show who changed nodes and tokens, the newest first", [
    limitOption(50),
  ]).action(async (flags) => (await tokenActions()).showAudit(flags));
}

function addListAndRevoke(parent: Command, kind: TokenKind, noun: string): void {
  apiCommand(parent, "list", `List ${noun}s`).action(async (flags) =>
    (await tokenActions()).listTokens(kind, flags),
  );
  apiCommand(parent, "revoke <id>", `Revoke the ${noun} with this ID`).action(async (id, flags) =>
    (await tokenActions()).revokeToken(kind, id, flags),
  );
}

export function addSecrets(program: Command): void {
  const secret = command(program, "secret", "Manage the secrets that jobs name with secret:NAME");
  jobCommand(secret, "set <name>", "Store a secret from standard input, or change it", [
    new Option("--file <path>", "read it from this file instead"),
  ])
    // Commander's error for excess arguments would print them, and they may be the secret.
    .allowExcessArguments()
    .action(async (name, flags, { args }: Command) =>
      (await secretActions()).setSecret(name, args.slice(1), flags),
    );
  jobCommand(secret, "list", "List secrets, without their values").action(async (flags) =>
    (await secretActions()).listSecrets(flags),
  );
  jobCommand(secret, "delete <name>", "Delete a secret").action(async (name, flags) =>
    (await secretActions()).deleteSecret(name, flags),
  );
}

export function addContexts(program: Command): void {
  const context = command(program, "context", "Save the addresses and tokens of your fleets");
  command(context, "set <context>", "Save a context, or change one", [
    new Option("--api <url>", "the orchestrator's API"),
    new Option("--token <token>", "an API token, or - to read it from stdin"),
    new Option("--api-ca <file>", "the CA of the API's certificate"),
    new Option("--namespace <name>", "the namespace to work in"),
  ]).action(async (name, flags) => (await contextActions()).setContext(name, flags));
  command(
    context,
    "use [context]",
    "Make a context the current one; with no name, use none",
  ).action(async (name) => (await contextActions()).useContext(name));
  command(context, "list", "List contexts, without their tokens", [outputOption()]).action(
    async (flags) => (await contextActions()).listContexts(flags),
  );
  command(context, "delete <context>", "Delete a context").action(async (name) =>
    (await contextActions()).deleteContext(name),
  );
}
