import { FD_FLAG, offsetFrom, RIGHT, rightsFrom, WasiError } from "./abi.ts";
import type { Calls, Guest } from "./call.ts";
import type { DirectoryDescriptor } from "./descriptors.ts";
import { FILETYPES, openFor, print, setTimes, statEntry, statOf, sync } from "./fd-operations.ts";
import { placeOf } from "./file-system.ts";
import { writeFilestat } from "./filestat.ts";

const LAST_ADVICE = 5;
/**
 * Dunlin's own `fd_advise` value, which the `copy` module uses because WASI has no modes. It gives
 * a result file the mode of the descriptor that is passed as the offset. A new import would not
 * link on older agents.
 */
const ADVICE_COPY_MODE = 128;
const DIRENT_BYTES = 24;

function preopenName({ descriptors }: Guest, fd: number): Uint8Array {
  const descriptor = descriptors.get(fd);
  if (descriptor.kind !== "directory" || !descriptor.preopenedAs) throw new WasiError("EBADF");
  return Buffer.from(descriptor.preopenedAs);
}

export const fdCalls: Calls = {
  fd_read(guest, memory, fd: number, iovecs: number, count: number, resultAt: number) {
    const isStdin = guest.descriptors.get(fd, RIGHT.read).kind === "stdin";
    const source = isStdin ? guest.stdin : openFor(guest, fd, 0, RIGHT.read).file;
    memory.setU32(resultAt, source.read(memory.iovecs(iovecs, count)));
  },
  fd_pread(
    guest,
    memory,
    fd: number,
    iovecs: number,
    count: number,
    offset: bigint,
    resultAt: number,
  ) {
    // Standard input can't seek, but `grep` and `tail` read it at offsets as they do a file.
    if (guest.descriptors.get(fd, RIGHT.read).kind === "stdin") {
      memory.setU32(resultAt, guest.stdin.readAt(memory.iovecs(iovecs, count), offsetFrom(offset)));
      return;
    }
    const { file } = openFor(guest, fd, RIGHT.seek, RIGHT.read);
    memory.setU32(resultAt, file.read(memory.iovecs(iovecs, count), offsetFrom(offset)));
  },
  fd_write(guest, memory, fd: number, iovecs: number, count: number, resultAt: number) {
    const descriptor = guest.descriptors.get(fd, RIGHT.write);
    const buffers = memory.iovecs(iovecs, count);
    if (descriptor.kind !== "output") {
      const { file, flags } = openFor(guest, fd, 0, RIGHT.write);
      memory.setU32(resultAt, file.write(buffers, flags));
      return;
    }
    let written = 0;
    for (const buffer of buffers) {
      print(guest, descriptor.stream, buffer);
      written += buffer.length;
    }
    memory.setU32(resultAt, written);
  },
  fd_pwrite(
    guest,
    memory,
    fd: number,
    iovecs: number,
    count: number,
    offset: bigint,
    resultAt: number,
  ) {
    const { file, flags } = openFor(guest, fd, RIGHT.seek, RIGHT.write);
    memory.setU32(resultAt, file.write(memory.iovecs(iovecs, count), flags, offsetFrom(offset)));
  },

  fd_seek({ descriptors }, memory, fd: number, offset: bigint, whence: number, resultAt: number) {
    const isTell = offset === 0n && whence === 1;
    const { file } = descriptors.file(fd, isTell ? RIGHT.tell : RIGHT.seek);
    if (whence > 2) throw new WasiError("EINVAL");
    const origin = whence === 0 ? 0 : whence === 1 ? file.position : file.size;
    file.position = offsetFrom(BigInt(origin) + offset);
    memory.setU64(resultAt, file.position);
  },
  fd_tell({ descriptors }, memory, fd: number, resultAt: number) {
    memory.setU64(resultAt, descriptors.file(fd, RIGHT.tell).file.position);
  },
  fd_advise({ descriptors }, _memory, fd: number, offset: bigint, _length: bigint, advice: number) {
    const { file, isResult } = descriptors.file(fd, RIGHT.advise);
    if (advice === ADVICE_COPY_MODE && isResult) {
      file.setMode((descriptors.file(Number(offset), 0).file.mode & 0o777) | 0o400);
    } else if (advice > LAST_ADVICE) throw new WasiError("EINVAL");
  },
  fd_allocate(guest, _memory, fd: number, offset: bigint, length: bigint) {
    const { file } = openFor(guest, fd, RIGHT.allocate, RIGHT.write);
    const end = offsetFrom(BigInt(offsetFrom(offset)) + BigInt(offsetFrom(length)));
    if (end > file.size) file.resize(end);
  },
  fd_sync: (guest, _memory, fd: number) => sync(guest, fd, RIGHT.sync),
  fd_datasync: (guest, _memory, fd: number) => sync(guest, fd, RIGHT.dataSync),
  fd_close: ({ descriptors }, _memory, fd: number) => descriptors.close(fd),
  fd_renumber: ({ descriptors }, _memory, from: number, to: number) =>
    descriptors.renumber(from, to),

  fd_fdstat_get({ descriptors }, memory, fd: number, resultAt: number) {
    const { kind, flags, rights } = descriptors.get(fd);
    const view = memory.blank(resultAt, 24);
    view.setUint8(0, FILETYPES[kind]);
    view.setUint16(2, flags, true);
    view.setUint32(8, rights.base, true);
    view.setUint32(16, rights.inheriting, true);
  },
  fd_fdstat_set_flags({ descriptors }, _memory, fd: number, flags: number) {
    const descriptor = descriptors.get(fd, RIGHT.setFlags);
    if (descriptor.kind === "file") descriptor.file.setAppending((flags & FD_FLAG.append) !== 0);
    descriptor.flags = flags;
  },
  fd_fdstat_set_rights(
    { descriptors },
    _memory,
    fd: number,
    baseBits: bigint,
    inheritingBits: bigint,
  ) {
    const descriptor = descriptors.get(fd);
    const { rights, dropped } = descriptor;
    const [base, inheriting] = [rightsFrom(baseBits), rightsFrom(inheritingBits)];
    if (base & ~rights.base || inheriting & ~rights.inheriting) throw new WasiError("ENOTCAPABLE");
    descriptor.rights = { base, inheriting };
    descriptor.dropped = {
      base: dropped.base | (rights.base & ~base),
      inheriting: dropped.inheriting | (rights.inheriting & ~inheriting),
    };
  },

  fd_filestat_get(guest, memory, fd: number, resultAt: number) {
    writeFilestat(memory, resultAt, statOf(guest, guest.descriptors.get(fd, RIGHT.stat)));
  },
  fd_filestat_set_size(guest, _memory, fd: number, size: bigint) {
    openFor(guest, fd, RIGHT.setSize, RIGHT.write).file.resize(offsetFrom(size));
  },
  fd_filestat_set_times(
    guest,
    _memory,
    fd: number,
    atimeNs: bigint,
    mtimeNs: bigint,
    flags: number,
  ) {
    setTimes(guest, fd, { atimeNs, mtimeNs, flags });
  },

  fd_prestat_get(guest, memory, fd: number, resultAt: number) {
    const { length } = preopenName(guest, fd);
    memory.blank(resultAt, 8).setUint32(4, length, true);
  },
  fd_prestat_dir_name(guest, memory, fd: number, address: number, length: number) {
    const name = preopenName(guest, fd);
    if (length < name.length) throw new WasiError("ENAMETOOLONG");
    memory.bytes(address, name.length).set(name);
  },

  /** A full buffer, whose last entry may be cut, tells the guest that there is more. */
  fd_readdir(
    guest,
    memory,
    fd: number,
    address: number,
    length: number,
    cookie: bigint,
    resultAt: number,
  ) {
    const descriptor = guest.descriptors.directory(fd, RIGHT.readDirectory);
    const buffer = memory.bytes(address, length);
    if (cookie === 0n || !descriptor.listing) {
      descriptor.listing = [".", "..", ...guest.files.list(placeOf(descriptor.directory))];
    }
    let used = 0;
    for (
      let index = Number(BigInt.asUintN(64, cookie));
      index < descriptor.listing.length && used < length;
      index++
    ) {
      const entry = direntOf(guest, descriptor, index).subarray(0, length - used);
      buffer.set(entry, used);
      used += entry.length;
    }
    memory.setU32(resultAt, used);
  },
};

/** Returns no bytes for a name that was removed after the listing was made. */
function direntOf(
  guest: Guest,
  { directory, listing }: DirectoryDescriptor,
  index: number,
): Uint8Array {
  const name = listing?.[index] ?? "";
  const stat = statEntry(guest, directory, name);
  if (!stat) return new Uint8Array();
  const entry = Buffer.alloc(DIRENT_BYTES + Buffer.byteLength(name));
  entry.writeBigUInt64LE(BigInt(index + 1), 0);
  entry.writeBigUInt64LE(BigInt.asUintN(64, stat.ino), 8);
  entry.writeUInt32LE(entry.length - DIRENT_BYTES, 16);
  entry.writeUInt8(stat.type, 20);
  entry.write(name, DIRENT_BYTES);
  return entry;
}
