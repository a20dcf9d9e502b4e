import {
  errno,
  path_readlink,
  path_symlink,
  path_unlink_file,
} from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";
import { ensureDirectory } from "./directories";
import { parentOf } from "./paths";
import { warn } from "./report";
import { fromRoot, ROOT, succeeded } from "./wasi";

const TARGET_BYTES_MAX: usize = 4096;
const target = heap.alloc(TARGET_BYTES_MAX);
const used = memory.data(4);

/** Makes a symbolic link with the same target, in place of any file that is there. */
export function copyLink(sourcePath: string, copyPath: string): void {
  const source = fromRoot(sourcePath);
  const code = path_readlink(ROOT, source.dataStart, source.length, target, TARGET_BYTES_MAX, used);
  if (code === errno.NOTCAPABLE) {
    warn(`${sourcePath}: left out, since it is a link to an absolute path`);
    return;
  }
  if (!succeeded(code, sourcePath) || !ensureDirectory(parentOf(copyPath))) return;
  const copy = fromRoot(copyPath);
  path_unlink_file(ROOT, copy.dataStart, copy.length);
  succeeded(path_symlink(target, load<usize>(used), ROOT, copy.dataStart, copy.length), copyPath);
}

/** A copy replaces a link, and never writes through it. */
export function removeIfLink(path: string): void {
  const name = fromRoot(path);
  const code = path_readlink(ROOT, name.dataStart, name.length, target, TARGET_BYTES_MAX, used);
  if (code === errno.SUCCESS || code === errno.NOTCAPABLE)
    path_unlink_file(ROOT, name.dataStart, name.length);
}
