import { codeOf } from "../../../../core/base/errors.ts";
import { DIRECTORY_RIGHTS, FD_FLAG, FILE_RIGHTS, FILETYPE, OPEN, RIGHT, WasiError } from "./abi.ts";
import type { Guest } from "./call.ts";
import type { Descriptor, Rights } from "./descriptors.ts";
import type { Place } from "./file-system.ts";
import { OpenFile } from "./open-file.ts";

export interface OpenRequest {
  parentFd: number;
  openFlags: number;
  rights: Rights;
  flags: number;
}

/** Every change to the host's files gets its path from here. */
export function writablePath({ volume, hostPath }: Place): string {
  if (!volume?.writable || hostPath === undefined) throw new WasiError("EROFS");
  return hostPath;
}

/** Another process may create or delete the file between the stat and the open. */
const ATTEMPTS_MAX = 8;

/** The rules of `path_open`, once its path is resolved. */
export function openAt(guest: Guest, place: Place, request: OpenRequest): Descriptor {
  for (let attempt = 1; ; attempt++) {
    try {
      return statAndOpen(guest, place, request);
    } catch (error) {
      const lostRace = ["EEXIST", "ENOENT"].includes(codeOf(error) ?? "");
      if (error instanceof WasiError || !lostRace || attempt === ATTEMPTS_MAX) throw error;
    }
  }
}

function statAndOpen(
  guest: Guest,
  place: Place,
  { parentFd, openFlags, rights, flags }: OpenRequest,
): Descriptor {
  const { descriptors, files, metadata, quota } = guest;
  const truncates = (openFlags & OPEN.truncate) !== 0;
  const mayCreate = (openFlags & OPEN.create) !== 0;
  const needed = (truncates ? RIGHT.pathSetSize : 0) | (mayCreate ? RIGHT.createFile : 0);
  const forbidden = descriptors.get(parentFd, needed).dropped.inheriting;
  if (mayCreate && openFlags & OPEN.directory) throw new WasiError("EINVAL");
  descriptors.checkLimit();

  const base = rights.base & ~forbidden;
  const writes = truncates || (base & RIGHT.write) !== 0;
  const mustBeDirectory = place.mustBeDirectory || (openFlags & OPEN.directory) !== 0;
  const dropped = { base: forbidden, inheriting: forbidden };
  const type = metadata.at(place)?.type;

  if (type !== undefined && mayCreate && openFlags & OPEN.exclusive) throw new WasiError("EEXIST");
  if (type === FILETYPE.symlink) throw new WasiError("ELOOP");
  if (type === FILETYPE.directory) {
    if (writes || mayCreate) throw new WasiError("EISDIR");
    const granted = { base: base & DIRECTORY_RIGHTS, inheriting: rights.inheriting & ~forbidden };
    return { kind: "directory", directory: files.open(place), flags, rights: granted, dropped };
  }
  if (type === undefined && (!mayCreate || mustBeDirectory)) throw new WasiError("ENOENT");
  if (mustBeDirectory) throw new WasiError("ENOTDIR");
  // Devices, pipes and sockets in a mounted directory are not the task's to touch.
  if (type !== undefined && type !== FILETYPE.file) throw new WasiError("EACCES");

  const creates = type === undefined;
  const hostPath = writes || creates ? writablePath(place) : (place.hostPath ?? "");
  const [reads, appends] = [(base & RIGHT.read) !== 0, (flags & FD_FLAG.append) !== 0];
  const file = new OpenFile(hostPath, { reads, writes, creates, appends }, quota);
  if (truncates && !creates) file.resize(0);
  const isResult = place.volume?.isResult;
  // WASI has no modes, and the agent's umask is no reason to publish a result as private.
  if (creates && isResult) file.setMode(0o644);
  return {
    kind: "file",
    file,
    flags,
    rights: { base: base & FILE_RIGHTS, inheriting: 0 },
    dropped,
    isOnWritableVolume: place.volume?.writable ?? false,
    isResult,
  };
}
