import { readFile } from "node:fs/promises";
import { codeOf, messageOf } from "../../core/base/errors.ts";
import { unlessMissing, writeFileDurably } from "../../core/platform/files.ts";
import type { Logger } from "../../core/platform/logger.ts";

/** A file that a device can't rejoin without has a second copy beside it, since SD cards lose data. */

export function copyPathOf(path: string): string {
  return `${path}.copy`;
}

/** The text of the file and of its copy. One that the disk can't read counts as empty if the other has text. */
export async function readWithCopy(path: string): Promise<(string | undefined)[]> {
  const reads = await Promise.allSettled(
    [path, copyPathOf(path)].map((each) => unlessMissing(readFile(each, "utf8"))),
  );
  const hasText = reads.some((read) => read.status === "fulfilled" && read.value);
  return reads.map((read) => {
    if (read.status === "fulfilled") return read.value;
    if (hasText && codeOf(read.reason) !== "EACCES") return "";
    throw read.reason;
  });
}

/** The file is written first and is preferred, so a power cut between the two writes loses nothing. */
export async function writeWithCopy(path: string, text: string): Promise<void> {
  await writeFileDurably(path, text);
  // The change has taken effect, and the next start brings the copy up to date.
  await writeFileDurably(copyPathOf(path), text).catch(() => {});
}

/** Writes the good text over whichever of the two differs. A full disk is no reason not to go on with it. */
export async function repairWithCopy(path: string, good: string, logger: Logger): Promise<void> {
  try {
    const [text, copy] = await readWithCopy(path);
    if (text !== good) {
      logger.warn({ path }, "A file is missing or damaged, and is restored from its copy");
      await writeFileDurably(path, good);
    } else if (copy !== good) {
      if (copy !== undefined)
        logger.warn({ path }, "The copy of a file is out of date or damaged, and is written again");
      await writeFileDurably(copyPathOf(path), good);
    }
  } catch (error) {
    logger.warn({ path, error: messageOf(error) }, "Could not write a file or its copy");
  }
}

/** Damage seldom stays within the characters that JSON text can hold. */
export function parseIntactJson(text: string | undefined): unknown {
  try {
    return text === undefined || text.includes("\ufffd") ? undefined : JSON.parse(text);
  } catch {
    return undefined;
  }
}
