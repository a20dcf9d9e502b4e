import type { Command } from "commander";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { suggest } from "../../core/base/messages.ts";
import { wrongField } from "../../core/base/problems.ts";
import { readUserFile } from "../input/user-files.ts";
import { type Given, settingsIn } from "./setting.ts";

/** Reads settings by flag name. One file serves every command, so it may hold other commands' settings. */
export async function readSettingsFile(
  path: string,
  program: Command,
  onWrongKey?: (error: unknown) => void,
): Promise<Map<string, Given>> {
  const { Document } = await import("../../core/jobfile/document.ts");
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
    settingsOf(program),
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

/** `key` keeps the file's spelling. */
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
  const normalise = (key: string): string => key.toLowerCase().replace(/[-_]|s$/g, "");
  const settings: Entries = new Map();
  for (const [key, value] of Object.entries(document)) {
    const name = known.find((candidate) => normalise(candidate) === normalise(key));
    if (name === undefined) wrongKey(wrongField([key], "is not a setting", suggest(key, known)));
    else if (settings.has(name)) wrongKey(wrongField([key], "is given twice", "Keep one of them."));
    else settings.set(name, { key, value });
  }
  return settings;
}

function settingsOf(command: Command): string[] {
  const own = settingsIn(command).map((setting) => setting.name());
  return [...new Set([...own, ...command.commands.flatMap(settingsOf)])];
}

export const CONFIG_PATH = "/etc/dunlin/agent.yaml";
