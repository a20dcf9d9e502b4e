import { createWriteStream, rmSync } from "node:fs";
import { lstat, mkdir, open, realpath, rename, rm, stat } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { constants } from "node:os";
import { dirname, join, posix } from "node:path";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { causeOf, DunlinError, invalid } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { forEachConcurrently } from "../../core/platform/promises.ts";
import type { FileResumption } from "../client/inputs.ts";
import { retryStream } from "../client/retry.ts";
import { chunksUnlessSilent } from "../client/silence.ts";
import { showTransfer } from "../terminal/progress.ts";
import { type Copy, FILES_AT_ONCE, requireRecursive, WHEN_CUT } from "./copy.ts";

const SILENT_MS_MAX = 60_000;
const DEPTH_MAX = 100;

/** The files that are being written, which an interrupt must not leave behind. */
const partials = new Set<string>();

/** A piece of a file. A file that has changed since a cut starts again at the offset 0. */
interface Piece {
  offset: number;
  bytes: Uint8Array;
  mode: number;
}

export async function copyFromNode(copy: Copy, path: string, to: string): Promise<void> {
  const { IsDirectory } = await copy.client.nodeFiles(copy.node, path, { isFirstPageOnly: true });
  if (IsDirectory) requireRecursive(copy, path, to === "-");
  if (to === "-") return streamFile(copy, path, process.stdout);
  const isInto = /[\\/]$/.test(to) || (await stat(to).catch(() => undefined))?.isDirectory();
  const name = posix.basename(path);
  const target = isInto && name !== ".." ? join(to, name) : to;
  const found = await stat(target).catch(() => undefined);
  // A rename would put a regular file in the place of a pipe, or of a device such as /dev/null.
  if (!IsDirectory && found && !found.isFile())
    return writing(target, streamFile(copy, path, createWriteStream(target)));
  process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
  if (IsDirectory) await saveTree(copy, path, target, 0);
  else await saveFile(copy, path, found ? await realpath(target) : target);
}

function interrupt(signal: NodeJS.Signals): void {
  for (const partial of partials) rmSync(partial, { force: true });
  process.exit(128 + constants.signals[signal]);
}

async function saveTree(copy: Copy, path: string, target: string, depth: number): Promise<void> {
  const { Items } = await copy.client.nodeFiles(copy.node, path);
  await writing(target, mkdir(target, { recursive: true }));
  const files: string[] = [];
  for (const { Name, Type } of Items) {
    // A node must not choose a place outside the directory.
    if (/^\.{0,2}$|\//.test(Name) || depth > DEPTH_MAX)
      throw invalid(`${copy.node} lists ${quote(Name)} in ${path}`, "Copy its files one by one.");
    const isUnusable = process.platform === "win32" && /[\\:]/.test(Name);
    if (Type === "file" && !isUnusable) files.push(Name);
    else if (Type === "directory" && !isUnusable)
      await saveTree(copy, posix.join(path, Name), join(target, Name), depth + 1);
    else copy.done.Skipped.push(posix.join(path, Name));
  }
  await forEachConcurrently(files, FILES_AT_ONCE, new AbortController().signal, (name) =>
    saveFile(copy, posix.join(path, name), join(target, name)),
  );
}

/** The file is replaced only once it is whole. An existing file keeps its permissions. */
async function saveFile(copy: Copy, path: string, target: string): Promise<void> {
  const partial = join(dirname(target), `.dunlin-${crypto.randomUUID()}.partial`);
  await writing(target, mkdir(dirname(target), { recursive: true }));
  partials.add(partial);
  const file = await writing(target, open(partial, "wx", 0o600));
  try {
    let end = { bytes: 0, mode: 0o600 };
    for await (const { offset, bytes, mode } of piecesOf(copy, path)) {
      if (offset < end.bytes) await file.truncate(0);
      for (let at = 0; at < bytes.length; )
        at += (await writing(target, file.write(bytes, at, undefined, offset + at))).bytesWritten;
      end = { bytes: offset + bytes.length, mode };
    }
    const old = await lstat(target).catch(() => undefined);
    // Only root can give a file away.
    if (old?.isFile()) await file.chown(old.uid, old.gid).catch(() => {});
    await file.chmod(old?.isFile() ? old.mode & 0o777 : end.mode & ~process.umask());
    await writing(target, file.sync());
    await writing(target, rename(partial, target));
    copy.done.Files++;
    copy.done.Bytes += end.bytes;
  } finally {
    await file.close();
    await rm(partial, { force: true });
    partials.delete(partial);
  }
}

async function streamFile(copy: Copy, path: string, stream: Writable): Promise<void> {
  async function* content(): AsyncGenerator<Uint8Array> {
    for await (const { offset, bytes } of piecesOf(copy, path)) {
      if (offset < copy.done.Bytes)
        throw new DunlinError("BadRequest", `${path} changed while the link was cut`, "Try again.");
      copy.done.Bytes += bytes.length;
      yield bytes;
    }
  }
  await pipeline(content, stream, { end: stream !== process.stdout });
  copy.done.Files++;
}

/** Goes on after a cut from where it was. The first piece of each attempt is empty. */
function piecesOf({ client, node }: Copy, path: string): AsyncGenerator<Piece> {
  let resume: FileResumption | undefined;
  let furthest = 0;
  return retryStream<Piece>(WHEN_CUT, async function* (madeProgress) {
    const response = await client.readNodeFile(node, path, resume);
    const { etag = "", "content-length": length, "dunlin-mode": digits } = response.headers;
    const mode = Number.parseInt(String(digits), 8) & 0o777;
    resume = { tag: etag, offset: response.statusCode === 206 ? (resume?.offset ?? 0) : 0 };
    const totalBytes = resume.offset + Number(length);
    yield { offset: resume.offset, bytes: new Uint8Array(), mode };
    for await (const bytes of chunksOf(response, path)) {
      yield { offset: resume.offset, bytes, mode };
      resume.offset += bytes.length;
      // A file that keeps changing and starting again must not be tried for ever.
      if (resume.offset > furthest) madeProgress();
      furthest = Math.max(furthest, resume.offset);
      showTransfer("Downloaded", resume.offset, totalBytes, posix.basename(path));
    }
    if (resume.offset !== totalBytes) throw cut(path);
  });
}

async function* chunksOf(response: IncomingMessage, path: string): AsyncGenerator<Buffer> {
  try {
    yield* chunksUnlessSilent(response, "the node", SILENT_MS_MAX);
  } catch {
    throw cut(path);
  }
}

function cut(path: string): DunlinError {
  const hint = "Check the node's link and its traffic budget.";
  return new DunlinError("ServiceUnavailable", `The copy of ${path} was cut`, hint);
}

function writing<T>(target: string, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    if (error instanceof DunlinError) throw error;
    const message = `${target} can't be written (${causeOf(error)})`;
    throw new DunlinError("BadRequest", message, "Choose another place.");
  });
}
