import { createHash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdir, open, readFile, rename, rm, stat } from "node:fs/promises";
import { dirname, sep } from "node:path";
import { codeOf, DunlinError, messageOf } from "../model/errors.ts";

/** Makes a directory that only this user can enter. */
export async function makePrivateDirectory(path: string): Promise<void> {
  try {
    await mkdir(path, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw new DunlinError(
      "BadRequest",
      `The directory ${path} can't be made: ${messageOf(error)}`,
      "Choose a --data-dir where this user may write.",
    );
  }
}

/** Flushes a file, or a directory's list of names, to the disk. */
export async function syncPath(path: string): Promise<void> {
  // Windows can't flush what it has opened for reading, nor open a directory for writing.
  if (process.platform === "win32") return;
  const handle = await open(path, "r");
  try {
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** After a power cut the file has its old content or the new, never a part. */
export async function writeFileDurably(
  path: string,
  data: Uint8Array | string,
  scratchDirectory: string = dirname(path),
): Promise<void> {
  const scratch = `${scratchDirectory}/${randomUUID()}.tmp`;
  try {
    const handle = await open(scratch, "wx", 0o600);
    try {
      await handle.writeFile(data);
      await handle.sync();
    } finally {
      await handle.close();
    }
    await rename(scratch, path);
  } catch (error) {
    await rm(scratch, { force: true });
    throw error;
  }
  await syncPath(dirname(path));
}

export async function unlessMissing<T>(attempt: Promise<T>): Promise<T | undefined> {
  try {
    return await attempt;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

export async function sizeOf(path: string): Promise<number | undefined> {
  return (await unlessMissing(stat(path)))?.size;
}

export async function readJsonFile<T>(path: string): Promise<T | undefined> {
  const text = await unlessMissing(readFile(path, "utf8"));
  try {
    return text === undefined ? undefined : (JSON.parse(text) as T);
  } catch {
    // The parser's message would quote the file, which may hold a key.
    throw new DunlinError("BadRequest", `${path} is damaged`, "Restore it from a backup.");
  }
}

export async function sha256OfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path)) hash.update(chunk as Buffer);
  return hash.digest("hex");
}

/** Whether the path is the directory or lies below it, by their spelling alone. */
export function contains(directory: string, path: string): boolean {
  return `${path}${sep}`.startsWith(directory.endsWith(sep) ? directory : directory + sep);
}
