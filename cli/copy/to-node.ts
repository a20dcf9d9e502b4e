import { createReadStream } from "node:fs";
import { access, constants, readdir, stat } from "node:fs/promises";
import { basename, join, posix, resolve } from "node:path";
import { Readable } from "node:stream";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { readRange } from "../../core/platform/files.ts";
import { forEachConcurrently } from "../../core/platform/promises.ts";
import { retryRequest } from "../client/retry.ts";
import { readError } from "../input/user-files.ts";
import { showTransfer } from "../terminal/progress.ts";
import { type Copy, FILES_AT_ONCE, requireRecursive, WHEN_CUT } from "./copy.ts";

export async function copyToNode(copy: Copy, from: string, path: string): Promise<void> {
  const found = from === "-" ? undefined : await reading(from, stat(from));
  if (found?.isDirectory()) requireRecursive(copy, from);
  const isInto = (await isDirectoryOn(copy, path)) || path.endsWith("/");
  if (!found && isInto) throw invalid(`${path} is a directory`, "Name the file to write.");
  const target = isInto ? posix.join(path, basename(resolve(from))) : path;
  if (found?.isDirectory()) await sendTree(copy, from, target);
  else if (found?.isFile()) await sendFile(copy, from, target);
  else await sendStream(copy, found ? createReadStream(from) : process.stdin, target);
}

async function isDirectoryOn({ client, node }: Copy, path: string): Promise<boolean> {
  try {
    return (await client.nodeFiles(node, path, { isFirstPageOnly: true })).IsDirectory;
  } catch (error) {
    // A write has the better message for a path that is not allowed.
    if (error instanceof DunlinError && ["NotFound", "Forbidden"].includes(error.code))
      return false;
    throw error;
  }
}

async function sendTree(copy: Copy, directory: string, target: string): Promise<void> {
  const files: string[] = [];
  for (const entry of await reading(directory, readdir(directory, { withFileTypes: true }))) {
    const path = join(directory, entry.name);
    if (entry.isDirectory()) await sendTree(copy, path, posix.join(target, entry.name));
    else if (entry.isFile()) files.push(entry.name);
    else copy.done.Skipped.push(path);
  }
  await forEachConcurrently(files, FILES_AT_ONCE, new AbortController().signal, (name) =>
    sendFile(copy, join(directory, name), posix.join(target, name)),
  );
}

async function sendFile({ client, node, done }: Copy, path: string, target: string): Promise<void> {
  await reading(path, access(path, constants.R_OK));
  const { size, mode } = await reading(path, stat(path));
  async function* content(): AsyncGenerator<Uint8Array> {
    let sent = 0;
    for await (const bytes of readRange(path, 0, size, { isRetained: true })) {
      yield bytes;
      sent += bytes.length;
      showTransfer("Sent", sent, size, basename(path));
    }
  }
  await retryRequest(WHEN_CUT, () => {
    const body = Readable.from(content(), { objectMode: false });
    return client
      .writeNodeFile(node, target, body, { bytes: size, mode: mode & 0o755 })
      .finally(() => body.destroy());
  });
  done.Files++;
  done.Bytes += size;
}

/** A stream can't be read again, so a cut is not retried. */
async function sendStream(copy: Copy, stream: Readable, target: string): Promise<void> {
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const bytes of stream) {
      copy.done.Bytes += bytes.length;
      yield bytes;
    }
  }
  await copy.client
    .writeNodeFile(copy.node, target, Readable.from(counted(), { objectMode: false }))
    .finally(() => stream.destroy());
  copy.done.Files++;
}

function reading<T>(path: string, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    throw readError(path, error, "Check the path.");
  });
}
