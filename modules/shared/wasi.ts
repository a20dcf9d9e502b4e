// What the calls on files and on directories have in common.
import {
  errno,
  errnoToString,
} from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";
import { utf8 } from "./bytes";
import { reportError } from "./report";

/** Dunlin opens `/` for a guest with mounts, as the first descriptor after the standard streams. */
export const ROOT: u32 = 3;

/** WASI takes no absolute paths. */
export function fromRoot(path: string): Uint8Array {
  let start = 0;
  while (path.charAt(start) === "/") start++;
  return utf8(start > 0 && start === path.length ? "." : path.slice(start));
}

/** Reports an error about `path` if the call failed. */
export function succeeded(code: errno, path: string): bool {
  if (code !== errno.SUCCESS) reportError(`${path}: ${explain(code)}`);
  return code === errno.SUCCESS;
}

function explain(code: errno): string {
  if (code === errno.NOENT) return "no such file or directory";
  if (code === errno.BADF) return "no such file or directory, as the job has no inputs";
  if (code === errno.ACCES || code === errno.PERM) return "permission denied";
  if (code === errno.NOTCAPABLE) return "not among the job's inputs and results";
  if (code === errno.ROFS) return "read-only";
  if (code === errno.NOTDIR) return "not a directory";
  if (code === errno.ISDIR) return "is a directory";
  if (code === errno.LOOP) return "is a symbolic link that can't be followed";
  if (code === errno.NOSPC) return "no space left on the device";
  return `failed with E${errnoToString(code)}`;
}
