import { rightsFrom } from "./abi.ts";
import type { Calls } from "./call.ts";
import { writeFilestat } from "./filestat.ts";
import * as paths from "./path-operations.ts";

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
    const at = { fd, path: memory.path(pathAt, pathLength), lookupFlags };
    result.setUint32(0, paths.openPath(guest, at, { openFlags, rights, flags }), true);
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
    const at = { fd, path: memory.path(pathAt, pathLength), lookupFlags };
    writeFilestat(memory, resultAt, paths.statPath(guest, at));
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
    const at = { fd, path: memory.path(pathAt, pathLength), lookupFlags };
    paths.setPathTimes(guest, at, { atimeNs, mtimeNs, flags });
  },

  path_create_directory(guest, memory, fd: number, pathAt: number, pathLength: number) {
    paths.createDirectory(guest, { fd, path: memory.path(pathAt, pathLength) });
  },
  path_remove_directory(guest, memory, fd: number, pathAt: number, pathLength: number) {
    paths.removeDirectory(guest, { fd, path: memory.path(pathAt, pathLength) });
  },
  path_unlink_file(guest, memory, fd: number, pathAt: number, pathLength: number) {
    paths.unlinkFile(guest, { fd, path: memory.path(pathAt, pathLength) });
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
    const source = { fd, path: memory.path(fromAt, fromLength) };
    paths.rename(guest, source, { fd: toFd, path: memory.path(toAt, toLength) });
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
    const source = { fd, path: memory.path(fromAt, fromLength), lookupFlags };
    paths.link(guest, source, { fd: toFd, path: memory.path(toAt, toLength) });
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
    paths.symlink(guest, target, { fd, path: memory.path(pathAt, pathLength) });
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
    const whole = paths.readLink(guest, { fd, path: memory.path(pathAt, pathLength) });
    const target = Buffer.from(whole).subarray(0, length);
    memory.bytes(address, target.length).set(target);
    memory.setU32(resultAt, target.length);
  },
};
