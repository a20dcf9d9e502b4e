import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { invalid } from "../../../core/base/errors.ts";
import { quote } from "../../../core/base/messages.ts";
import { homeDirectory } from "../../../core/platform/files.ts";
import { sha256 } from "../../../core/platform/ids.ts";
import { PYTHON_VERSION } from "../../python/build-interpreter.ts";
import { UserPython } from "../../python/pip.ts";
import { printStderr } from "../../terminal/print.ts";

const METADATA = /^# \/\/\/ script\r?\n((?:#.*\r?\n)*?)# \/\/\/\s*$/m;
const LIST = /^\s*dependencies\s*=\s*\[((?:"[^"\n]*"|'[^'\n]*'|#.*|[\s,])*)\]/m;
const ITEM = /"([^"\n]*)"|'([^'\n]*)'|#.*/g;
/** A name with optional extras, versions and markers. pip would build a path or a URL, which runs its code. */
const REQUIREMENT = /^[a-z\d][^@/\\]*$/i;

/** The packages that a script lists in its inline metadata (PEP 723). */
export function dependenciesOf(source: string, name: string): string[] {
  const table = METADATA.exec(source)?.[1]?.replace(/^# ?/gm, "") ?? "";
  if (!/^\s*dependencies\b/m.test(table)) return [];
  const hint = 'Write it like this: # dependencies = ["requests", "jinja2>=3"]';
  const list = LIST.exec(table)?.[1];
  if (list === undefined)
    throw invalid(`${name}: its dependencies are not a list of strings`, hint);
  const items = [...list.matchAll(ITEM)].flatMap(([, double, single]) => double ?? single ?? []);
  const stray = items.find((item) => !REQUIREMENT.test(item));
  if (stray !== undefined) throw invalid(`${name}: ${quote(stray)} is not a package's name`, hint);
  return items;
}

/** Returns a directory with the packages. It is kept, so an unchanged script gives an unchanged job. */
export async function installDependencies(requirements: string[]): Promise<string> {
  const cache = join(
    process.env.XDG_CACHE_HOME || join(homeDirectory(), ".cache"),
    "dunlin",
    "python",
  );
  const key = sha256(Buffer.from(JSON.stringify([PYTHON_VERSION, requirements])));
  const directory = join(cache, key.slice(0, 32));
  if (existsSync(directory)) return directory;

  const purpose = {
    task: `install ${requirements.join(", ")}`,
    hint: "Each package needs a wheel. You can also put a package's directory beside the script.",
  };
  const python = await UserPython.find(purpose);
  printStderr(`Downloading ${requirements.join(", ")} with pip…`);
  await mkdir(cache, { recursive: true });
  const partial = await mkdtemp(`${directory}-`);
  try {
    await python.install(partial, ["--python-version", PYTHON_VERSION, ...requirements], purpose);
    await rename(partial, directory).catch((error: unknown) => {
      // Another command may have installed the same packages meanwhile.
      if (!existsSync(directory)) throw error;
    });
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
  return directory;
}
