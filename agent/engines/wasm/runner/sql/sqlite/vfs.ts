import { randomFillSync } from "node:crypto";
import type { OpenFile } from "../../../wasip1/open-file.ts";
import type { Files } from "../files.ts";
import { Connection } from "./connection.ts";
import { SQLITE, type Sqlite } from "./sqlite.ts";

/** A database that does not change. */
export interface Image {
  readonly size: number;
  /** Returns how many bytes there were. */
  read(into: Uint8Array, offset: number): number;
}

/** The offsets in `sqlite3_vfs` and in `sqlite3_io_methods`. */
const VFS = {
  bytes: 88,
  fileBytes: 4,
  pathBytesMax: 8,
  name: 16,
  open: 24,
  delete: 28,
  access: 32,
  fullPath: 36,
  randomness: 56,
  currentTime: 64,
};
const IO = {
  bytes: 76,
  close: 4,
  read: 8,
  write: 12,
  truncate: 16,
  sync: 20,
  size: 24,
  lock: 28,
  unlock: 32,
  isReserved: 36,
  control: 40,
  sectorSize: 44,
  traits: 48,
};

const STATUS = { notFound: 12, cannotOpen: 14, shortRead: 522 };
const UNIX_EPOCH_JULIAN_DAY = 2_440_587.5;
const DAY_MS = 86_400_000;

/** SQLite's file system. It has unnamed temporary files, the images that are being read, and no more. */
export class Vfs {
  readonly #sqlite: Sqlite;
  readonly #files: Files;
  /** Both are keyed by the address of the `sqlite3_file`. */
  readonly #images = new Map<number, Image>();
  readonly #scratches = new Map<number, OpenFile>();
  #opening: Image | undefined;

  constructor(sqlite: Sqlite, files: Files) {
    this.#sqlite = sqlite;
    this.#files = files;
    const methods = this.#fileMethods();
    const vfs = sqlite.newStruct(VFS.bytes, {
      [VFS.open]: [
        "iiiiii",
        (_: number, name: number, file: number) => {
          sqlite.setI32(file, 0);
          if (name === 0) this.#scratches.set(file, files.createScratch());
          else if (this.#opening) this.#images.set(file, this.#opening);
          else return STATUS.cannotOpen;
          this.#opening = undefined;
          sqlite.setI32(file, methods);
          return SQLITE.ok;
        },
      ],
      [VFS.delete]: ["iiii", () => SQLITE.ok],
      [VFS.access]: [
        "iiiii",
        (_: number, _name: number, _how: number, out: number) => this.#no(out),
      ],
      [VFS.fullPath]: [
        "iiiii",
        (_: number, _name: number, _length: number, out: number) => {
          sqlite.heap.write("image\0", out);
          return SQLITE.ok;
        },
      ],
      [VFS.randomness]: [
        "iiii",
        (_: number, length: number, out: number) => {
          randomFillSync(sqlite.heap, out, length);
          return length;
        },
      ],
      [VFS.currentTime]: [
        "iii",
        (_: number, out: number) => {
          // SQLite rounds this down to a millisecond.
          sqlite.heap.writeDoubleLE(UNIX_EPOCH_JULIAN_DAY + (Date.now() + 0.5) / DAY_MS, out);
          return SQLITE.ok;
        },
      ],
    });
    sqlite.setI32(vfs + VFS.fileBytes, 4);
    sqlite.setI32(vfs + VFS.pathBytesMax, 64);
    sqlite.setI32(vfs + VFS.name, sqlite.newText("dunlin"));
    sqlite.c.sqlite3_vfs_register(vfs, 1);
  }

  connect(image: Image): Connection {
    this.#opening = image;
    return new Connection(this.#sqlite, "file:image?immutable=1");
  }

  #fileMethods(): number {
    const sqlite = this.#sqlite;
    const succeed = (): number => SQLITE.ok;
    return sqlite.newStruct(IO.bytes, {
      [IO.close]: [
        "ii",
        (file: number) => {
          this.#files.close(this.#scratches.get(file));
          this.#scratches.delete(file);
          this.#images.delete(file);
          return SQLITE.ok;
        },
      ],
      [IO.read]: [
        "iiiij",
        (file: number, at: number, length: number, offset: bigint) => {
          const into = sqlite.heap.subarray(at, at + length);
          const count =
            this.#images.get(file)?.read(into, Number(offset)) ??
            this.#scratches.get(file)?.read([into], Number(offset));
          into.fill(0, count);
          return count === length ? SQLITE.ok : STATUS.shortRead;
        },
      ],
      [IO.write]: [
        "iiiij",
        (file: number, at: number, length: number, offset: bigint) => {
          const bytes = sqlite.heap.subarray(at, at + length);
          const count = this.#scratches.get(file)?.write([bytes], 0, Number(offset));
          return count === length ? SQLITE.ok : SQLITE.error;
        },
      ],
      [IO.truncate]: [
        "iij",
        (file: number, size: bigint) => {
          this.#scratches.get(file)?.resize(Number(size));
          return SQLITE.ok;
        },
      ],
      [IO.size]: [
        "iii",
        (file: number, out: number) => {
          const { size = 0 } = this.#images.get(file) ?? this.#scratches.get(file) ?? {};
          sqlite.heap.writeBigInt64LE(BigInt(size), out);
          return SQLITE.ok;
        },
      ],
      [IO.sync]: ["iii", succeed],
      [IO.lock]: ["iii", succeed],
      [IO.unlock]: ["iii", succeed],
      [IO.isReserved]: ["iii", (_: number, out: number) => this.#no(out)],
      [IO.control]: ["iiii", () => STATUS.notFound],
      [IO.sectorSize]: ["ii", () => 4096],
      [IO.traits]: ["ii", () => 0],
    });
  }

  #no(out: number): number {
    this.#sqlite.setI32(out, 0);
    return SQLITE.ok;
  }
}
