import {
  type BigIntStats,
  chmodSync,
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
import { lookUp } from "../../../../core/platform/host-files.ts";
import { FILETYPE, FOLLOW_SYMLINKS, OPEN, RIGHT, WasiError } from "./abi.ts";
import type { Guest } from "./call.ts";
import { inodeOf } from "./disk-quota.ts";
import type { Place } from "./file-system.ts";
import type { Filestat, TimeChange } from "./filestat.ts";
import { type OpenRequest, openAt, writablePath } from "./open.ts";

/** The operations on paths that both versions of WASI share. */

export interface PathAt {
  fd: number;
  path: string;
  lookupFlags?: number;
}

type Lookup = PathAt & { right: number };

/** Resolves a path from a directory descriptor. Without `lookupFlags`, a final link is not followed. */
function resolve<T>(
  { descriptors, files }: Guest,
  { fd, right, path, lookupFlags }: Lookup,
  use: (place: Place) => T,
): T {
  const follows =
    lookupFlags !== undefined && ((lookupFlags & FOLLOW_SYMLINKS) !== 0 || path.endsWith("/"));
  return files.at(descriptors.directory(fd, right).directory, path, follows, use);
}

function resolveBoth(
  guest: Guest,
  from: Lookup,
  to: Lookup,
  use: (from: Place, to: Place) => void,
): void {
  resolve(guest, from, (source) => resolve(guest, to, (target) => use(source, target)));
}

function existing({ metadata }: Guest, place: Place): Filestat {
  const stat = metadata.at(place);
  if (!stat) throw new WasiError("ENOENT");
  if (place.mustBeDirectory && stat.type !== FILETYPE.directory) throw new WasiError("ENOTDIR");
  return stat;
}

/** Checks that the file exists, and may be removed or renamed. */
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
  quota.create(hostPath, () => {
    make(hostPath);
    return lookUp(hostPath);
  });
}

/** A hard link out of a read-only mount would make its files writable. */
function checkSameVolume(from: Place, to: Place): void {
  writablePath(to);
  if (from.volume !== to.volume) throw new WasiError("EXDEV");
}

export function openPath(guest: Guest, at: PathAt, request: Omit<OpenRequest, "parentFd">): number {
  // For an exclusive creation, even a dangling link means that the name is taken.
  const isExclusive = request.openFlags & OPEN.create && request.openFlags & OPEN.exclusive;
  const lookupFlags = isExclusive ? undefined : at.lookupFlags;
  return guest.descriptors.add(
    resolve(guest, { ...at, lookupFlags, right: RIGHT.open }, (place) =>
      openAt(guest, place, { ...request, parentFd: at.fd }),
    ),
  );
}

export function statPath(guest: Guest, at: PathAt): Filestat {
  return resolve(guest, { ...at, right: RIGHT.pathStat }, (place) => existing(guest, place));
}

export function setPathTimes(guest: Guest, at: PathAt, change: TimeChange): void {
  resolve(guest, { ...at, right: RIGHT.pathSetTimes }, (place) => {
    existing(guest, place);
    const hostPath = writablePath(place);
    guest.metadata.setTimes(
      change,
      () => lstatSync(hostPath, { bigint: true }),
      (atime, mtime) => lutimesSync(hostPath, atime, mtime),
    );
  });
}

export function createDirectory(guest: Guest, at: PathAt): void {
  resolve(guest, { ...at, right: RIGHT.createDirectory }, (place) =>
    create(guest, { ...place, mustBeDirectory: false }, (hostPath) => {
      mkdirSync(hostPath);
      if (place.volume?.isResult) chmodSync(hostPath, 0o755);
    }),
  );
}

export function removeDirectory(guest: Guest, at: PathAt): void {
  resolve(guest, { ...at, right: RIGHT.removeDirectory }, (place) => {
    const { hostPath, stats } = removable({ ...place, mustBeDirectory: true });
    rmdirSync(hostPath);
    guest.quota.unlinked(stats);
  });
}

export function unlinkFile(guest: Guest, at: PathAt): void {
  resolve(guest, { ...at, right: RIGHT.unlink }, (place) => {
    const { hostPath, stats } = removable(place);
    if (stats.isDirectory()) throw new WasiError("EISDIR");
    unlinkSync(hostPath);
    guest.quota.unlinked(stats);
  });
}

export function rename(guest: Guest, source: PathAt, target: PathAt): void {
  resolveBoth(
    guest,
    { ...source, right: RIGHT.renameSource },
    { ...target, right: RIGHT.renameTarget },
    (from, to) => {
      const { hostPath, stats } = removable({
        ...from,
        mustBeDirectory: from.mustBeDirectory || to.mustBeDirectory,
      });
      if (to.isFixed) throw new WasiError("EBUSY");
      checkSameVolume(from, to);
      const replaced = lookUp(to.hostPath);
      guest.quota.addName(writablePath(to), () => renameSync(hostPath, writablePath(to)));
      if (replaced && inodeOf(replaced) !== inodeOf(stats)) guest.quota.unlinked(replaced);
    },
  );
}

export function link(guest: Guest, source: PathAt, target: PathAt): void {
  resolveBoth(
    guest,
    { ...source, right: RIGHT.linkSource },
    { ...target, right: RIGHT.linkTarget },
    (from, to) => {
      const { type } = existing(guest, from);
      // On systems other than Linux, `link` would let the host follow a symbolic link.
      const wouldFollow = type === FILETYPE.symlink && process.platform !== "linux";
      if (type === FILETYPE.directory || wouldFollow) throw new WasiError("EPERM");
      checkSameVolume(from, to);
      create(guest, to, (hostPath) => linkSync(writablePath(from), hostPath));
    },
  );
}

export function symlink(guest: Guest, target: string, at: PathAt): void {
  if (target.startsWith("/")) throw new WasiError("ENOTCAPABLE");
  resolve(guest, { ...at, right: RIGHT.symlink }, (place) =>
    create(guest, place, (hostPath) => symlinkSync(target, hostPath)),
  );
}

export function readLink(guest: Guest, at: PathAt): string {
  return resolve(guest, { ...at, lookupFlags: 0, right: RIGHT.readLink }, (place) => {
    if (existing(guest, place).type !== FILETYPE.symlink || !place.hostPath)
      throw new WasiError("EINVAL");
    const target = readlinkSync(place.hostPath);
    // An absolute target would reveal a path of the host.
    if (target.startsWith("/")) throw new WasiError("ENOTCAPABLE");
    return target;
  });
}
