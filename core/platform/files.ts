import { createHash, randomUUID } from "node:crypto";
import { closeSync, linkSync, openSync, readSync, statSync, writeFileSync } from "node:fs";
import {
  constants,
  copyFile,
  mkdir,
  open,
  readFile,
  rename,
  rm,
  writeFile,
} from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, sep } from "node:path";
import { codeOf, DunlinError, messageOf } from "../base/errors.ts";
import type { Chunks } from "../base/frames.ts";
import { KiB } from "../base/units.ts";
import { shareEventLoop } from "./time-slices.ts";

const READ_BYTES = 256 * KiB;
/** Up to this size a file is read or written without the thread pool, which costs ten times as much. */
const SMALL_FILE_BYTES_MAX = 128 * KiB;

export interface Owner {
  uid: number;
  gid: number;
}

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
export async function syncPath(path: string | Buffer): Promise<void> {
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
  owner?: Owner,
): Promise<void> {
  const scratch = `${scratchDirectory}/${randomUUID()}.tmp`;
  try {
    const handle = await open(scratch, "wx", 0o600);
    try {
      if (owner) await handle.chown(owner.uid, owner.gid);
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

/** Makes a hard link, or a copy where the file system has no hard links. */
export async function linkOrCopy(path: string, target: string): Promise<void> {
  try {
    linkSync(path, target);
  } catch (error) {
    if (codeOf(error) === "EEXIST") throw error;
    await copyFile(path, target, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
  }
}

export async function unlessMissing<T>(attempt: Promise<T>): Promise<T | undefined> {
  try {
    return await attempt;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Every job calls this, and the thread pool costs many times as much as a synchronous `stat`. */
export async function sizeOf(path: string): Promise<number | undefined> {
  return statSync(path, { throwIfNoEntry: false })?.size;
}

export async function exists(path: string): Promise<boolean> {
  return (await sizeOf(path)) !== undefined;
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

/** Reads part of a file. Without `isRetained`, each chunk is valid only until the next is read. */
export async function* readRange(
  path: string | Buffer,
  start: number,
  length: number,
  { chunkBytes = READ_BYTES, isRetained = false } = {},
): AsyncGenerator<Uint8Array> {
  const handle = await open(path);
  try {
    let buffer: Buffer | undefined;
    for (let done = 0; done < length; ) {
      const wanted = Math.min(length - done, chunkBytes);
      if (!buffer || isRetained) buffer = Buffer.allocUnsafe(wanted);
      const { bytesRead } = await handle.read(buffer, 0, wanted, start + done);
      if (bytesRead === 0) throw becameShorter(path);
      done += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await handle.close();
  }
}

/** Like `readRange`, but a small part comes as one chunk, which is read without the thread pool. */
export function readPart(
  path: string | Buffer,
  start: number,
  length: number,
  options?: Parameters<typeof readRange>[3],
): Chunks {
  return length <= SMALL_FILE_BYTES_MAX
    ? [readRangeSync(path, start, length)]
    : readRange(path, start, length, options);
}

function readRangeSync(path: string | Buffer, start: number, length: number): Buffer {
  const buffer = Buffer.allocUnsafe(length);
  // Opening a FIFO that has taken the file's place would otherwise block the process.
  const fd = openSync(path, constants.O_RDONLY | (constants.O_NONBLOCK ?? 0));
  try {
    for (let done = 0; done < length; ) {
      const bytesRead = readSync(fd, buffer, done, length - done, start + done);
      if (bytesRead === 0) throw becameShorter(path);
      done += bytesRead;
    }
    return buffer;
  } finally {
    closeSync(fd);
  }
}

/** Creates a file that must not exist yet. */
export async function writeNewFile(path: string, content: Chunks, mode?: number): Promise<void> {
  const chunks = (async function* () {
    yield* content;
  })();
  const held: Uint8Array[] = [];
  for (let bytes = 0; bytes <= SMALL_FILE_BYTES_MAX; ) {
    const next = await chunks.next();
    if (next.done) return writeFileSync(path, Buffer.concat(held), { mode, flag: "wx" });
    held.push(next.value);
    bytes += next.value.length;
  }
  const whole = async function* (): AsyncGenerator<Uint8Array> {
    yield* held.splice(0);
    yield* chunks;
  };
  await writeFile(path, whole(), { mode, flag: "wx" }).finally(() => chunks.return());
}

function becameShorter(path: string | Buffer): Error {
  return new Error(`${path} became shorter while it was read`);
}

export async function sha256OfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  await shareEventLoop();
  for await (const chunk of readPart(path, 0, statSync(path).size)) hash.update(chunk);
  return hash.digest("hex");
}

/** Whether the path is the directory or lies below it, by their spelling alone. */
export function contains(directory: string, path: string): boolean {
  return `${path}${sep}`.startsWith(directory.endsWith(sep) ? directory : directory + sep);
}

/** A container's user may have no home directory, and then gets `/`, as at a login. */
export function homeDirectory(): string {
  try {
    return homedir();
  } catch {
    return "/";
  }
}
