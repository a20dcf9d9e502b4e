import { type Command, Option } from "commander";
import { command, jobOptions } from "../settings/options.ts";

const secretCommands = () => import("../commands/secret.ts");
export function addSecrets(secret: Command): void {
  command(secret, "set <name>", "Store a secret from standard input, or change it", [
    new Option("--file <path>", "read it from this file instead"),
    ...jobOptions(),
  ])
    // Commander's error for excess arguments would print them, and they may be the secret.
    .allowExcessArguments()
    .action(async (name, flags, { args }: Command) =>
      (await secretCommands()).setSecret(name, args.slice(1), flags),
    );
  command(secret, "list", "List secrets, without their values", jobOptions()).action(
    async (flags) => (await secretCommands()).listSecrets(flags),
  );
  command(secret, "delete <name>", "Delete a secret", jobOptions()).action(async (name, flags) =>
    (await secretCommands()).deleteSecret(name, flags),
  );
}
