/** The numbers of WASI preview 1. */
import { codeOf } from "../../../../core/base/errors.ts";

/** Each name's index is its errno. */
const ERRNO_NAMES =
  `SUCCESS 2BIG ACCES ADDRINUSE ADDRNOTAVAIL AFNOSUPPORT AGAIN ALREADY BADF BADMSG BUSY
  CANCELED CHILD CONNABORTED CONNREFUSED CONNRESET DEADLK DESTADDRREQ DOM DQUOT EXIST FAULT FBIG
  HOSTUNREACH IDRM ILSEQ INPROGRESS INTR INVAL IO ISCONN ISDIR LOOP MFILE MLINK MSGSIZE MULTIHOP
  NAMETOOLONG NETDOWN NETRESET NETUNREACH NFILE NOBUFS NODEV NOENT NOEXEC NOLCK NOLINK NOMEM NOMSG
  NOPROTOOPT NOSPC NOSYS NOTCONN NOTDIR NOTEMPTY NOTRECOVERABLE NOTSOCK NOTSUP NOTTY NXIO OVERFLOW
  OWNERDEAD PERM PIPE PROTO PROTONOSUPPORT PROTOTYPE RANGE ROFS SPIPE SRCH STALE TIMEDOUT TXTBSY XDEV
  NOTCAPABLE`.split(/\s+/);

const ERRNO_OF_CODE = new Map(ERRNO_NAMES.map((name, errno) => [`E${name}`, errno]));

/** An error with the `code` of a system error, so that both kinds reach the guest in the same way. */
export class WasiError {
  readonly code: `E${string}`;

  constructor(code: `E${string}`) {
    this.code = code;
  }
}

/** The errno for an error, or `undefined` if the guest should not get the error. */
export function errnoOf(error: unknown): number | undefined {
  const code = codeOf(error);
  if (code === undefined) return undefined;
  return ERRNO_OF_CODE.get(code) ?? ERRNO_OF_CODE.get(code.startsWith("ERR_") ? "EINVAL" : "EIO");
}

/** Thrown through the guest by `proc_exit`. */
export class GuestExit {
  readonly code: number;

  constructor(code: number) {
    this.code = code;
  }
}

export const FILETYPE = {
  unknown: 0,
  blockDevice: 1,
  characterDevice: 2,
  directory: 3,
  file: 4,
  socket: 6,
  symlink: 7,
};
export const OPEN = { create: 1, directory: 2, exclusive: 4, truncate: 8 };
export const FD_FLAG = { append: 1, dataSync: 2, sync: 16 };
export const SET_TIME = { access: 1, accessNow: 2, modify: 4, modifyNow: 8 };
export const FOLLOW_SYMLINKS = 1;

/** Preview 1 has thirty rights, so they fit in a 32-bit number. */
export const RIGHT = {
  dataSync: 1 << 0,
  read: 1 << 1,
  seek: 1 << 2,
  setFlags: 1 << 3,
  sync: 1 << 4,
  tell: 1 << 5,
  write: 1 << 6,
  advise: 1 << 7,
  allocate: 1 << 8,
  createDirectory: 1 << 9,
  createFile: 1 << 10,
  linkSource: 1 << 11,
  linkTarget: 1 << 12,
  open: 1 << 13,
  readDirectory: 1 << 14,
  readLink: 1 << 15,
  renameSource: 1 << 16,
  renameTarget: 1 << 17,
  pathStat: 1 << 18,
  pathSetSize: 1 << 19,
  pathSetTimes: 1 << 20,
  stat: 1 << 21,
  setSize: 1 << 22,
  setTimes: 1 << 23,
  symlink: 1 << 24,
  removeDirectory: 1 << 25,
  unlink: 1 << 26,
  poll: 1 << 27,
};

export const ALL_RIGHTS = (1 << 28) - 1;
const CONTENT_RIGHTS =
  RIGHT.read | RIGHT.write | RIGHT.seek | RIGHT.tell | RIGHT.allocate | RIGHT.setSize | RIGHT.poll;
export const DIRECTORY_RIGHTS = ALL_RIGHTS & ~CONTENT_RIGHTS;
export const FILE_RIGHTS =
  CONTENT_RIGHTS |
  RIGHT.dataSync |
  RIGHT.setFlags |
  RIGHT.sync |
  RIGHT.advise |
  RIGHT.stat |
  RIGHT.setTimes;

export function rightsFrom(bits: bigint): number {
  return Number(bits & BigInt(ALL_RIGHTS));
}

/** A file offset or size, which JavaScript's file calls take as a number. */
export function offsetFrom(value: bigint): number {
  if (value < 0n || value > Number.MAX_SAFE_INTEGER) throw new WasiError("EINVAL");
  return Number(value);
}
