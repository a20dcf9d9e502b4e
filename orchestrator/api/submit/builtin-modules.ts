import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { invalid } from "../../../core/base/errors.ts";
import { quote, suggest } from "../../../core/base/messages.ts";
import { READY_MADE_MODULES, READY_MADE_PREFIX } from "../../../core/model/uploads.ts";
import { PACKAGE_ROOT } from "../../../core/platform/package.ts";

/** The module that `builtin:NAME` stands for, or nothing if this is some other file's name. */
export async function readyMadeModule(file: string): Promise<Uint8Array | undefined> {
  if (!file.startsWith(READY_MADE_PREFIX)) return undefined;
  const name = file.slice(READY_MADE_PREFIX.length);
  if (READY_MADE_MODULES.includes(name))
    return readFile(join(PACKAGE_ROOT, "modules", `${name}.wasm`));
  throw invalid(`There is no ready-made module ${quote(name)}`, suggest(name, READY_MADE_MODULES));
}
