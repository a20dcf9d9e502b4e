import { randomUUID } from "node:crypto";
import { access, constants, type FileHandle, open, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { causeOf, DunlinError } from "../../core/base/errors.ts";
import type { Chunks } from "../../core/base/frames.ts";
import { scriptEngineOf } from "../../core/model/task/engines/script.ts";
import { checkFileSize, SMALL_FILES_BYTES_MAX } from "../../core/model/uploads.ts";
import type { Upload } from "../client/inputs.ts";
import { bundled } from "./scripts.ts";
import { readError, readUserFile } from "./user-files.ts";

/** Temporary files stay open until the command ends. */
const temporary: FileHandle[] = [];

/** A file that the user named. A large one stays on disk. */
export async function uploadOf(path: string, hint = "Check the path."): Promise<Upload> {
  const stats = path === "-" ? undefined : await stat(path).catch(() => undefined);
  if (!stats?.isFile() || stats.size <= SMALL_FILES_BYTES_MAX) return readUserFile(path, hint);
  checkFileSize(path, stats.size);
  await access(path, constants.R_OK).catch((error: unknown) => {
    throw readError(path, error, hint);
  });
  return { path };
}

/** A task's program as it is sent. */
export async function programOf(path: string, upload: Upload): Promise<Upload> {
  return scriptEngineOf(path) ? (await bundled(path, await bytesOf(upload))).bytes : upload;
}

export async function bytesOf(upload: Upload): Promise<Uint8Array> {
  if (upload instanceof Uint8Array) return upload;
  return "path" in upload ? readUserFile(upload.path) : upload.handle.readFile();
}

/** Collects bytes in memory or, once they are many, in a temporary file. */
export async function collectUpload(what: string, chunks: Chunks): Promise<Upload> {
  const pending: Uint8Array[] = [];
  let handle: FileHandle | undefined;
  let size = 0;
  for await (const chunk of chunks) {
    pending.push(chunk);
    size += chunk.length;
    checkFileSize(what, size);
    if (size <= SMALL_FILES_BYTES_MAX) continue;
    try {
      handle ??= await openTemporary();
      for (const bytes of pending.splice(0)) await handle.appendFile(bytes);
    } catch (error) {
      throw new DunlinError(
        "BadRequest",
        `Can't pack ${what} in ${tmpdir()}: ${causeOf(error)}`,
        "Set TMPDIR to a directory with enough space.",
      );
    }
  }
  return handle ? { handle } : Buffer.concat(pending);
}

/** The file loses its name at once, so that it is freed however the command ends. */
async function openTemporary(): Promise<FileHandle> {
  const path = join(tmpdir(), `dunlin-upload-${randomUUID()}`);
  const handle = await open(path, "ax+", 0o600);
  temporary.push(handle);
  await rm(path);
  return handle;
}
