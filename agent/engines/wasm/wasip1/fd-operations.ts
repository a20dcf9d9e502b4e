import { fstatSync, fsyncSync, futimesSync } from "node:fs";
import type { Stream } from "../../../../core/base/frames.ts";
import { FILETYPE, RIGHT, WasiError } from "./abi.ts";
import type { Guest } from "./call.ts";
import type { Descriptor, FileDescriptor } from "./descriptors.ts";
import { childOf, type Directory, placeOf } from "./file-system.ts";
import { type Filestat, type TimeChange, virtualStat } from "./filestat.ts";

/** The operations on descriptors that both versions of WASI share. */

const OUTPUT_FRAME_BYTES_MAX = 65_536;

/**
 * The standard streams are pipes, for which WASI has no type. On a terminal, guests would print
 * colours.
 */
export const FILETYPES = {
  file: FILETYPE.file,
  directory: FILETYPE.directory,
  stdin: FILETYPE.unknown,
  output: FILETYPE.unknown,
};

export function openFor(
  { descriptors }: Guest,
  fd: number,
  right: number,
  mode: number,
): FileDescriptor {
  const descriptor = descriptors.file(fd, right | mode);
  if (!(descriptor.rights.base & mode)) throw new WasiError("EBADF");
  return descriptor;
}

function hostFdOf(descriptor: Descriptor): number | undefined {
  if (descriptor.kind === "file") return descriptor.file.fd;
  return descriptor.kind === "directory" ? descriptor.directory.host?.fd : undefined;
}

export function statOf({ metadata }: Guest, descriptor: Descriptor): Filestat {
  const hostFd = hostFdOf(descriptor);
  if (hostFd !== undefined) return metadata.of(fstatSync(hostFd, { bigint: true }));
  const inode = descriptor.kind === "directory" ? descriptor.directory.point?.inode : 0;
  return virtualStat(FILETYPES[descriptor.kind], inode ?? 0);
}

export function sync({ descriptors }: Guest, fd: number, right: number): void {
  const hostFd = hostFdOf(descriptors.get(fd, right));
  if (hostFd !== undefined) fsyncSync(hostFd);
}

export function setTimes({ descriptors, metadata }: Guest, fd: number, change: TimeChange): void {
  const descriptor = descriptors.get(fd, RIGHT.setTimes);
  if (descriptor.kind !== "file" && descriptor.kind !== "directory") throw new WasiError("EBADF");
  const hostFd = hostFdOf(descriptor);
  const isWritable =
    descriptor.kind === "file"
      ? descriptor.isOnWritableVolume
      : descriptor.directory.volume?.writable;
  if (hostFd === undefined || !isWritable) throw new WasiError("EROFS");
  metadata.setTimes(
    change,
    () => fstatSync(hostFd, { bigint: true }),
    (atime, mtime) => futimesSync(hostFd, atime, mtime),
  );
}

export function print({ write }: Guest, stream: Stream, bytes: Uint8Array): void {
  for (let at = 0; at < bytes.length; at += OUTPUT_FRAME_BYTES_MAX)
    write(stream, bytes.subarray(at, at + OUTPUT_FRAME_BYTES_MAX));
}

/** Returns `undefined` for a name that was removed after the listing was made. */
export function statEntry(
  { metadata }: Guest,
  directory: Directory,
  name: string,
): Filestat | undefined {
  // A guest can't open the parent through this descriptor, so it is not shown the parent's inode.
  const place = name === "." || name === ".." ? placeOf(directory) : childOf(directory, name);
  // A name that is not UTF-8 can't be opened, but it is listed so that the guest knows of it.
  return (
    metadata.at(place) ?? (name.includes("\ufffd") ? virtualStat(FILETYPE.unknown, 1) : undefined)
  );
}
