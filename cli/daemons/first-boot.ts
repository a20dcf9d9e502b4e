import { readFile, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../core/base/errors.ts";
import { makePrivateDirectory, writeFileDurably } from "../../core/platform/files.ts";
import type { Logger } from "../../core/platform/logger.ts";
import { parseJoinToken } from "../../core/protocol/join-token.ts";
import type { DeviceFlags } from "../settings/agent-options.ts";

/** Carries a join token from an image to its use, and then erases it from Dunlin's files. */

export const TOKEN_FILE = "join-token";

/** The file gets the owner of the data directory, which is the agent's user. */
export async function saveToken(dataDirectory: string, token: string): Promise<void> {
  parseJoinToken(token);
  const { uid, gid } = await stat(dataDirectory);
  await writeFileDurably(join(dataDirectory, TOKEN_FILE), token, dataDirectory, { uid, gid });
}

export async function tokenFor({ join: given, dataDir }: DeviceFlags): Promise<string | undefined> {
  return given?.trim() || readFile(join(dataDir, TOKEN_FILE), "utf8").catch(() => undefined);
}

/** Runs as root, because the agent's user may not write to the boot partition. */
export async function moveToken({ join: given, dataDir, bootFile }: DeviceFlags): Promise<void> {
  const token = given?.trim();
  if (!token || !bootFile) return;
  await makePrivateDirectory(dataDir);
  await saveToken(dataDir, token);
  await eraseFromBootFile(bootFile, token);
}

/** Failing to erase the token only logs a warning, because the agent can still run. */
export async function eraseUsedToken(
  { dataDir, bootFile }: DeviceFlags,
  token: string,
  logger: Logger,
): Promise<void> {
  try {
    await rm(join(dataDir, TOKEN_FILE), { force: true });
    if (bootFile) await eraseFromBootFile(bootFile, token);
  } catch (error) {
    logger.warn(
      { error: messageOf(error) },
      "The join token could not be erased; revoke it, or erase it by hand",
    );
  }
}

/** Only a device with a boot file loads the text decoder. */
async function eraseFromBootFile(path: string, token: string): Promise<void> {
  await (await import("./erase-token.ts")).eraseToken(path, token);
}
