import type { FileStatus } from "../host-interface.ts";
import { defineMethods, unsupported } from "./errors.ts";

export const FILE_TYPES = {
  S_IFMT: 0o170000,
  S_IFREG: 0o100000,
  S_IFDIR: 0o040000,
  S_IFLNK: 0o120000,
  S_IFCHR: 0o020000,
  S_IFBLK: 0o060000,
  S_IFIFO: 0o010000,
  S_IFSOCK: 0o140000,
};

const TYPE_TESTS = {
  isFile: FILE_TYPES.S_IFREG,
  isDirectory: FILE_TYPES.S_IFDIR,
  isSymbolicLink: FILE_TYPES.S_IFLNK,
  isCharacterDevice: FILE_TYPES.S_IFCHR,
  isBlockDevice: FILE_TYPES.S_IFBLK,
  isFIFO: FILE_TYPES.S_IFIFO,
  isSocket: FILE_TYPES.S_IFSOCK,
};

class FileType {
  declare isDirectory: () => boolean;
  declare isSymbolicLink: () => boolean;
  readonly #type: number;

  static {
    for (const [name, type] of Object.entries(TYPE_TESTS))
      defineMethods(FileType.prototype, {
        [name](this: FileType): boolean {
          return this.#type === type;
        },
      });
  }

  constructor(mode: number) {
    this.#type = mode & FILE_TYPES.S_IFMT;
  }
}

export class Stats extends FileType {
  declare size: number;
  declare dev: number;
  declare ino: number;

  static {
    // The device's users mean nothing in the sandbox.
    for (const name of ["uid", "gid", "rdev"])
      Object.defineProperty(Stats.prototype, name, {
        get() {
          throw unsupported(`Stats.${name}`);
        },
      });
  }

  constructor(status: FileStatus) {
    super(status.mode);
    Object.assign(this, status, {
      atime: new Date(Math.round(status.atimeMs)),
      mtime: new Date(Math.round(status.mtimeMs)),
      ctime: new Date(Math.round(status.ctimeMs)),
      birthtime: new Date(Math.round(status.birthtimeMs)),
    });
  }
}

export class Dirent extends FileType {
  readonly name: string;
  readonly parentPath: string;

  constructor(name: string, parentPath: string, mode: number) {
    super(mode);
    this.name = name;
    this.parentPath = parentPath;
  }

  /** The older name of `parentPath`. */
  get path(): string {
    return this.parentPath;
  }
}
