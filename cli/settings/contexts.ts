import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { DunlinError, invalid, messageOf } from "../../core/base/errors.ts";
import { quote, suggest } from "../../core/base/messages.ts";
import {
  homeDirectory,
  makePrivateDirectory,
  unlessMissing,
  writeFileDurably,
} from "../../core/platform/files.ts";

/** How to reach one fleet. The keys are those of the flags. */
export interface Context {
  name: string;
  api: string;
  token?: string;
  apiCa?: string;
  namespace?: string;
}

export interface Contexts {
  current?: string;
  contexts: Context[];
}

function contextsPath(): string {
  const configHome = process.env.XDG_CONFIG_HOME || join(homeDirectory(), ".config");
  return join(configHome, "dunlin", "contexts.json");
}

export async function readContexts(): Promise<Contexts> {
  try {
    const text = await unlessMissing(readFile(contextsPath(), "utf8"));
    const { current, contexts = [] } = JSON.parse(text ?? "{}") as Partial<Contexts>;
    return { current, contexts: contexts.filter(({ name, api }) => name && api) };
  } catch (error) {
    // The parser's message would quote the file, which holds tokens.
    const cause = error instanceof SyntaxError ? "it is not JSON" : messageOf(error);
    throw invalid(`Can't read ${contextsPath()}: ${cause}`, "Fix it, or remove it.");
  }
}

export async function writeContexts(contexts: Contexts): Promise<void> {
  await makePrivateDirectory(dirname(contextsPath()));
  await writeFileDurably(contextsPath(), `${JSON.stringify(contexts, null, 2)}\n`);
}

export function contextNamed({ contexts }: Contexts, name: string): Context {
  const found = contexts.find((each) => each.name === name);
  if (found) return found;
  const known = contexts.map((each) => each.name);
  const hint = known.length > 0 ? suggest(name, known) : "Save one with `dunlin context set`.";
  throw new DunlinError("NotFound", `There is no context ${quote(name)}`, hint);
}
