import { existsSync } from "node:fs";
import type { Command } from "commander";
import { hasMembershipFile } from "../../agent/link/identity-files.ts";
import { invalid, messageOf } from "../../core/base/errors.ts";
import { isReadable } from "../input/user-files.ts";
import { printStderr } from "../terminal/print.ts";
import { contextNamed, readContexts } from "./contexts.ts";
import { agentDirectoryOf } from "./data-directory.ts";
import { fillIn, settingsIn, variableFor } from "./setting.ts";
import { CONFIG_PATH, readSettingsFile, type WholeProgram } from "./settings-file.ts";

/** Fills in each setting that no flag gave: from its variable, or else from the files. */
export async function applySettings(program: WholeProgram, command: Command): Promise<void> {
  const path =
    (command.getOptionValue("config") as string | undefined) ?? installedFileFor(command);
  const file = path === undefined ? undefined : await readSettingsFile(path, program);
  for (const setting of settingsIn(command))
    fillIn(command, setting, variableFor(setting) ?? file?.get(setting.name()));
  // `install` may be building an image, which must not get the settings in this device's boot file.
  const hasBootFile = settingsIn(command).some((each) => each.name() === "boot-file");
  if (hasBootFile && command.name() !== "install") await applyBootFile(program, command);
  // A port on the command line overrides an address from a variable or the file.
  if (isTyped(command, "apiPort") && !isTyped(command, "api"))
    command.setOptionValue("api", undefined);
  if (command.options.some((option) => option.name() === "context")) await applyContext(command);
}

/** Fills in the settings that are still unset from a file. */
export async function applyFallback(
  program: WholeProgram,
  command: Command,
  path: string,
): Promise<void> {
  const file = await readSettingsFile(path, program);
  for (const setting of settingsIn(command))
    if (sourceOf(command, setting.attributeName()) === "default")
      fillIn(command, setting, file.get(setting.name()));
}

/** `doctor` checks the installed agent, unless it is given another data directory. */
function installedFileFor(command: Command): string | undefined {
  const hasDataDir = isTyped(command, "dataDir") || process.env.DUNLIN_DATA_DIR;
  const isDoctor = command.name() === "doctor" && !command.parent?.parent;
  if (!isDoctor || hasDataDir || !existsSync(CONFIG_PATH)) return undefined;
  const hint = "Run `sudo -u dunlin dunlin doctor`, or give another agent's --data-dir.";
  if (!isReadable(CONFIG_PATH)) {
    // Testing a join token needs no access to the installed agent.
    if (isTyped(command, "join")) return undefined;
    throw invalid(`This user may not read ${CONFIG_PATH}`, hint);
  }
  if (process.getuid?.() === 0)
    printStderr(
      "Root may do more than the installed agent. To see what it can, add `sudo -u dunlin`.",
    );
  return CONFIG_PATH;
}

/** A context is used whole or not at all, so that its token never goes to another address. */
async function applyContext(command: Command): Promise<void> {
  const rankOf = (key: string): number =>
    ["default", "config", "env", "cli"].indexOf(sourceOf(command, key));
  const addressRank = Math.max(rankOf("api"), rankOf("apiPort"));
  if (addressRank > 0 && addressRank >= rankOf("context")) return;
  const saved = await readContexts();
  const name = (command.getOptionValue("context") as string | undefined) ?? saved.current;
  if (name === undefined) return;
  const context = contextNamed(saved, name);
  for (const key of ["api", "token", "apiCa", "namespace"] as const) {
    const isSetting = settingsIn(command).some((setting) => setting.attributeName() === key);
    if (isSetting && rankOf(key) < Math.max(rankOf("context"), 1))
      command.setOptionValue(key, context[key]);
  }
}

function sourceOf(command: Command, key: string): string {
  return command.getOptionValueSource(key) ?? "default";
}

function isTyped(command: Command, key: string): boolean {
  return sourceOf(command, key) === "cli";
}

/** Notepad may add `.txt` to the name, and Windows hides that extension. */
export const BOOT_FILES = ["/boot/firmware", "/boot"].flatMap((directory) =>
  ["yaml", "yml", "yaml.txt", "txt"].map((ending) => `${directory}/dunlin.${ending}`),
);

/** The boot file overrides the values of the `--config` file, and adds to its lists. */
async function applyBootFile(program: WholeProgram, command: Command): Promise<void> {
  const named = command.getOptionValue("bootFile") as string | undefined;
  const path = named ? [named].find(existsSync) : BOOT_FILES.find(isReadable);
  command.setOptionValue("bootFile", path);
  if (path === undefined) return;

  // A mistake in the boot file must not take a working device out of the fleet.
  const hasJoined = hasMembershipFile(agentDirectoryOf(command.opts()));
  const problems: string[] = [];
  const recordProblem = (error: unknown): undefined => {
    if (command.name() !== "agent" || !hasJoined) throw error;
    command.setOptionValue("bootProblems", problems);
    problems.push(messageOf(error));
  };
  const file = await readSettingsFile(path, program, recordProblem).catch(recordProblem);
  for (const setting of settingsIn(command).filter((each) => !variableFor(each))) {
    try {
      fillIn(command, setting, file?.get(setting.name()));
    } catch (error) {
      recordProblem(error);
    }
  }
}
