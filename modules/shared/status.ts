import {
  errno,
  fd_filestat_get,
  filestat,
  filetype,
  lookupflags,
  path_filestat_get,
} from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";
import { fromRoot, ROOT } from "./wasi";

const answer = changetype<filestat>(memory.data(64));

/** The metadata of a file or directory. The other fields are valid only if `error` is 0. */
export class Status {
  error: errno;
  isDirectory: bool;
  size: i64 = answer.size;
  modifiedNs: i64 = answer.mtim;
  private device: u64 = answer.dev;
  private inode: u64 = answer.ino;

  /** Follows symbolic links. */
  static ofPath(path: string): Status {
    const name = fromRoot(path);
    const follow = lookupflags.SYMLINK_FOLLOW;
    return new Status(path_filestat_get(ROOT, follow, name.dataStart, name.length, answer));
  }

  static ofDescriptor(fd: u32): Status {
    return new Status(fd_filestat_get(fd, answer));
  }

  private constructor(error: errno) {
    this.error = error;
    this.isDirectory = error === errno.SUCCESS && answer.filetype === filetype.DIRECTORY;
  }

  get isMissing(): bool {
    return this.error === errno.NOENT;
  }

  isSameAs(other: Status): bool {
    const bothExist = this.error === errno.SUCCESS && other.error === errno.SUCCESS;
    return bothExist && this.device === other.device && this.inode === other.inode;
  }
}
