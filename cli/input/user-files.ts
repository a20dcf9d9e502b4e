import { accessSync, constants } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import type { Readable } from "node:stream";
import { causeOf, codeOf, DunlinError } from "../../core/base/errors.ts";
import { checkUploadSize } from "../../core/model/uploads.ts";

/** Reads a file that the user named, or standard input for `-`. */
export async function readUserFile(path: string, hint = "Check the path."): Promise<Uint8Array> {
  if (path === "-") return readStdin();
  try {
    checkUploadSize(path, (await stat(path)).size);
    return await readFile(path);
  } catch (error) {
    throw error instanceof DunlinError ? error : readError(path, error, hint);
  }
}

/** Reads standard input to its end, or until it is too large to send. */
export async function readStdin(
  stdin: Readable = process.stdin,
  onData?: () => void,
): Promise<Uint8Array> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stdin as AsyncIterable<Buffer>) {
    onData?.();
    chunks.push(chunk);
    size += chunk.length;
    checkUploadSize("Standard input", size);
  }
  return Buffer.concat(chunks);
}

export async function readUserText(path: string, hint?: string): Promise<string> {
  return decodeUserFile(await readUserFile(path, hint), path);
}

/** The decoder is loaded on first use, because every command imports this file. */
export async function decodeUserFile(bytes: Uint8Array, path: string): Promise<string> {
  const { decodeText } = await import("../../core/base/text.ts");
  return decodeText(bytes, path === "-" ? "Standard input" : path);
}

export function readError(path: string, error: unknown, hint: string): DunlinError {
  const message = `Can't read ${path}: ${causeOf(error)}`;
  return new DunlinError(codeOf(error) === "ENOENT" ? "NotFound" : "BadRequest", message, hint);
}

export function isReadable(path: string): boolean {
  try {
    accessSync(path, constants.R_OK);
    return true;
  } catch {
    return false;
  }
}
