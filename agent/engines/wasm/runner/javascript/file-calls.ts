import { accessSync, constants, statfsSync } from "node:fs";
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
import { type Place, placeOf } from "../../wasip1/file-system.ts";
import type { Filestat } from "../../wasip1/filestat.ts";
import { decodePath } from "../../wasip1/guest-memory.ts";
import { writablePath } from "../../wasip1/open.ts";
import * as paths from "../../wasip1/path-operations.ts";
import { ROOT_FD } from "../../wasip1/wasi.ts";
import { type FileCalls, type FileStatus, OPEN_FLAGS } from "./host-interface.ts";

/** What has no file on the host is a directory that leads to mounts, or a standard stream. */
const VIRTUAL_MODES = { directory: 0o040555, pipe: 0o010600 };

/** A script's file calls use the same operations that confine a module. */
export function fileCalls(guest: Guest): FileCalls {
  const { descriptors, files } = guest;
  const open = (path: string, flags: number): number => {
    const bit = (name: keyof typeof OPEN_FLAGS, value: number): number =>
      flags & OPEN_FLAGS[name] ? value : 0;
    const unwanted = bit("O_RDWR", 1) ? 0 : bit("O_WRONLY", RIGHT.read) || RIGHT.write;
    return paths.openPath(guest, at(path, !bit("O_NOFOLLOW", 1)), {
      openFlags:
        bit("O_CREAT", OPEN.create) |
        bit("O_TRUNC", OPEN.truncate) |
        bit("O_EXCL", OPEN.exclusive) |
        bit("O_DIRECTORY", OPEN.directory),
      rights: { base: ALL_RIGHTS & ~unwanted, inheriting: 0 },
      flags: bit("O_APPEND", FD_FLAG.append) | bit("O_SYNC", FD_FLAG.sync),
    });
  };
  const withPlace = <T>(path: string, use: (place: Place) => T): T => {
    paths.statPath(guest, at(path, true));
    return files.at(files.root, at(path).path, true, use);
  };
  return {
    open,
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
    statfs: (path) =>
      withPlace(path, ({ hostPath }) => {
        if (hostPath === undefined)
          throw new Error(`statfs needs a path in a mount, and ${path} is on no disk`);
        const { type, bsize, blocks, bfree, bavail, files, ffree } = statfsSync(hostPath);
        return { type, bsize, blocks, bfree, bavail, files, ffree };
      }),
    access: (path, mode) =>
      withPlace(path, (place) => {
        if (mode & constants.W_OK) writablePath(place);
        if (place.hostPath !== undefined) accessSync(place.hostPath, mode);
      }),
    list(path) {
      const fd = open(path, OPEN_FLAGS.O_DIRECTORY);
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
    link: (from, to) => paths.link(guest, at(from), at(to)),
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

function statusOf({ type, onHost, ...stat }: Filestat): FileStatus {
  const virtualMode = VIRTUAL_MODES[type === FILETYPE.directory ? "directory" : "pipe"];
  return {
    dev: Number(stat.dev),
    mode: Number(onHost?.mode ?? virtualMode),
    nlink: Number(stat.nlink),
    blksize: Number(onHost?.blksize ?? 0),
    ino: Number(stat.ino),
    size: Number(stat.size),
    blocks: Number(onHost?.blocks ?? 0),
    atimeMs: msOf(stat.atimeNs),
    mtimeMs: msOf(stat.mtimeNs),
    ctimeMs: msOf(stat.ctimeNs),
    birthtimeMs: msOf(onHost?.birthtimeNs ?? 0n),
  };
}

/** A time in nanoseconds is too large for a number, so the whole milliseconds are split off first. */
function msOf(ns: bigint): number {
  return Number(ns / 1_000_000n) + Number(ns % 1_000_000n) / 1e6;
}
