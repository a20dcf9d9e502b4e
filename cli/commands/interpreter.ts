import { writeFile } from "node:fs/promises";
import type { InterpreterView } from "../../core/api/replies/index.ts";
import { causeOf, DunlinError, invalid } from "../../core/base/errors.ts";
import { formatBytes } from "../../core/base/units.ts";
import { checkInterpreter, checkInterpreterName } from "../../core/model/interpreter.ts";
import { checkUploadSize, UPLOAD_BYTES_MAX } from "../../core/model/uploads.ts";
import type { DunlinClient } from "../client/client.ts";
import { readFileOrUrl } from "../input/file-or-url.ts";
import { buildInterpreter } from "../python/build-interpreter.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printList, printOutput } from "../terminal/output.ts";
import { formatTime, printStderr } from "../terminal/print.ts";
import { showUpload } from "../terminal/progress.ts";
import { clientFor } from "./connect.ts";

export async function addInterpreter(
  name: string,
  flags: ClientFlags & { from?: string },
): Promise<void> {
  const added = await add(clientFor(flags), checkInterpreterName(name), flags.from);
  printOutput(flags, added, `Added the ${name} interpreter: ${formatBytes(added.Size)}.`);
}

/** Adds the interpreter that a submission was refused for, if the caller may. */
export async function setUpInterpreter(client: DunlinClient, refusal: DunlinError): Promise<void> {
  if ((await client.caller()).Role !== "admin") throw refusal;
  printStderr(`${refusal.message} yet. Setting it up, which is needed only once.`);
  const { Size } = await add(client, "python");
  printStderr(`Added the interpreter. Each node fetches its ${formatBytes(Size)} once.`);
}

async function add(client: DunlinClient, name: string, from?: string): Promise<InterpreterView> {
  // Building takes a while, so a wrong address or token is reported first.
  const { Role } = await client.caller();
  if (Role !== "admin") {
    const message = `This needs the role admin, and the token has ${Role}`;
    throw new DunlinError("Forbidden", message, "An interpreter serves the whole fleet.");
  }
  const bytes = from === undefined ? await buildInterpreter() : await readInterpreter(from);
  return client.setInterpreter(name, bytes, { onSent: showUpload });
}

async function readInterpreter(from: string): Promise<Uint8Array> {
  const hint = "Give a file or a URL of what `dunlin interpreter build python FILE` made.";
  const { bytes, label } = await readFileOrUrl(from, UPLOAD_BYTES_MAX, hint);
  checkInterpreter(bytes, label);
  checkUploadSize(label, bytes.length);
  return bytes;
}

export async function saveInterpreter(name: string, path: string): Promise<void> {
  checkInterpreterName(name);
  const bytes = await buildInterpreter();
  await writeFile(path, bytes).catch((error: unknown) => {
    throw invalid(`Can't write ${path}: ${causeOf(error)}`, "Name another file.");
  });
  printStderr(
    `Saved ${formatBytes(bytes.length)}. Add it with \`dunlin interpreter add ${name} --from ${path}\`.`,
  );
}

export async function listInterpreters(flags: ClientFlags): Promise<void> {
  const none = "No interpreters. Add one with `dunlin interpreter add python`.";
  printList(flags, await clientFor(flags).interpreters(), none, (interpreter) => ({
    NAME: interpreter.Name,
    "SHA-256": interpreter.SHA256.slice(0, 12),
    SIZE: formatBytes(interpreter.Size),
    NEEDS: interpreter.WasmFeatures.join(" ") || undefined,
    ADDED: formatTime(interpreter.AddedAt),
    BY: interpreter.AddedBy,
  }));
}

export async function removeInterpreter(name: string, flags: ClientFlags): Promise<void> {
  await clientFor(flags).removeInterpreter(name);
  printOutput(flags, { Name: name }, `Removed the ${name} interpreter. Existing jobs keep it.`);
}
