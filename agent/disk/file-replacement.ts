import { fchmodSync, fsync, mkdirSync } from "node:fs";
import { type FileHandle, open, rename, rm } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { promisify } from "node:util";
import { codeOf } from "../../core/base/errors.ts";
import { HostDirectory, lookUp } from "../../core/platform/host-files.ts";
import { sha256 } from "../../core/platform/ids.ts";

const NEW_FILE_MODE = 0o644;
const NEW_DIRECTORY_MODE = 0o755;

export interface ReplacementOptions {
  /** Tells apart those who may replace the same file at once. Each must replace it only once at a time. */
  writer: string;
  /** Given the old file's permissions, or those of a new file, returns the permissions to set. */
  modeFor(oldMode: number, isNew: boolean): number;
}

/**
 * Replaces one of the device's own files by a synced rename, so that neither a reader nor a power
 * cut ever sees a part of it. A task that may write nearby can't redirect that with a link.
 */
export class FileReplacement {
  readonly #directory: HostDirectory;
  readonly #path: string;
  readonly #scratch: string;
  readonly #options: ReplacementOptions;

  /** `realPath` has no links in it. Its missing directories are made. */
  constructor(realPath: string, options: ReplacementOptions) {
    const name = basename(realPath);
    this.#directory = openOrMake(dirname(realPath));
    this.#path = this.#directory.at(name);
    // The name is always the same, so that what a power cut has left is removed the next time.
    this.#scratch = this.#directory.at(
      `.dunlin-${sha256(`${options.writer}/${name}`).slice(0, 16)}`,
    );
    this.#options = options;
  }

  /** Writes and syncs the new content beside the file. */
  async prepare(content: Uint8Array | AsyncIterable<Uint8Array>): Promise<void> {
    const old = lookUp(this.#path);
    if (old?.isDirectory()) throw Object.assign(new Error("it is a directory"), { code: "EISDIR" });
    if (old && !old.isFile() && !old.isSymbolicLink()) throw new Error("it is not a regular file");
    await rm(this.#scratch, { force: true });
    const file = await open(this.#scratch, "wx", 0o600);
    try {
      for await (const bytes of content instanceof Uint8Array ? [content] : content)
        await file.appendFile(bytes);
      const isNew = !old?.isFile();
      if (old && !isNew) await keepOwner(file, Number(old.uid), Number(old.gid));
      const oldMode = old && !isNew ? Number(old.mode) & 0o777 : NEW_FILE_MODE;
      await file.chmod(this.#options.modeFor(oldMode, isNew));
      await file.sync();
    } finally {
      await file.close();
    }
  }

  async commit(): Promise<void> {
    await rename(this.#scratch, this.#path);
    await syncDirectory(this.#directory);
  }

  /** Removes the new content, unless it has been committed. */
  async close(): Promise<void> {
    await rm(this.#scratch, { force: true }).catch(() => {});
    this.#directory.close();
  }
}

/** Deletes a file whose path has no links in it. */
export async function removeFile(realPath: string): Promise<void> {
  const directory = HostDirectory.openReal(dirname(realPath));
  try {
    await rm(directory.at(basename(realPath)), { force: true });
    await syncDirectory(directory);
  } finally {
    directory.close();
  }
}

function openOrMake(realPath: string): HostDirectory {
  try {
    return HostDirectory.openReal(realPath);
  } catch (error) {
    if (codeOf(error) !== "ENOENT" || dirname(realPath) === realPath) throw error;
  }
  const parent = openOrMake(dirname(realPath));
  try {
    const path = parent.at(basename(realPath));
    mkdirSync(path);
    const made = new HostDirectory(path);
    // The agent's umask would hide the files from the programs that they are for.
    fchmodSync(made.fd, NEW_DIRECTORY_MODE);
    return made;
  } finally {
    parent.close();
  }
}

/** Only root can give a file away, but any member of its group can keep that. */
async function keepOwner(file: FileHandle, uid: number, gid: number): Promise<void> {
  await file
    .chown(uid, gid)
    .catch(() => file.chown(-1, gid))
    .catch(() => {});
}

async function syncDirectory({ fd }: HostDirectory): Promise<void> {
  // Windows can't flush a directory.
  if (process.platform !== "win32") await promisify(fsync)(fd);
}
