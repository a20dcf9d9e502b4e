import { readFile, stat } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { codeOf, DunlinError, messageOf } from "../core/model/errors.ts";
import { checkUploadSize } from "../core/model/uploads.ts";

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
    throw error instanceof DunlinError ? error : unreadable(path, error, hint);
  }
}

export function unreadable(path: string, error: unknown, hint: string): DunlinError {
  const code = codeOf(error) ?? "";
  const message = `Can't read ${path}: ${PROBLEMS[code] ?? messageOf(error)}`;
  return new DunlinError(code === "ENOENT" ? "NotFound" : "BadRequest", message, hint);
}
