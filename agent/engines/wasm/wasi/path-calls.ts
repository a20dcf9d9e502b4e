import {
  type BigIntStats,
  linkSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  readlinkSync,
  renameSync,
  rmdirSync,
  symlinkSync,
  unlinkSync,
} from "node:fs";
import { FILETYPE, FOLLOW_SYMLINKS, RIGHT, rightsFrom, WasiError } from "./abi.ts";
import type { Calls, Guest } from "./call.ts";
import { inodeOf } from "./disk-quota.ts";
import type { Place } from "./file-system.ts";
import { writeFilestat } from "./filestat.ts";
import { lookUp } from "./host-files.ts";
import { openAt, writablePath } from "./open.ts";

interface PathAt {
  fd: number;
  right: number;
  path: string;
  lookupFlags?: number;
}

/** Resolves a path from a directory descriptor. Without `lookupFlags`, a last link is never followed. */
function resolve<T>(
  { descriptors, files }: Guest,
  { fd, right, path, lookupFlags }: PathAt,
  use: (place: Place) => T,
): T {
  const follows =
    lookupFlags !== undefined && ((lookupFlags & FOLLOW_SYMLINKS) !== 0 || path.endsWith("/"));
  return files.at(descriptors.directory(fd, right).directory, path, follows, use);
}

function resolveBoth(
  guest: Guest,
  from: PathAt,
  to: PathAt,
  use: (from: Place, to: Place) => void,
): void {
  resolve(guest, from, (source) => resolve(guest, to, (target) => use(source, target)));
}

/** What is there, to be removed or renamed. */
function removable(place: Place): { hostPath: string; stats: BigIntStats } {
  if (place.isFixed) throw new WasiError("EBUSY");
  const stats = lookUp(place.hostPath);
  if (!stats) throw new WasiError("ENOENT");
  if (place.mustBeDirectory && !stats.isDirectory()) throw new WasiError("ENOTDIR");
  return { hostPath: writablePath(place), stats };
}

/** Makes a new name, and charges for it. */
function create({ metadata, quota }: Guest, place: Place, make: (hostPath: string) => void): void {
  if (metadata.at(place)) throw new WasiError("EEXIST");
  if (place.mustBeDirectory) throw new WasiError("ENOENT");
  const hostPath = writablePath(place);
  quota.create(hostPath, () => make(hostPath));
}

/** A hard link out of a read-only mount would make its files writable. */
function checkSameVolume(from: Place, to: Place): void {
  writablePath(to);
  if (from.volume !== to.volume) throw new WasiError("EXDEV");
}

export const pathCalls: Calls = {
  path_open(
    guest,
    memory,
    fd: number,
    lookupFlags: number,
    pathAt: number,
    pathLength: number,
    openFlags: number,
    base: bigint,
    inheriting: bigint,
    flags: number,
    resultAt: number,
  ) {
    const result = memory.view(resultAt, 4);
    const rights = { base: rightsFrom(base), inheriting: rightsFrom(inheriting) };
    const path = memory.path(pathAt, pathLength);
    const descriptor = resolve(guest, { fd, right: RIGHT.open, path, lookupFlags }, (place) =>
      openAt(guest, place, { parentFd: fd, openFlags, rights, flags }),
    );
    result.setUint32(0, guest.descriptors.add(descriptor), true);
  },

  path_filestat_get(
    guest,
    memory,
    fd: number,
    lookupFlags: number,
    pathAt: number,
    pathLength: number,
    resultAt: number,
  ) {
    resolve(
      guest,
      { fd, right: RIGHT.pathStat, path: memory.path(pathAt, pathLength), lookupFlags },
      (place) => {
        const stat = guest.metadata.at(place);
        if (!stat) throw new WasiError("ENOENT");
        if (place.mustBeDirectory && stat.type !== FILETYPE.directory)
          throw new WasiError("ENOTDIR");
        writeFilestat(memory, resultAt, stat);
      },
    );
  },
  path_filestat_set_times(
    guest,
    memory,
    fd: number,
    lookupFlags: number,
    pathAt: number,
    pathLength: number,
    atimeNs: bigint,
    mtimeNs: bigint,
    flags: number,
  ) {
    resolve(
      guest,
      { fd, right: RIGHT.pathSetTimes, path: memory.path(pathAt, pathLength), lookupFlags },
      (place) => {
        const hostPath = writablePath(place);
        guest.metadata.setTimes(
          { atimeNs, mtimeNs, flags },
          () => lstatSync(hostPath, { bigint: true }),
          (atime, mtime) => lutimesSync(hostPath, atime, mtime),
        );
      },
    );
  },

  path_create_directory(guest, memory, fd: number, pathAt: number, pathLength: number) {
    resolve(
      guest,
      { fd, right: RIGHT.createDirectory, path: memory.path(pathAt, pathLength) },
      (place) =>
        create(guest, { ...place, mustBeDirectory: false }, (hostPath) => mkdirSync(hostPath)),
    );
  },
  path_remove_directory(guest, memory, fd: number, pathAt: number, pathLength: number) {
    resolve(
      guest,
      { fd, right: RIGHT.removeDirectory, path: memory.path(pathAt, pathLength) },
      (place) => {
        const { hostPath, stats } = removable({ ...place, mustBeDirectory: true });
        rmdirSync(hostPath);
        guest.quota.unlinked(stats);
      },
    );
  },
  path_unlink_file(guest, memory, fd: number, pathAt: number, pathLength: number) {
    resolve(guest, { fd, right: RIGHT.unlink, path: memory.path(pathAt, pathLength) }, (place) => {
      const { hostPath, stats } = removable(place);
      if (stats.isDirectory()) throw new WasiError("EISDIR");
      unlinkSync(hostPath);
      guest.quota.unlinked(stats);
    });
  },

  path_rename(
    guest,
    memory,
    fd: number,
    fromAt: number,
    fromLength: number,
    toFd: number,
    toAt: number,
    toLength: number,
  ) {
    const source = { fd, right: RIGHT.renameSource, path: memory.path(fromAt, fromLength) };
    const target = { fd: toFd, right: RIGHT.renameTarget, path: memory.path(toAt, toLength) };
    resolveBoth(guest, source, target, (from, to) => {
      const { hostPath, stats } = removable({
        ...from,
        mustBeDirectory: from.mustBeDirectory || to.mustBeDirectory,
      });
      if (to.isFixed) throw new WasiError("EBUSY");
      checkSameVolume(from, to);
      const replaced = lookUp(to.hostPath);
      guest.quota.place(writablePath(to), () => renameSync(hostPath, writablePath(to)));
      if (replaced && inodeOf(replaced) !== inodeOf(stats)) guest.quota.unlinked(replaced);
    });
  },
  path_link(
    guest,
    memory,
    fd: number,
    lookupFlags: number,
    fromAt: number,
    fromLength: number,
    toFd: number,
    toAt: number,
    toLength: number,
  ) {
    const source = {
      fd,
      right: RIGHT.linkSource,
      path: memory.path(fromAt, fromLength),
      lookupFlags,
    };
    const target = { fd: toFd, right: RIGHT.linkTarget, path: memory.path(toAt, toLength) };
    resolveBoth(guest, source, target, (from, to) => {
      const type = guest.metadata.at(from)?.type;
      if (type === undefined) throw new WasiError("ENOENT");
      // Off Linux, `link` would follow a symbolic link on the host's terms.
      const wouldFollow = type === FILETYPE.symlink && process.platform !== "linux";
      if (type === FILETYPE.directory || wouldFollow) throw new WasiError("EPERM");
      checkSameVolume(from, to);
      create(guest, to, (hostPath) => linkSync(writablePath(from), hostPath));
    });
  },

  path_symlink(
    guest,
    memory,
    targetAt: number,
    targetLength: number,
    fd: number,
    pathAt: number,
    pathLength: number,
  ) {
    const target = memory.path(targetAt, targetLength);
    if (target.startsWith("/")) throw new WasiError("ENOTCAPABLE");
    resolve(guest, { fd, right: RIGHT.symlink, path: memory.path(pathAt, pathLength) }, (place) =>
      create(guest, place, (hostPath) => symlinkSync(target, hostPath)),
    );
  },
  path_readlink(
    guest,
    memory,
    fd: number,
    pathAt: number,
    pathLength: number,
    address: number,
    length: number,
    resultAt: number,
  ) {
    resolve(
      guest,
      { fd, right: RIGHT.readLink, path: memory.path(pathAt, pathLength) },
      (place) => {
        const type = guest.metadata.at(place)?.type;
        if (type !== FILETYPE.symlink || !place.hostPath)
          throw new WasiError(type === undefined ? "ENOENT" : "EINVAL");
        const target = Buffer.from(readlinkSync(place.hostPath)).subarray(0, length);
        memory.bytes(address, target.length).set(target);
        memory.setU32(resultAt, target.length);
      },
    );
  },
};
