import { FD_FLAG, FOLLOW_SYMLINKS, offsetFrom, RIGHT } from "../wasip1/abi.ts";
import type { Guest } from "../wasip1/call.ts";
import { fatalIfDiskFull } from "../wasip1/disk-quota.ts";
import { openFor, setTimes, statEntry, statOf, sync } from "../wasip1/fd-operations.ts";
import { placeOf } from "../wasip1/file-system.ts";
import type { Filestat } from "../wasip1/filestat.ts";
import { decodePath } from "../wasip1/guest-memory.ts";
import * as paths from "../wasip1/path-operations.ts";
import { ROOT_FD } from "../wasip1/wasi.ts";
import {
  type DescriptorFlags,
  descriptorStatOf,
  errorCodeOf,
  hashOf,
  type NewTimestamp,
  type OpenFlags,
  openRequestOf,
  timeChangeOf,
  typeNameOf,
} from "./file-types.ts";
import { Resource } from "./resource.ts";
import { InputStream, OutputStream, type StreamFailure, TRANSFER_BYTES_MAX } from "./streams.ts";

interface PathFlags {
  symlinkFollow?: boolean;
}

/** Implements `wasi:filesystem` with the same operations that confine a core module. */
export function filesystemImports(guest: Guest, hasRoot: boolean): Record<string, object> {
  return {
    "wasi:filesystem/preopens": {
      getDirectories: () => (hasRoot ? [[new Descriptor(guest, ROOT_FD), "/"]] : []),
    },
    "wasi:filesystem/types": {
      Descriptor,
      DirectoryEntryStream,
      filesystemErrorCode: ({ cause }: StreamFailure) => errorCodeOf(cause),
    },
  };
}

function attempt<T>(operate: () => T): T {
  try {
    return operate();
  } catch (thrown) {
    const error = fatalIfDiskFull(thrown);
    throw errorCodeOf(error) ?? error;
  }
}

class Descriptor extends Resource {
  readonly #guest: Guest;
  readonly #fd: number;
  /** The descriptor is reference-counted, because its streams may outlive it. */
  #refCount = 1;

  constructor(guest: Guest, fd: number) {
    super();
    this.#guest = guest;
    this.#fd = fd;
  }

  readViaStream(offset: bigint): InputStream {
    let position = attempt(() => this.#startOfStream(RIGHT.read, offset));
    const read = (lengthMax: number): Uint8Array | undefined => {
      const bytes = this.#read(lengthMax, position);
      position += bytes.length;
      return bytes.length > 0 || lengthMax === 0 ? bytes : undefined;
    };
    return new InputStream({ read, release: this.#retain() });
  }

  writeViaStream(offset: bigint): OutputStream {
    let position = attempt(() => this.#startOfStream(RIGHT.write, offset));
    const write = (bytes: Uint8Array): void => {
      position += this.#write(bytes, position);
    };
    return new OutputStream({ write, release: this.#retain() });
  }

  appendViaStream(): OutputStream {
    attempt(() => this.#startOfStream(RIGHT.write, 0n));
    return new OutputStream({
      write: (bytes) => this.#write(bytes, "end"),
      release: this.#retain(),
    });
  }

  read(length: bigint, offset: bigint): [bytes: Uint8Array, isAtEnd: boolean] {
    const bytes = attempt(() => this.#read(Number(length), offsetFrom(offset)));
    return [bytes, bytes.length === 0 && length > 0n];
  }

  write(bytes: Uint8Array, offset: bigint): bigint {
    return BigInt(attempt(() => this.#write(bytes, offsetFrom(offset))));
  }

  advise(): void {
    attempt(() => this.#guest.descriptors.file(this.#fd, 0));
  }

  sync(): void {
    attempt(() => sync(this.#guest, this.#fd, RIGHT.sync));
  }

  syncData(): void {
    this.sync();
  }

  getFlags(): DescriptorFlags {
    const { kind, flags, rights } = this.#guest.descriptors.get(this.#fd);
    // The mount decides whether a directory may be changed, when the guest tries it.
    if (kind === "directory") return { read: true, mutateDirectory: true };
    return {
      read: (rights.base & RIGHT.read) !== 0,
      write: (rights.base & RIGHT.write) !== 0,
      fileIntegritySync: (flags & FD_FLAG.sync) !== 0,
      dataIntegritySync: (flags & FD_FLAG.dataSync) !== 0,
    };
  }

  getType(): string {
    return typeNameOf(this.#stat());
  }

  stat(): object {
    return descriptorStatOf(this.#stat());
  }

  metadataHash(): object {
    return hashOf(this.#stat());
  }

  isSameObject(other: Descriptor): boolean {
    const [own, others] = [this.#stat(), other.#stat()];
    return own.dev === others.dev && own.ino === others.ino;
  }

  setSize(size: bigint): void {
    attempt(() => openFor(this.#guest, this.#fd, 0, RIGHT.write).file.resize(offsetFrom(size)));
  }

  setTimes(access: NewTimestamp, modification: NewTimestamp): void {
    attempt(() => setTimes(this.#guest, this.#fd, timeChangeOf(access, modification)));
  }

  readDirectory(): DirectoryEntryStream {
    const guest = this.#guest;
    const { directory } = attempt(() => guest.descriptors.directory(this.#fd, 0));
    const names = attempt(() => guest.files.list(placeOf(directory)));
    return new DirectoryEntryStream(
      names,
      (name) => statEntry(guest, directory, name),
      this.#retain(),
    );
  }

  openAt(lookup: PathFlags, path: string, open: OpenFlags, flags: DescriptorFlags): Descriptor {
    const request = openRequestOf(open, flags);
    const fd = attempt(() => paths.openPath(this.#guest, this.#at(path, lookup), request));
    return new Descriptor(this.#guest, fd);
  }

  statAt(lookup: PathFlags, path: string): object {
    return descriptorStatOf(attempt(() => paths.statPath(this.#guest, this.#at(path, lookup))));
  }

  metadataHashAt(lookup: PathFlags, path: string): object {
    return hashOf(attempt(() => paths.statPath(this.#guest, this.#at(path, lookup))));
  }

  setTimesAt(
    lookup: PathFlags,
    path: string,
    access: NewTimestamp,
    modification: NewTimestamp,
  ): void {
    const change = timeChangeOf(access, modification);
    attempt(() => paths.setPathTimes(this.#guest, this.#at(path, lookup), change));
  }

  createDirectoryAt(path: string): void {
    attempt(() => paths.createDirectory(this.#guest, this.#at(path)));
  }

  removeDirectoryAt(path: string): void {
    attempt(() => paths.removeDirectory(this.#guest, this.#at(path)));
  }

  unlinkFileAt(path: string): void {
    attempt(() => paths.unlinkFile(this.#guest, this.#at(path)));
  }

  renameAt(from: string, parent: Descriptor, to: string): void {
    attempt(() => paths.rename(this.#guest, this.#at(from), parent.#at(to)));
  }

  linkAt(lookup: PathFlags, from: string, parent: Descriptor, to: string): void {
    attempt(() => paths.link(this.#guest, this.#at(from, lookup), parent.#at(to)));
  }

  symlinkAt(target: string, path: string): void {
    attempt(() => paths.symlink(this.#guest, decodePath(Buffer.from(target)), this.#at(path)));
  }

  readlinkAt(path: string): string {
    return attempt(() => paths.readLink(this.#guest, this.#at(path)));
  }

  protected drop(): void {
    if (--this.#refCount === 0 && this.#fd !== ROOT_FD) this.#guest.descriptors.close(this.#fd);
  }

  #retain(): () => void {
    this.#refCount++;
    return () => this.drop();
  }

  #at(path: string, lookup?: PathFlags): paths.PathAt {
    const lookupFlags = lookup && (lookup.symlinkFollow ? FOLLOW_SYMLINKS : 0);
    return { fd: this.#fd, path: decodePath(Buffer.from(path)), lookupFlags };
  }

  #stat(): Filestat {
    return attempt(() => statOf(this.#guest, this.#guest.descriptors.get(this.#fd)));
  }

  #startOfStream(mode: number, offset: bigint): number {
    openFor(this.#guest, this.#fd, 0, mode);
    return offsetFrom(offset);
  }

  #read(lengthMax: number, position: number): Uint8Array {
    const { file } = openFor(this.#guest, this.#fd, 0, RIGHT.read);
    return scratch.subarray(0, file.read([scratch.subarray(0, lengthMax)], position));
  }

  #write(bytes: Uint8Array, position: number | "end"): number {
    const { file, flags } = openFor(this.#guest, this.#fd, 0, RIGHT.write);
    file.setAppending(position === "end");
    return file.write([bytes], flags, position === "end" ? undefined : position);
  }
}

/** One buffer serves all reads, because jco copies it into the guest before the next read. */
const scratch = new Uint8Array(TRANSFER_BYTES_MAX);

class DirectoryEntryStream extends Resource {
  readonly #names: Iterator<string, undefined>;
  readonly #statOf: (name: string) => Filestat | undefined;
  protected readonly drop: () => void;

  constructor(
    names: string[],
    statOf: (name: string) => Filestat | undefined,
    release: () => void,
  ) {
    super();
    this.#names = names.values();
    this.#statOf = statOf;
    this.drop = release;
  }

  readDirectoryEntry(): { type: string; name: string } | undefined {
    for (;;) {
      const { done, value: name } = this.#names.next();
      if (done) return undefined;
      const stat = attempt(() => this.#statOf(name));
      if (stat) return { type: typeNameOf(stat), name };
    }
  }
}
