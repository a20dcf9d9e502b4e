import { WasiError } from "./abi.ts";

/** Further buffers are left for the next call, as a short read or write. */
const IOVECS_MAX = 1024;
const PATH_BYTES_MAX = 4096;

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export function decodePath(bytes: Uint8Array): string {
  if (bytes.length > PATH_BYTES_MAX) throw new WasiError("ENAMETOOLONG");
  if (bytes.includes(0)) throw new WasiError("EINVAL");
  try {
    return utf8.decode(bytes);
  } catch {
    throw new WasiError("EILSEQ");
  }
}

/** A view of a guest's memory, valid until the memory grows. An address outside it is `EFAULT`. */
export class GuestMemory {
  readonly #buffer: ArrayBuffer;
  readonly #whole: DataView;
  readonly #all: Uint8Array;
  readonly #size: number;
  /** A guest mostly reads into the same buffer again, and a new view is slow to make. */
  #latest: Uint8Array;
  #latestAddress = 0;

  constructor(buffer: ArrayBuffer = new ArrayBuffer(0)) {
    this.#buffer = buffer;
    this.#whole = new DataView(buffer);
    this.#all = new Uint8Array(buffer);
    this.#latest = this.#all;
    this.#size = buffer.byteLength;
  }

  /** Growing a memory empties its old buffer. This is quicker than asking the memory for its buffer. */
  get isStale(): boolean {
    return this.#all.length === 0;
  }

  /** An empty buffer is never read, so its address is not checked. */
  bytes(address: number, length: number): Uint8Array {
    if (length === 0) return new Uint8Array();
    if (address === this.#latestAddress && length === this.#latest.length) return this.#latest;
    this.#check(address, length);
    this.#latest = new Uint8Array(this.#buffer, address, length);
    this.#latestAddress = address;
    return this.#latest;
  }

  view(address: number, length: number): DataView {
    this.#check(address, length);
    return new DataView(this.#buffer, address, length);
  }

  /** A view to fill in, with its padding zeroed. */
  blank(address: number, length: number): DataView {
    this.bytes(address, length).fill(0);
    return this.view(address, length);
  }

  setU32(address: number, value: number): void {
    this.#check(address, 4);
    this.#whole.setUint32(address, value, true);
  }

  setU64(address: number, value: number | bigint): void {
    this.view(address, 8).setBigUint64(0, BigInt(value), true);
  }

  path(address: number, length: number): string {
    return decodePath(this.bytes(address, length));
  }

  /**
   * Empty buffers don't count towards the limit, or a series of them would read as the end of a
   * file.
   */
  iovecs(address: number, count: number): Uint8Array[] {
    const table = this.#whole;
    const buffers: Uint8Array[] = [];
    for (let at = address; at < address + count * 8 && buffers.length < IOVECS_MAX; at += 8) {
      this.#check(at, 8);
      const length = table.getUint32(at + 4, true);
      if (length > 0) buffers.push(this.bytes(table.getUint32(at, true), length));
    }
    return buffers;
  }

  #check(address: number, length: number): void {
    if (!(address + length <= this.#size)) throw new WasiError("EFAULT");
  }
}
