import { isUtf8 } from "node:buffer";
import { lstatSync, type Stats } from "node:fs";
import { readdir, readlink } from "node:fs/promises";
import { join, posix } from "node:path";
import { codeOf } from "../base/errors.ts";
import type { Chunks } from "../base/frames.ts";
import type { TreeChanges } from "../base/tree-changes.ts";
import { KiB } from "../base/units.ts";
import { readPart } from "./files.ts";
import { shareEventLoop } from "./time-slices.ts";
import { childPath, pathAsText, SET_ID_BITS, staysInTree } from "./tree-names.ts";

/** Chunks are large, since each one goes through the thread pool. */
export const CHUNK_BYTES = 128 * KiB;

/** Linux allows a path 4,096 bytes, and the directory that the tree is unpacked in takes some. */
const NAME_BYTES_MAX = 3500;

/** A file if it has content, a symbolic link if it has a target, and otherwise a directory. */
export interface ArchiveEntry {
  name: string;
  content?: { size: number; read(): Chunks };
  linkTarget?: string;
  mode?: number;
  mtimeMs?: number;
  /** The path on this machine, as bytes if it is not UTF-8. */
  path?: string | Buffer;
}

export type WalkedEntry = ArchiveEntry & { path: string | Buffer };

export type Entries = AsyncIterable<ArchiveEntry> | Iterable<ArchiveEntry>;

export interface WalkOptions {
  changes?: TreeChanges;
  /** The directory's path as the links' creator saw it. An absolute link below it becomes relative. */
  seenAs?: string;
}

interface Child {
  /** The path from the root, split into names. */
  names: string[];
  path: string | Buffer;
  isEncoded: boolean;
}

/** A directory's tree, each directory before its files. Each entry's name starts with `prefix`. */
export async function* treeEntries(
  directory: string,
  prefix: string,
  { changes, seenAs }: WalkOptions = {},
): AsyncGenerator<WalkedEntry> {
  if (prefix !== "") yield { name: prefix, path: directory };
  const pending = await childrenOf(directory, []);
  for (let child = pending.pop(); child; child = pending.pop()) {
    await shareEventLoop();
    const { names, path } = child;
    const name = [...(prefix === "" ? [] : [prefix]), ...names].join("/");
    if (Buffer.byteLength(name) > NAME_BYTES_MAX) {
      changes?.note("tooLong", name);
      continue;
    }
    let stats: Stats;
    let linkTarget: string | undefined;
    try {
      stats = lstatSync(path);
      if (stats.isSymbolicLink()) linkTarget = await targetOf(directory, child, seenAs);
    } catch (error) {
      // Deno replaces the bytes that are not UTF-8, and then finds no such file.
      const isUnreadable = name.includes("\uFFFD") || /not valid UTF-8/.test(String(error));
      if (!isUnreadable && codeOf(error) !== "ENAMETOOLONG") throw error;
      changes?.note(isUnreadable ? "unreadableName" : "tooLong", name);
      continue;
    }
    if (stats.isSymbolicLink() ? !linkTarget : !stats.isFile() && !stats.isDirectory()) {
      changes?.note(stats.isSymbolicLink() ? "outsideLink" : "specialFile", name);
      continue;
    }
    if (child.isEncoded) changes?.note("encodedName", name);
    const { size, mode, mtimeMs } = stats;
    const entry = { name, path, linkTarget, mode: mode & 0o777, mtimeMs };
    if (stats.isFile()) {
      if (mode & SET_ID_BITS) changes?.note("setId", name);
      // A file that has grown since it was measured is read only as far as its entry says.
      const read = (): Chunks =>
        readPart(path, 0, size, { chunkBytes: CHUNK_BYTES, isRetained: true });
      yield { ...entry, content: { size, read } };
    } else yield entry;
    if (stats.isDirectory()) for (const each of await childrenOf(path, names)) pending.push(each);
  }
}

/** The children in reverse order of their names, so that the first can be popped. */
async function childrenOf(directory: string | Buffer, above: string[]): Promise<Child[]> {
  const listed = await readdir(directory, "buffer");
  // With one character for each byte, names sort as bytes do, and far faster than buffers.
  const found: string[] = [];
  for (const name of listed) {
    await shareEventLoop();
    found.push(Buffer.from(name).toString("latin1"));
  }
  let taken: Set<string> | undefined;
  const children: Child[] = [];
  for (const raw of found.sort().reverse()) {
    await shareEventLoop();
    const bytes = Buffer.from(raw, "latin1");
    const isEncoded = !isUtf8(bytes);
    let name = pathAsText(bytes);
    if (isEncoded) {
      // Another file may really have the encoded name.
      taken ??= new Set(
        listed.filter((each) => isUtf8(each)).map((each) => `${Buffer.from(each)}`),
      );
      while (taken.has(name)) name += "~";
      taken.add(name);
    }
    const isText = typeof directory === "string" && !isEncoded;
    const path = isText ? `${directory}/${name}` : childPath(directory, bytes);
    children.push({ names: [...above, name], path, isEncoded });
  }
  return children;
}

/** A link's target, or nothing if the link may lead outside the tree. */
async function targetOf(
  root: string,
  { path, names }: Child,
  seenAs?: string,
): Promise<string | undefined> {
  let target = pathAsText(Buffer.from(await readlink(path, "buffer")));
  const parents = names.slice(0, -1);
  // `relative` removes each `..` as text, which changes the meaning after a link.
  if (seenAs !== undefined && target.startsWith("/") && !target.split("/").includes(".."))
    target = posix.relative(posix.join(seenAs, ...parents), target) || ".";
  const isDirectory = (each: string[]): boolean => {
    try {
      return lstatSync(join(root, ...each)).isDirectory();
    } catch {
      return false;
    }
  };
  return staysInTree(target, parents, isDirectory) ? target : undefined;
}
