import { RunError } from "../../base/failure.ts";
import { malformed, name, Reader, Scan, sized, u32 } from "./reader.ts";

/** In the order in which a module must have them. */
const SECTION_IDS = {
  type: 1,
  import: 2,
  function: 3,
  table: 4,
  memory: 5,
  tag: 13,
  global: 6,
  export: 7,
  start: 8,
  element: 9,
  dataCount: 12,
  code: 10,
  data: 11,
} as const;

type SectionName = keyof typeof SECTION_IDS;

const CUSTOM = 0;
const HEADER = Uint8Array.of(0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0);
export const HEADER_BYTES: number = HEADER.length;

/**
 * A custom section that holds the same program, built with SIMD. A node that has SIMD runs that
 * build instead. Any other node ignores the section, so one file serves a whole fleet.
 */
export const SIMD_BUILD_SECTION = "dunlin:simd";
const SIMD_BUILD_NAME = name(SIMD_BUILD_SECTION);

/** A module taken apart into its sections. `encode` drops the custom ones. */
export class Sections {
  readonly #bodies = new Map<number, Uint8Array>();

  /** The content of the module's {@link SIMD_BUILD_SECTION}. */
  readonly simdBuild: Uint8Array | undefined;

  readonly scan: Scan;

  constructor(module: Uint8Array, scan = new Scan()) {
    this.scan = scan;
    checkHeader(Buffer.from(module.subarray(0, 64)));
    const known: number[] = Object.values(SECTION_IDS);
    const reader = new Reader(module.subarray(HEADER_BYTES), scan);
    while (!reader.isAtEnd) {
      const id = reader.byte();
      const body = reader.sized();
      if (id === CUSTOM) {
        if (SIMD_BUILD_NAME.every((byte, at) => body[at] === byte))
          this.simdBuild = body.subarray(SIMD_BUILD_NAME.length);
        continue;
      }
      if (!known.includes(id) || this.#bodies.has(id))
        throw malformed(`section ${id} is unknown or repeated`);
      this.#bodies.set(id, body);
    }
  }

  static empty(): Sections {
    return new Sections(HEADER);
  }

  /** The section's entries, or none if the module lacks it. */
  read<T>(section: SectionName, readEntry: (reader: Reader) => T): T[] {
    const reader = this.#readerOf(section);
    const entries = reader.vector(() => readEntry(reader));
    if (!reader.isAtEnd) throw malformed(`its ${section} section has bytes left over`);
    return entries;
  }

  count(section: SectionName): number {
    return this.#readerOf(section).u32();
  }

  replace(section: SectionName, entries: Uint8Array[]): void {
    const count = Uint8Array.from(u32(entries.length));
    if (entries.length === 0) this.#bodies.delete(SECTION_IDS[section]);
    else this.#bodies.set(SECTION_IDS[section], Buffer.concat([count, ...entries]));
  }

  append(section: SectionName, entries: number[][]): void {
    if (entries.length === 0) return;
    const reader = this.#readerOf(section);
    const count = Uint8Array.from(u32(reader.u32() + entries.length));
    this.#bodies.set(
      SECTION_IDS[section],
      Buffer.concat([count, reader.rest(), Uint8Array.from(entries.flat())]),
    );
  }

  /** Removes the start section, and returns the index of the function that it named. */
  takeStart(): number | undefined {
    const reader = this.#readerOf("start");
    return this.#bodies.delete(SECTION_IDS.start) ? reader.u32() : undefined;
  }

  encode(): Uint8Array {
    const sections = Object.values(SECTION_IDS).flatMap((id) => {
      const body = this.#bodies.get(id);
      return body ? [Uint8Array.of(id), sized(body)] : [];
    });
    return Buffer.concat([HEADER, ...sections]);
  }

  #readerOf(section: SectionName): Reader {
    return new Reader(this.#bodies.get(SECTION_IDS[section]) ?? Uint8Array.of(0), this.scan);
  }
}

function checkHeader(start: Buffer): void {
  if (start.subarray(0, HEADER.length).equals(HEADER)) return;
  const text = start.toString("latin1");
  const hint = /^\s*(\(module|;;)/.test(text)
    ? "This is the text format. Assemble it first, for example with wat2wasm."
    : text.startsWith("\x7fELF")
      ? "This is a native program. Build it for wasm32-wasip1."
      : "A module starts with the bytes \\0asm. Check that this is the right file. A script's name must end in .js, .ts or .py.";
  throw new RunError(
    "InvalidModule",
    start.length === 0 ? "is empty" : "is not a WebAssembly module",
    hint,
  );
}
