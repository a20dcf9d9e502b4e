import { readFile, stat } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { codeOf, DunlinError, messageOf } from "../core/model/errors.ts";
import { formatBytes } from "../core/model/resources.ts";
import { UPLOAD_BYTES_MAX } from "../core/model/uploads.ts";

const PROBLEMS: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a directory",
  EACCES: "this user may not read it",
};

/** Reads a file that the user named, or standard input for `-`. */
export async function readUserFile(path: string, hint = "Check the path."): Promise<Uint8Array> {
  if (path === "-") return buffer(process.stdin);
  try {
    checkUploadSize(path, (await stat(path)).size);
    return await readFile(path);
  } catch (error) {
    if (error instanceof DunlinError) throw error;
    const problem = PROBLEMS[codeOf(error) ?? ""] ?? messageOf(error);
    throw new DunlinError("BadRequest", `Can't read ${path}: ${problem}`, hint);
  }
}

export function checkUploadSize(what: string, bytes: number): void {
  if (bytes <= UPLOAD_BYTES_MAX) return;
  throw new DunlinError(
    "TooLarge",
    `${what} is larger than the ${formatBytes(UPLOAD_BYTES_MAX)} that can be sent with a job`,
    "Leave large data on the node, and mount it from there.",
  );
}
