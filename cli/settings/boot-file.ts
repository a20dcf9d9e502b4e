import { existsSync } from "node:fs";
import type { Command } from "commander";
import { hasMembershipFile } from "../../agent/link/identity-files.ts";
import { messageOf } from "../../core/base/errors.ts";
import { isReadable } from "../input/user-files.ts";
import { agentDirectoryOf } from "./data-directory.ts";
import { fillIn, settingsIn, variableFor } from "./setting.ts";
import { readSettingsFile } from "./settings-file.ts";

/** Notepad may add `.txt` to the name, and Windows hides that extension. */
export const BOOT_FILES = ["/boot/firmware", "/boot"].flatMap((directory) =>
  ["yaml", "yml", "yaml.txt", "txt"].map((ending) => `${directory}/dunlin.${ending}`),
);

/** The boot file overrides the values of the `--config` file, and adds to its lists. */
export async function applyBootFile(program: Command, command: Command): Promise<void> {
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
