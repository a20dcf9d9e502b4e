import {
  dirent,
  fd_readdir,
  filetype,
  fstflags,
  path_create_directory,
  path_filestat_set_times,
} from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";
import { File } from "./file";
import { parentOf } from "./paths";
import { Status } from "./status";
import { fromRoot, ROOT, succeeded } from "./wasi";

const LISTING_BYTES: usize = 32768;
const DIRENT_BYTES: usize = 24;
const listing = heap.alloc(LISTING_BYTES);

export class Child {
  name: string = "";
  type: filetype = filetype.UNKNOWN;
}

/** Sorted by name. */
export function childrenOf(directory: File): Child[] {
  const children: Child[] = [];
  const used = memory.data(4);
  let cookie: u64 = 0;
  while (directory.check(fd_readdir(directory.fd, listing, LISTING_BYTES, cookie, used))) {
    const end = listing + load<usize>(used);
    for (let at = listing; at + DIRENT_BYTES <= end; ) {
      const entry = changetype<dirent>(at);
      const nameAt = at + DIRENT_BYTES;
      at = nameAt + entry.namlen;
      // An entry that is cut off comes again in the next batch.
      if (at > end) break;
      cookie = entry.next;
      const name = String.UTF8.decodeUnsafe(nameAt, entry.namlen);
      // A name that is not UTF-8 has no type. It counts as a file, so that the failure to open it is reported.
      const isUnreadable = entry.type === filetype.UNKNOWN && name.includes("\ufffd");
      if (name !== "." && name !== "..")
        children.push({ name, type: isUnreadable ? filetype.REGULAR_FILE : entry.type });
    }
    if (end < listing + LISTING_BYTES) break;
  }
  return children.sort((a: Child, b: Child): i32 => i32(a.name > b.name) - i32(a.name < b.name));
}

/** Makes the missing parents too. */
export function ensureDirectory(path: string): bool {
  if (path === "" || Status.ofPath(path).isDirectory) return true;
  if (!ensureDirectory(parentOf(path))) return false;
  const name = fromRoot(path);
  const code = path_create_directory(ROOT, name.dataStart, name.length);
  return Status.ofPath(path).isDirectory || succeeded(code, path);
}

/** Errors are ignored, because the directory may not exist and some file systems keep no times. */
export function trySetModified(path: string, timeNs: i64): void {
  const name = fromRoot(path);
  path_filestat_set_times(
    ROOT,
    0,
    name.dataStart,
    name.length,
    0,
    max(timeNs, 0),
    fstflags.SET_MTIM,
  );
}
