// The host opens every directory of a path in turn, so a name in an open directory costs far less.
import {
  errno,
  fd_close,
  lookupflags,
  oflags,
  path_open,
  rights,
} from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";
import { utf8 } from "./bytes";
import { fromRoot, ROOT } from "./wasi";

const ALL_RIGHTS: u64 = ~0;
const result = memory.data(4);

/** A path, as WASI takes it: a name below an open directory. */
export class Location {
  directory: u32;
  name: Uint8Array;

  constructor(directory: u32, name: Uint8Array) {
    this.directory = directory;
    this.name = name;
  }
}

/** Keeps the directory of the latest path open, for the other files in it. */
export class Locator {
  private path: string = "";
  private fd: u32 = ROOT;

  /** A link at the location can't be followed, since it may lead above the directory. */
  locate(path: string): Location {
    const nameAt = path.lastIndexOf("/") + 1;
    const name = path.slice(nameAt);
    if (nameAt !== this.path.length || !path.startsWith(this.path))
      this.open(path.slice(0, nameAt));
    const isBelow = this.fd !== ROOT && name !== "" && name !== "..";
    return isBelow ? new Location(this.fd, utf8(name)) : new Location(ROOT, fromRoot(path));
  }

  /** A failure is left for the call with the whole path to report. The directory may be made later. */
  private open(path: string): void {
    if (this.fd !== ROOT) fd_close(this.fd);
    const name = fromRoot(path);
    const code = path_open(
      ROOT,
      lookupflags.SYMLINK_FOLLOW,
      name.dataStart,
      name.length,
      oflags.DIRECTORY,
      rights.PATH_OPEN | rights.PATH_CREATE_FILE | rights.PATH_FILESTAT_SET_SIZE,
      ALL_RIGHTS,
      0,
      result,
    );
    this.path = code === errno.SUCCESS ? path : "";
    this.fd = code === errno.SUCCESS ? load<u32>(result) : ROOT;
  }
}
