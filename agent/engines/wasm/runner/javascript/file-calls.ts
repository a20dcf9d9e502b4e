import {
  ALL_RIGHTS,
  FD_FLAG,
  FILETYPE,
  FOLLOW_SYMLINKS,
  OPEN,
  offsetFrom,
  RIGHT,
  SET_TIME,
  WasiError,
} from "../../wasip1/abi.ts";
import type { Guest } from "../../wasip1/call.ts";
import { openFor, print, statOf, sync } from "../../wasip1/fd-operations.ts";
import { placeOf } from "../../wasip1/file-system.ts";
import type { Filestat } from "../../wasip1/filestat.ts";
import { decodePath } from "../../wasip1/guest-memory.ts";
import * as paths from "../../wasip1/path-operations.ts";
import { ROOT_FD } from "../../wasip1/wasi.ts";
import type { FileCalls, FileStatus } from "./host-interface.ts";

const TYPES: Record<number, FileStatus["type"]> = {
  [FILETYPE.file]: "file",
  [FILETYPE.directory]: "directory",
  [FILETYPE.symlink]: "symlink",
};

/** A script's file calls use the same operations that confine a module. */
export function fileCalls(guest: Guest): FileCalls {
  const { descriptors, files } = guest;
  const open = (path: string, flags: string, openFlags = 0): number => {
    const [, mode, extras = ""] = /^([rwa])([sx+]*)$/.exec(flags) ?? [];
    if (!mode) throw new WasiError("EINVAL");
    const unwanted = extras.includes("+") ? 0 : mode === "r" ? RIGHT.write : RIGHT.read;
    return paths.openPath(guest, at(path, true), {
      openFlags:
        openFlags |
        (mode === "r" ? 0 : OPEN.create) |
        (mode === "w" ? OPEN.truncate : 0) |
        (extras.includes("x") ? OPEN.exclusive : 0),
      rights: { base: ALL_RIGHTS & ~unwanted, inheriting: 0 },
      flags: (mode === "a" ? FD_FLAG.append : 0) | (extras.includes("s") ? FD_FLAG.sync : 0),
    });
  };
  return {
    open: (path, flags) => open(path, flags),
    close(fd) {
      // Every path is resolved from the root's descriptor.
      if (fd === ROOT_FD) throw new WasiError("EBADF");
      descriptors.close(fd);
    },
    read(fd, into, position) {
      const { kind } = descriptors.get(fd);
      if (kind === "directory") throw new WasiError("EISDIR");
      if (kind === "stdin") return guest.stdin.read([bytesOf(into)]);
      return openFor(guest, fd, 0, RIGHT.read).file.read([bytesOf(into)], offsetOf(position));
    },
    write(fd, data, position) {
      const [descriptor, bytes] = [descriptors.get(fd), bytesOf(data)];
      if (descriptor.kind === "output") {
        print(guest, descriptor.stream, bytes);
        return bytes.length;
      }
      const { file, flags } = openFor(guest, fd, 0, RIGHT.write);
      return file.write([bytes], flags, offsetOf(position));
    },
    truncate: (fd, size) => openFor(guest, fd, 0, RIGHT.write).file.resize(offsetOf(size) ?? 0),
    sync: (fd) => sync(guest, fd, RIGHT.sync),
    fstat: (fd) => statusOf(statOf(guest, descriptors.get(fd))),
    stat: (path, followsLink) => statusOf(paths.statPath(guest, at(path, followsLink))),
    list(path) {
      const fd = open(path, "r", OPEN.directory);
      try {
        return files.list(placeOf(descriptors.directory(fd, 0).directory));
      } finally {
        descriptors.close(fd);
      }
    },
    mkdir: (path) => paths.createDirectory(guest, at(path)),
    rmdir: (path) => paths.removeDirectory(guest, at(path)),
    unlink: (path) => paths.unlinkFile(guest, at(path)),
    rename: (from, to) => paths.rename(guest, at(from), at(to)),
    symlink: (target, path) => paths.symlink(guest, decodePath(bytesOf(target)), at(path)),
    readlink: (path) => paths.readLink(guest, at(path)),
    setTimes: (path, atimeMs, mtimeMs) =>
      paths.setPathTimes(guest, at(path, true), {
        flags: SET_TIME.access | SET_TIME.modify,
        atimeNs: BigInt(Math.round(atimeMs * 1000)) * 1000n,
        mtimeNs: BigInt(Math.round(mtimeMs * 1000)) * 1000n,
      }),
  };
}

export function bytesOf(data: unknown): Uint8Array {
  return data instanceof Uint8Array ? data : Buffer.from(String(data));
}

/** The working directory is the root, so absolute and relative paths are resolved alike. */
function at(path: string, followsLink?: boolean): paths.PathAt {
  const relative = decodePath(bytesOf(path)).replace(/^\/+/, "./");
  const lookupFlags = followsLink === undefined ? undefined : followsLink ? FOLLOW_SYMLINKS : 0;
  return { fd: ROOT_FD, path: relative, lookupFlags };
}

function offsetOf(position: number | undefined): number | undefined {
  return position === undefined ? undefined : offsetFrom(BigInt(position));
}

function statusOf({
  type,
  size,
  dev,
  ino,
  nlink,
  atimeNs,
  mtimeNs,
  ctimeNs,
}: Filestat): FileStatus {
  return {
    type: TYPES[type] ?? "other",
    size: Number(size),
    dev: Number(dev),
    ino: Number(ino),
    nlink: Number(nlink),
    atimeMs: Number(atimeNs) / 1e6,
    mtimeMs: Number(mtimeNs) / 1e6,
    ctimeMs: Number(ctimeNs) / 1e6,
  };
}
