import { open, readFile, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../core/base/errors.ts";
import {
  makePrivateDirectory,
  unlessMissing,
  writeFileDurably,
} from "../../core/platform/files.ts";
import type { Logger } from "../../core/platform/logger.ts";
import { parseJoinToken } from "../../core/protocol/join-token.ts";
import type { DeviceFlags } from "../settings/agent-options.ts";

/** A join token's way from an image to its one use, after which no file of Dunlin's holds it. */

export const TOKEN_FILE = "join-token";

/** Its directory is the agent's user's, and so the file becomes that user's too. */
export async function leaveToken(dataDirectory: string, token: string): Promise<void> {
  parseJoinToken(token);
  const { uid, gid } = await stat(dataDirectory);
  await writeFileDurably(join(dataDirectory, TOKEN_FILE), token, dataDirectory, { uid, gid });
}

export async function tokenFor({ join: given, dataDir }: DeviceFlags): Promise<string | undefined> {
  return given?.trim() || readFile(join(dataDir, TOKEN_FILE), "utf8").catch(() => undefined);
}

/** For a step that runs as root, since the agent's own user may not write to the boot partition. */
export async function moveToken({ join: given, dataDir, bootFile }: DeviceFlags): Promise<void> {
  const token = given?.trim();
  if (!token || !bootFile) return;
  await makePrivateDirectory(dataDir);
  await leaveToken(dataDir, token);
  await eraseToken(bootFile, token);
}

/** A token that stays where it was is no reason to stop. */
export async function forgetToken(
  { dataDir, bootFile }: DeviceFlags,
  token: string,
  logger: Logger,
): Promise<void> {
  try {
    await rm(join(dataDir, TOKEN_FILE), { force: true });
    if (bootFile) await eraseToken(bootFile, token);
  } catch (error) {
    logger.warn(
      { error: messageOf(error) },
      "The join token could not be erased; revoke it, or erase it by hand",
    );
  }
}

/** Writes spaces over it where it lies: a new file would leave the old one's blocks on the card. */
async function eraseToken(path: string, token: string): Promise<void> {
  const before = (await unlessMissing(readFile(path, "latin1"))) ?? "";
  // It may be wrapped over several lines, or in UTF-16.
  const characters = [...token.replace(/\s/g, "")].map((each) => each.replace(".", "\\."));
  const after = before.replace(new RegExp(characters.join("[\\s\\0]*"), "g"), (found) =>
    found.replace(/[^\s\0]/g, " "),
  );
  if (after === before) return;
  const file = await open(path, "r+");
  try {
    await file.writeFile(after, "latin1");
    await file.sync();
  } finally {
    await file.close();
  }
}
