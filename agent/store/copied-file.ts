import { readFile } from "node:fs/promises";
import { codeOf, messageOf } from "../../core/base/errors.ts";
import { unlessMissing, writeFileDurably } from "../../core/platform/files.ts";
import type { Logger } from "../../core/platform/logger.ts";

/** Each file that a device needs to rejoin has a copy beside it, because SD cards lose data. */

export function copyPathOf(path: string): string {
  return `${path}.copy`;
}

/** Reads the file and its copy. An unreadable one counts as empty if the other has text. */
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

/** Rewrites whichever of the two differs from `good`. A failed write is only logged. */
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

/** Corrupt bytes rarely form valid UTF-8 and valid JSON, so either fault counts as damage. */
export function parseIntactJson(text: string | undefined): unknown {
  try {
    return text === undefined || text.includes("\ufffd") ? undefined : JSON.parse(text);
  } catch {
    return undefined;
  }
}
