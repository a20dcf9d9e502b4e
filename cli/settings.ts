import { type Command, Option } from "commander";
import { DunlinError, invalid, messageOf } from "../core/model/errors.ts";
import { quote, suggest } from "../core/model/wording.ts";
import { readUserFile } from "./user-files.ts";

/** A flag that can also be given as a `DUNLIN_*` variable, or in the `--config` file. */
export class Setting extends Option {
  get variable(): string {
    return `DUNLIN_${this.name().toUpperCase().replaceAll("-", "_")}`;
  }

  get isList(): boolean {
    return Array.isArray(this.defaultValue);
  }
}

/** Fills in each setting that no flag gave: from its variable, or else from the file. */
export async function applySettings(program: Command, command: Command): Promise<void> {
  const path = command.getOptionValue("config") as string | undefined;
  const file =
    path === undefined ? new Map<string, unknown>() : await readConfig(path, settingsOf(program));

  for (const setting of command.options.filter((option) => option instanceof Setting)) {
    const key = setting.attributeName();
    if (command.getOptionValueSource(key) === "cli") continue;
    const fromVariable = process.env[setting.variable];
    const given = fromVariable
      ? setting.isList
        ? fromVariable.split(",")
        : fromVariable
      : file.get(setting.name());
    const origin = fromVariable ? setting.variable : `${path}: ${setting.name()}`;
    for (const value of valuesOf(setting, given, origin)) {
      try {
        command.setOptionValue(
          key,
          setting.parseArg?.(value, command.getOptionValue(key)) ?? value,
        );
      } catch (error) {
        throw invalid(`${origin}: ${quote(value)} won't do`, messageOf(error));
      }
    }
  }
}

function settingsOf(command: Command): string[] {
  const own = command.options
    .filter((option) => option instanceof Setting)
    .map((setting) => setting.name());
  return [...new Set([...own, ...command.commands.flatMap(settingsOf)])];
}

/** By the flag's name. One file serves every command, so it may hold settings for others. */
async function readConfig(path: string, known: string[]): Promise<Map<string, unknown>> {
  const { parseDocument } = await import("../core/model/document.ts");
  const bytes = await readUserFile(path);
  let document: unknown;
  try {
    document = parseDocument(bytes) ?? {};
  } catch (error) {
    throw error instanceof DunlinError ? invalid(`${path}: ${error.message}`, error.hint) : error;
  }
  if (typeof document !== "object" || Array.isArray(document)) {
    throw invalid(
      `${path} is not a map of settings`,
      "Write one to a line, like data-dir: /var/lib/dunlin",
    );
  }

  // `data-dir`, `dataDir` and `DATA_DIR` are one key, and so are `label` and `labels`.
  const plain = (key: string): string => key.toLowerCase().replace(/[-_]|s$/g, "");
  const settings = new Map<string, unknown>();
  for (const [key, value] of Object.entries(document as object)) {
    const name = known.find((candidate) => plain(candidate) === plain(key));
    if (name === undefined)
      throw invalid(`${path}: ${quote(key)} is not a setting`, suggest(key, known));
    if (settings.has(name)) throw invalid(`${path}: ${name} is given twice`, "Keep one of them.");
    settings.set(name, value);
  }
  return settings;
}

function valuesOf(setting: Setting, given: unknown, origin: string): string[] {
  if (given === undefined || given === null) return [];
  const isMap = typeof given === "object" && !Array.isArray(given);
  const values: unknown[] =
    isMap && setting.flags.includes("=")
      ? Object.entries(given).map(([key, value]) =>
          typeof value === "object" ? value : `${key}=${value}`,
        )
      : [given].flat();
  if (
    values.every((value) => typeof value === "string") &&
    (setting.isList || typeof given === "string")
  )
    return values;
  throw invalid(
    `${origin} must be ${setting.isList ? "a list of values" : "one value"}`,
    "Check the indentation there.",
  );
}
