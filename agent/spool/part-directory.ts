import {
  chmod,
  constants,
  copyFile,
  link,
  lstat,
  mkdir,
  open,
  realpath,
  unlink,
  utimes,
} from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { contains, unlessMissing } from "../../core/platform/files.ts";
import { pathOfOpen } from "../../core/platform/host-files.ts";
import type { SpoolFile } from "./spool-files.ts";

/**
 * Puts the files that lie below `root` into an empty directory, at the same paths and with the same
 * times. A container may run as any user, and the data directory keeps the node's own users out.
 */
export async function fillPartDirectory(
  directory: string,
  root: string,
  files: readonly SpoolFile[],
  signal: AbortSignal,
): Promise<void> {
  const made = new Set([dirname(directory)]);
  const make = async (path: string): Promise<void> => {
    if (made.has(path)) return;
    await make(dirname(path));
    await mkdir(path, { recursive: true });
    await chmod(path, 0o777);
    made.add(path);
  };
  await make(directory);
  for (const file of files.filter(({ path }) => contains(root, path))) {
    signal.throwIfAborted();
    const target = join(directory, relative(root, file.path));
    await make(dirname(target));
    await unlessMissing(place(file, target));
  }
}

/**
 * Another task may swap a name in the spool for a symbolic link to anywhere on the node. So the file is
 * opened first, its real path is checked, and only that very file reaches the directory.
 */
async function place({ path }: SpoolFile, target: string): Promise<void> {
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const opened = pathOfOpen(file.fd, path);
    const stats = await file.stat();
    if (!stats.isFile() || (await realpath(opened)) !== path) return;
    // A hard link costs no disk, but needs the same mount and the right to write to the file.
    const linked = await link(path, target).then(
      () => lstat(target),
      () => undefined,
    );
    if (linked?.ino === stats.ino && linked.dev === stats.dev) return;
    if (linked) await unlink(target);
    await copyFile(opened, target, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
    await chmod(target, (stats.mode & 0o111) | 0o666);
    await utimes(target, stats.atime, stats.mtime);
  } finally {
    await file.close();
  }
}
