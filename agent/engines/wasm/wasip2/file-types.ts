import { codeOf } from "../../../../core/base/errors.ts";
import { FD_FLAG, FILETYPE, OPEN, RIGHT, SET_TIME } from "../wasip1/abi.ts";
import type { Filestat, TimeChange } from "../wasip1/filestat.ts";
import type { OpenRequest } from "../wasip1/open.ts";
import { type Datetime, datetimeOf, nanosecondsOf } from "./process.ts";

/** Conversions between the values of `wasi:filesystem` and those of preview 1. */

export type NewTimestamp = { tag: "no-change" | "now" } | { tag: "timestamp"; val: Datetime };
export type OpenFlags = Partial<Record<keyof typeof OPEN, boolean>>;

export interface DescriptorFlags {
  read?: boolean;
  write?: boolean;
  fileIntegritySync?: boolean;
  dataIntegritySync?: boolean;
  mutateDirectory?: boolean;
}

const ERROR_CODES: Record<string, string> = {
  EACCES: "access",
  EAGAIN: "would-block",
  EBADF: "bad-descriptor",
  EBUSY: "busy",
  EEXIST: "exist",
  EFBIG: "file-too-large",
  EILSEQ: "illegal-byte-sequence",
  EINTR: "interrupted",
  EINVAL: "invalid",
  EISDIR: "is-directory",
  ELOOP: "loop",
  EMLINK: "too-many-links",
  ENAMETOOLONG: "name-too-long",
  ENODEV: "no-device",
  ENOENT: "no-entry",
  ENOMEM: "insufficient-memory",
  ENOTCAPABLE: "not-permitted",
  ENOTDIR: "not-directory",
  ENOTEMPTY: "not-empty",
  ENOTSUP: "unsupported",
  ENXIO: "no-such-device",
  EOVERFLOW: "overflow",
  EPERM: "not-permitted",
  EROFS: "read-only",
  ESPIPE: "invalid-seek",
  ETXTBSY: "text-file-busy",
  EXDEV: "cross-device",
};

const TYPE_NAMES: Record<number, string> = {
  [FILETYPE.blockDevice]: "block-device",
  [FILETYPE.characterDevice]: "character-device",
  [FILETYPE.directory]: "directory",
  [FILETYPE.file]: "regular-file",
  [FILETYPE.socket]: "socket",
  [FILETYPE.symlink]: "symbolic-link",
};

/** Returns `undefined` if the guest should not get the error. */
export function errorCodeOf(error: unknown): string | undefined {
  const code = codeOf(error);
  return code && (ERROR_CODES[code] ?? (code.startsWith("ERR_") ? "invalid" : "io"));
}

export function typeNameOf({ type, isFifo }: Filestat): string {
  return isFifo ? "fifo" : (TYPE_NAMES[type] ?? "unknown");
}

export function descriptorStatOf(stat: Filestat): object {
  return {
    type: typeNameOf(stat),
    linkCount: stat.nlink,
    size: stat.size,
    dataAccessTimestamp: datetimeOf(stat.atimeNs),
    dataModificationTimestamp: datetimeOf(stat.mtimeNs),
    statusChangeTimestamp: datetimeOf(stat.ctimeNs),
  };
}

export function hashOf({ dev, ino }: Filestat): { lower: bigint; upper: bigint } {
  return { lower: BigInt.asUintN(64, ino), upper: BigInt.asUintN(64, dev) };
}

export function timeChangeOf(access: NewTimestamp, modification: NewTimestamp): TimeChange {
  const nsOf = (time: NewTimestamp): bigint =>
    time.tag === "timestamp" ? nanosecondsOf(time.val) : 0n;
  const flagOf = ({ tag }: NewTimestamp, timestamp: number, now: number): number =>
    ({ timestamp, now, "no-change": 0 })[tag];
  return {
    atimeNs: nsOf(access),
    mtimeNs: nsOf(modification),
    flags:
      flagOf(access, SET_TIME.access, SET_TIME.accessNow) |
      flagOf(modification, SET_TIME.modify, SET_TIME.modifyNow),
  };
}

export function openRequestOf(
  { create, directory, exclusive, truncate }: OpenFlags,
  { read, write, fileIntegritySync, dataIntegritySync }: DescriptorFlags,
): Omit<OpenRequest, "parentFd"> {
  const bit = (isSet: boolean | undefined, value: number): number => (isSet ? value : 0);
  return {
    openFlags:
      bit(create, OPEN.create) |
      bit(directory, OPEN.directory) |
      bit(exclusive, OPEN.exclusive) |
      bit(truncate, OPEN.truncate),
    // As in wasmtime, a file that is not opened for writing can be read.
    rights: { base: bit(read || !write, RIGHT.read) | bit(write, RIGHT.write), inheriting: 0 },
    flags: bit(fileIntegritySync, FD_FLAG.sync) | bit(dataIntegritySync, FD_FLAG.dataSync),
  };
}
