import { accessSync, constants, existsSync } from "node:fs";
import { join } from "node:path";
import { type Command, Option } from "commander";
import { DunlinError, invalid, messageOf } from "../core/model/errors.ts";
import { wrongField } from "../core/model/problems.ts";
import { quote, suggest } from "../core/model/wording.ts";
import { withoutPassword } from "./terminal/print.ts";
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

/** What a variable or the file says for a setting. */
interface Given {
  value: unknown;
  source: "env" | "config";
  /** Throws an error that says where it was given. */
  refuse(problem: string, hint: string): never;
}

/** Windows hides the ending that its editor adds. */
const BOOT_FILES = ["/boot/firmware", "/boot"].flatMap((directory) =>
  ["yaml", "yml", "yaml.txt", "txt"].map((ending) => `${directory}/dunlin.${ending}`),
);

/** Fills in each setting that no flag gave: from its variable, or else from the files. */
export async function applySettings(program: Command, command: Command): Promise<void> {
  const path = command.getOptionValue("config") as string | undefined;
  const file = path === undefined ? undefined : await readConfig(path, settingsOf(program));
  for (const setting of settingsIn(command))
    fillIn(command, setting, variableFor(setting) ?? file?.get(setting.name()));
  // An image that is being made must not take in the settings of the card that makes it.
  const hasBootFile = settingsIn(command).some((each) => each.name() === "boot-file");
  if (hasBootFile && command.name() !== "install") await applyBootFile(program, command);
  // A port that is typed outranks an address from a variable or the file.
  const isTyped = (key: string): boolean => command.getOptionValueSource(key) === "cli";
  if (isTyped("apiPort") && !isTyped("api")) command.setOptionValue("api", undefined);
  if (command.options.some((option) => option.name() === "context")) await applyContext(command);
}

/** Fills in from a file what nothing has given so far. */
export async function applyFallback(
  program: Command,
  command: Command,
  path: string,
): Promise<void> {
  const file = await readConfig(path, settingsOf(program));
  for (const setting of settingsIn(command))
    if ((command.getOptionValueSource(setting.attributeName()) ?? "default") === "default")
      fillIn(command, setting, file.get(setting.name()));
}

/** It overrides the other file's values, and adds to its lists. */
async function applyBootFile(program: Command, command: Command): Promise<void> {
  const named = command.getOptionValue("bootFile") as string | undefined;
  const path = named ? [named].find(existsSync) : BOOT_FILES.find(isReadable);
  command.setOptionValue("bootFile", path);
  if (path === undefined) return;

  // A slip on the card must not take a working device off the fleet.
  const membership = join(command.getOptionValue("dataDir"), "agent", "membership.json");
  const problems: string[] = [];
  const note = (error: unknown): undefined => {
    if (command.name() !== "agent" || !existsSync(membership)) throw error;
    command.setOptionValue("bootProblems", problems);
    problems.push(messageOf(error));
  };
  const file = await readConfig(path, settingsOf(program), note).catch(note);
  for (const setting of settingsIn(command).filter((each) => !variableFor(each))) {
    try {
      fillIn(command, setting, file?.get(setting.name()));
    } catch (error) {
      note(error);
    }
  }
}

function settingsIn(command: Command): Setting[] {
  return command.options.filter((option) => option instanceof Setting);
}

function fillIn(command: Command, setting: Setting, given: Given | undefined): void {
  const key = setting.attributeName();
  if (!given || command.getOptionValueSource(key) === "cli") return;
  for (const typed of valuesOf(setting, given)) {
    const value = setting.argChoices ? typed.toLowerCase() : typed;
    try {
      const parsed = setting.parseArg?.(value, command.getOptionValue(key)) ?? value;
      command.setOptionValueWithSource(key, parsed, given.source);
    } catch (error) {
      given.refuse(`${quote(withoutPassword(typed))} won't do`, messageOf(error));
    }
  }
}

function isReadable(path: string): boolean {
  try {
    accessSync(path, constants.R_OK);
    return true;
  } catch {
    return false;
  }
}

function variableFor({ variable, isList }: Setting): Given | undefined {
  const text = process.env[variable];
  if (!text) return undefined;
  return {
    value: isList ? text.split(",") : text,
    source: "env",
    refuse(problem, hint) {
      throw invalid(`${variable}: ${problem}`, hint);
    },
  };
}

/** A context is used whole or not at all, so that its token never goes to another address. */
async function applyContext(command: Command): Promise<void> {
  const sourceOf = (key: string): string => command.getOptionValueSource(key) ?? "default";
  const rankOf = (key: string): number =>
    ["default", "config", "env", "cli"].indexOf(sourceOf(key));
  const addressRank = Math.max(rankOf("api"), rankOf("apiPort"));
  if (addressRank > 0 && addressRank >= rankOf("context")) return;
  const { contextNamed, readContexts } = await import("./contexts.ts");
  const saved = await readContexts();
  const name = (command.getOptionValue("context") as string | undefined) ?? saved.current;
  if (name === undefined) return;
  const context = contextNamed(saved, name);
  for (const key of ["api", "token", "apiCa", "namespace"] as const) {
    const isSetting = command.options.some(
      (option) => option instanceof Setting && option.attributeName() === key,
    );
    if (isSetting && rankOf(key) < Math.max(rankOf("context"), 1))
      command.setOptionValue(key, context[key]);
  }
}

function settingsOf(command: Command): string[] {
  const own = settingsIn(command).map((setting) => setting.name());
  return [...new Set([...own, ...command.commands.flatMap(settingsOf)])];
}

/** By the flag's name. One file serves every command, so it may hold settings for others. */
async function readConfig(
  path: string,
  known: string[],
  onWrongKey?: (error: unknown) => void,
): Promise<Map<string, Given>> {
  const { Document } = await import("../core/model/document.ts");
  const bytes = await readUserFile(path);
  function namingFile<T>(read: () => T): T {
    try {
      return read();
    } catch (error) {
      throw error instanceof DunlinError ? invalid(`${path}: ${error.message}`, error.hint) : error;
    }
  }
  const document = namingFile(() => Document.onlyIn(bytes, "Keep the settings in one."));
  const wrongKey = (problem: DunlinError): void => {
    try {
      namingFile(() => document.refuse(problem));
    } catch (error) {
      if (!onWrongKey) throw error;
      onWrongKey(error);
    }
  };
  const entries = entriesIn(
    namingFile(() => document.read(mapIn)),
    known,
    wrongKey,
  );
  return new Map(
    [...entries].map(([name, { key, value }]): [string, Given] => {
      const refuse = (problem: string, hint: string): never =>
        namingFile(() => document.refuse(wrongField([key], problem, hint)));
      return [name, { value, source: "config", refuse }];
    }),
  );
}

/** `key` is as it was typed. */
type Entries = Map<string, { key: string; value: unknown }>;

function mapIn(document: unknown): object {
  if (typeof (document ?? {}) === "object" && !Array.isArray(document)) return document ?? {};
  throw invalid(
    "It is not a map of settings",
    "Write one to a line, like data-dir: /var/lib/dunlin",
  );
}

function entriesIn(
  document: object,
  known: string[],
  wrongKey: (problem: DunlinError) => void,
): Entries {
  // `data-dir`, `dataDir` and `DATA_DIR` are one key, and so are `label` and `labels`.
  const plain = (key: string): string => key.toLowerCase().replace(/[-_]|s$/g, "");
  const settings: Entries = new Map();
  for (const [key, value] of Object.entries(document)) {
    const name = known.find((candidate) => plain(candidate) === plain(key));
    if (name === undefined) wrongKey(wrongField([key], "is not a setting", suggest(key, known)));
    else if (settings.has(name)) wrongKey(wrongField([key], "is given twice", "Keep one of them."));
    else settings.set(name, { key, value });
  }
  return settings;
}

function valuesOf(setting: Setting, { value: given, refuse }: Given): string[] {
  if (given === undefined || given === null) return [];
  const isMap = typeof given === "object" && !Array.isArray(given);
  const values: unknown[] =
    isMap && setting.flags.includes("=")
      ? Object.entries(given).map(([key, value]) =>
          typeof value === "object" ? value : `${key}=${value}`,
        )
      : [given].flat();
  const isPlain = (value: unknown): boolean => ["string", "boolean"].includes(typeof value);
  if (values.every(isPlain) && (setting.isList || isPlain(given))) return values.map(String);
  return refuse(
    `must be ${setting.isList ? "a list of values" : "one value"}`,
    "Check the indentation there, and put a value that starts with { or [ in quotes.",
  );
}
