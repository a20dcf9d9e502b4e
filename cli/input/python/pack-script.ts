import { readFileSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { codeOf, DunlinError } from "../../../core/base/errors.ts";
import { listSome } from "../../../core/base/messages.ts";
import { checkUploadSize } from "../../../core/model/uploads.ts";
import { packArchive } from "../../../core/platform/archive.ts";
import { treeEntries } from "../../../core/platform/tree-entries.ts";
import { printWarnings } from "../../terminal/print.ts";
import { readError } from "../user-files.ts";
import { dependenciesOf, installDependencies } from "./dependencies.ts";
import { LocalModules, NATIVE_EXTENSION } from "./local-modules.ts";

/** Called before one of the script's local modules is packed. */
type OnImport = (path: string) => Promise<void>;

/** The script as it is, or a tar.gz of it with its local modules and its dependencies. */
export async function packScript(
  path: string,
  script: Uint8Array,
  onImport?: OnImport,
): Promise<Uint8Array> {
  const name = basename(path);
  let files: Map<string, Uint8Array>;
  try {
    files = await filesFor(path, new TextDecoder().decode(script), onImport);
  } catch (error) {
    if (error instanceof DunlinError || codeOf(error) === undefined) throw error;
    const { path: file = path } = error as { path?: string };
    throw readError(file, error, `${name} may import it.`);
  }
  files.set(name, script);
  if (files.size === 1) return script;

  // An extension that was compiled from a module beside it is not needed.
  const native = [...files.keys()].filter(
    (file) => NATIVE_EXTENSION.test(file) && !files.has(file.replace(/\.[^/]*$/, ".py")),
  );
  if (native.length > 0) {
    const owners = listSome([...new Set(native.map((file) => file.replace(/[./].*/, "")))], 5);
    printWarnings([
      `The native extensions of ${owners} can't run in Wasm, and are left out. A package works only if it has a pure-Python fallback.`,
    ]);
  }
  const entries = [...files]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, bytes]) => ({ name, content: { size: bytes.length, read: () => [bytes] } }));
  return buffer(packArchive(entries));
}

async function filesFor(
  path: string,
  source: string,
  onImport?: OnImport,
): Promise<Map<string, Uint8Array>> {
  const located = new Map<string, string>();
  const requirements = dependenciesOf(source, basename(path));
  if (requirements.length > 0) {
    const installed = await installDependencies(requirements);
    for await (const { name, content } of treeEntries(installed, ""))
      if (content && !name.startsWith("bin/")) located.set(name, join(installed, name));
  }
  // Python looks for modules beside the file that a link leads to.
  const directory = dirname(realpathSync(path));
  const local = new LocalModules(directory);
  local.addImportsOf(source);
  for (const name of local.files) {
    located.set(name, join(directory, name));
    await onImport?.(join(directory, name));
  }

  const files = new Map<string, Uint8Array>();
  let totalBytes = 0;
  for (const [name, file] of located) {
    // The interpreter needs only an extension's name, to say why it can't be imported.
    const bytes = NATIVE_EXTENSION.test(name) ? new Uint8Array() : readFileSync(file);
    totalBytes += bytes.length;
    checkUploadSize(`${basename(path)} with its imports`, totalBytes);
    files.set(name, bytes);
  }
  return files;
}
