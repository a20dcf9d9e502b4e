import { createInterface } from "node:readline/promises";
import { Writable } from "node:stream";
import { invalid } from "../../core/base/errors.ts";
import { escapeControlChars } from "../../core/base/escape-controls.ts";
import { listSome } from "../../core/base/messages.ts";
import { readUserFile } from "../input/user-files.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printList, printOutput } from "../terminal/output.ts";
import { formatTime, print } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";

export async function setSecret(
  name: string,
  extra: string[],
  flags: ClientFlags & { file?: string },
): Promise<void> {
  if (extra.length > 0 || name.includes("="))
    throw invalid(
      "A secret is not taken from the command line, which others can read",
      "Give only its name, and then type the value, pipe it in, or use --file.",
    );
  const value =
    flags.file === undefined && process.stdin.isTTY
      ? await promptHidden(name)
      : await readUserFile(flags.file ?? "-");
  const secret = await clientFor(flags).setSecret(name, value);
  const { Namespace, Version } = secret;
  printOutput(flags, secret, `${Namespace}/${name} is at version ${Version}.`);
  if (Version > 1 && flags.output === "table")
    print("A task gets the new value when it next starts; see `dunlin job rerun`.");
}

async function promptHidden(name: string): Promise<Uint8Array> {
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
  const terminal = createInterface({ input: process.stdin, output: nowhere, terminal: true });
  terminal.on("SIGINT", () => process.exit(130));
  process.stderr.write(`Value of ${escapeControlChars(name)} (not shown): `);
  try {
    return Buffer.from(await terminal.question(""));
  } finally {
    terminal.close();
    process.stderr.write("\n");
  }
}

export async function listSecrets(flags: ClientFlags): Promise<void> {
  const secrets = await clientFor(flags).secrets();
  printList(flags, secrets, "No secrets. Add one with `dunlin secret set NAME`.", (secret) => ({
    NAME: secret.Name,
    NAMESPACE: secret.Namespace,
    VERSION: secret.Version,
    SET: formatTime(secret.SetAt),
    BY: secret.SetBy,
    "TO DO":
      secret.ExposedTo.length > 0
        ? `rotate it: the revoked ${listSome(secret.ExposedTo, 3)} had it`
        : "",
  }));
}

export async function deleteSecret(name: string, flags: ClientFlags): Promise<void> {
  await clientFor(flags).deleteSecret(name);
  printOutput(flags, { Name: name }, `Deleted ${name}. Tasks that have it keep it until they end.`);
}
