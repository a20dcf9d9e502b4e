// Reads the two files beside a database, as https://sqlite.org/fileformat2.html describes them.

import type { OpenFile } from "../../../wasip1/open-file.ts";

/** The pages that replace those of a database's own file, to give its last committed state. */
export interface Overlay {
  pageBytes: number;
  pageCount: number;
  /** Where each page's content is in the log, by the page's number. */
  offsets: Map<number, number>;
}

/** A write-ahead log or a rollback journal. */
export interface LogFormat {
  suffix: "-wal" | "-journal";
  /** Returns what changes when the log starts anew, or `undefined` if the log is not in use. */
  idOf(header: Buffer): string | undefined;
  read(file: OpenFile): Overlay | undefined;
}

export const LOG_HEADER_BYTES = 32;
const FRAME_HEADER_BYTES = 24;
const JOURNAL_MAGIC = "d9d505f920a163d7";

export function bytesAt(file: Pick<OpenFile, "read">, offset: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  file.read([bytes], offset);
  return bytes;
}

export const LOG_FORMATS: LogFormat[] = [
  {
    suffix: "-wal",
    idOf: (header) =>
      header.readUInt32BE() >>> 1 === 0x377f0682 >>> 1 ? header.toString("hex") : undefined,
    read: readWal,
  },
  {
    suffix: "-journal",
    idOf: (header) => (isJournalHeader(header) ? header.toString("hex", 12, 20) : undefined),
    read: readJournal,
  },
];

/** Takes the frames up to the last commit whose checksums hold. */
function readWal(file: OpenFile): Overlay | undefined {
  const header = bytesAt(file, 0, LOG_HEADER_BYTES);
  const pageBytes = header.readUInt32BE(8);
  if (!isPowerOfTwo(pageBytes, 512)) return undefined;
  const frame = Buffer.alloc(FRAME_HEADER_BYTES + pageBytes);
  const view = new DataView(frame.buffer, frame.byteOffset);
  const isLittleEndian = (header.readUInt32BE() & 1) === 0;
  const overlay: Overlay = { pageBytes, pageCount: 0, offsets: new Map() };
  const pending = new Map<number, number>();
  let [a, b] = [header.readInt32BE(24), header.readInt32BE(28)];
  for (
    let offset = header.length;
    file.read([frame], offset) === frame.length;
    offset += frame.length
  ) {
    if (frame.compare(header, 16, 24, 8, 16) !== 0) break;
    for (let at = 0; at < frame.length; at = at === 0 ? FRAME_HEADER_BYTES : at + 8) {
      a = (a + view.getInt32(at, isLittleEndian) + b) | 0;
      b = (b + view.getInt32(at + 4, isLittleEndian) + a) | 0;
    }
    if (a !== frame.readInt32BE(16) || b !== frame.readInt32BE(20)) break;
    pending.set(frame.readUInt32BE(0), offset + FRAME_HEADER_BYTES);
    if (frame.readUInt32BE(4) === 0) continue;
    overlay.pageCount = frame.readUInt32BE(4);
    for (const [page, at] of pending) overlay.offsets.set(page, at);
    pending.clear();
  }
  return overlay.pageCount > 0 ? overlay : undefined;
}

/** Takes the pages as they were before the transaction that is under way, or that crashed. */
function readJournal(file: OpenFile): Overlay | undefined {
  let header = bytesAt(file, 0, LOG_HEADER_BYTES);
  const [pageCount, sectorBytes, pageBytes] = [
    header.readUInt32BE(16),
    header.readUInt32BE(20),
    header.readUInt32BE(24),
  ];
  if (!isPowerOfTwo(pageBytes, 512) || !isPowerOfTwo(sectorBytes, 32)) return undefined;
  const overlay: Overlay = { pageBytes, pageCount, offsets: new Map() };
  const record = Buffer.alloc(4 + pageBytes + 4);
  for (let offset = 0; isJournalHeader(header); header = bytesAt(file, offset, LOG_HEADER_BYTES)) {
    offset += sectorBytes;
    for (let left = header.readUInt32BE(8); left > 0; left--, offset += record.length) {
      if (file.read([record], offset) < record.length) return overlay;
      let checksum = header.readUInt32BE(12);
      for (let at = pageBytes - 200; at > 0; at -= 200) checksum += record[4 + at] as number;
      if (checksum >>> 0 !== record.readUInt32BE(4 + pageBytes)) return overlay;
      overlay.offsets.set(record.readUInt32BE(0), offset + 4);
    }
    offset = Math.ceil(offset / sectorBytes) * sectorBytes;
  }
  return overlay;
}

function isJournalHeader(header: Buffer): boolean {
  return header.toString("hex", 0, 8) === JOURNAL_MAGIC;
}

function isPowerOfTwo(bytes: number, least: number): boolean {
  return bytes >= least && bytes <= 65_536 && (bytes & (bytes - 1)) === 0;
}
