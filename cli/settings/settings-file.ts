import type { Command } from "commander";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { suggest } from "../../core/base/messages.ts";
import { wrongField } from "../../core/base/problems.ts";
import { readUserFile } from "../input/user-files.ts";
import { type Given, settingsIn } from "./setting.ts";

/** Gives the program with all of its commands. The one that runs may have only a few. */
export type WholeProgram = () => Command;

/** Reads settings by flag name. One file serves every command, so it may hold other commands' settings. */
export async function readSettingsFile(
  path: string,
  program: WholeProgram,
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
  const known = settingsOf(program());
  const settings = new Map<string, Given>();
  for (const [key, value] of Object.entries(namingFile(() => document.read(mapIn)))) {
    const refuse = (problem: string, hint: string): never =>
      namingFile(() => document.refuse(wrongField([key], problem, hint)));
    const name = known.find((candidate) => normalise(candidate) === normalise(key));
    try {
      if (name === undefined) refuse("is not a setting", suggest(key, known));
      else if (settings.has(name)) refuse("is given twice", "Keep one of them.");
      else settings.set(name, { value, source: "config", refuse });
    } catch (error) {
      if (!onWrongKey) throw error;
      onWrongKey(error);
    }
  }
  return settings;
}

function mapIn(document: unknown): object {
  if (typeof (document ?? {}) === "object" && !Array.isArray(document)) return document ?? {};
  throw invalid(
    "It is not a map of settings",
    "Write one to a line, like data-dir: /var/lib/dunlin",
  );
}

/** `data-dir`, `dataDir` and `DATA_DIR` are one key, and so are `label` and `labels`. */
function normalise(key: string): string {
  return key.toLowerCase().replace(/[-_]|s$/g, "");
}

function settingsOf(command: Command): string[] {
  const own = settingsIn(command).map((setting) => setting.name());
  return [...new Set([...own, ...command.commands.flatMap(settingsOf)])];
}

export const CONFIG_PATH = "/etc/dunlin/agent.yaml";
