import { buffer } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import type { DiffItem, FileSummary } from "../../core/api/replies/index.ts";
import { DocumentError } from "../../core/base/problems.ts";
import { decodeText } from "../../core/base/text.ts";
import { ENTRY_COST_BYTES, MiB } from "../../core/base/units.ts";
import { ARCHIVE_MEDIA_TYPE, parseDataUrl } from "../../core/model/task/data-url.ts";
import type { InlineParams } from "../../core/model/task/task.ts";
import { readArchive } from "../../core/platform/archive.ts";
import { withoutSourceMap } from "../../core/platform/compile-script.ts";
import { sha256 } from "../../core/platform/ids.ts";
import type { Redaction } from "./redaction.ts";
import { textDiff } from "./text-diff.ts";

/** A larger file is shown by its size and digest, and so are the files past the total. */
const FILE_BYTES_MAX = 1 * MiB;
const TOTAL_BYTES_MAX = 8 * MiB;

/** Returns nothing if the blob is gone, or the caller may not read it. */
export type BlobReader = (digest: string) => Promise<Uint8Array | undefined>;

export interface JobFile extends FileSummary {
  mediaType?: string;
  bytes?: Uint8Array;
}

export function jobFileOf(params: InlineParams): JobFile {
  if ("Blob" in params)
    return { Size: params.Size, SHA256: params.Blob, mediaType: params.MediaType };
  if ("File" in params) throw new Error(`the upload ${params.File} has not been stored`);
  const { bytes, mediaType } = parseDataUrl(params.URL);
  return { ...fileWith(bytes), mediaType };
}

function fileWith(bytes: Uint8Array): JobFile {
  return { Size: bytes.length, SHA256: sha256(bytes), bytes };
}

/** Compares the files of one diff. */
export class FileDiff {
  readonly #readBlob: BlobReader;
  readonly #redaction: Redaction;
  #bytesLeft = TOTAL_BYTES_MAX;

  constructor(readBlob: BlobReader, redaction: Redaction) {
    this.#readBlob = readBlob;
    this.#redaction = redaction;
  }

  /** One item for the file or, for an archive, one for each file in it that differs. */
  async compare(
    Path: string,
    Name: string | undefined,
    before: JobFile | undefined,
    after: JobFile | undefined,
  ): Promise<DiffItem[]> {
    const summary = (file?: JobFile): FileSummary | undefined =>
      file && { Size: file.Size, SHA256: file.SHA256 };
    const item: DiffItem = { Path, File: { Name, Before: summary(before), After: summary(after) } };
    const size = Math.max(before?.Size ?? 0, after?.Size ?? 0);
    if (size > Math.min(FILE_BYTES_MAX, this.#bytesLeft)) return [item];
    this.#bytesLeft -= size;
    const [left, right] = [await this.#bytesOf(before), await this.#bytesOf(after)];
    if (!left || !right) return [item];

    if ([before, after].every((file) => !file || file.mediaType === ARCHIVE_MEDIA_TYPE)) {
      const items = await this.#compareArchives(Path, left, right);
      return items.length > 0 ? items : [item];
    }
    const [oldText, newText] = [textOf(left), textOf(right)];
    if (oldText === undefined || newText === undefined || oldText === newText) return [item];
    // Other requests get a turn between two files.
    await setImmediate();
    return [{ ...item, Lines: textDiff(oldText, newText, this.#redaction) }];
  }

  async #bytesOf(file: JobFile | undefined): Promise<Uint8Array | undefined> {
    return file ? (file.bytes ?? this.#readBlob(file.SHA256)) : new Uint8Array();
  }

  /** A Python script with modules of its own is an archive. */
  async #compareArchives(path: string, before: Uint8Array, after: Uint8Array): Promise<DiffItem[]> {
    const [left, right] = [await this.#filesIn(before), await this.#filesIn(after)];
    if (!left || !right) return [];
    const items: DiffItem[] = [];
    for (const name of new Set([...left.keys(), ...right.keys()]))
      if (left.get(name)?.SHA256 !== right.get(name)?.SHA256)
        items.push(...(await this.compare(path, name, left.get(name), right.get(name))));
    return items;
  }

  /** Returns nothing for an archive that is broken, or too large once unpacked. */
  async #filesIn(archive: Uint8Array): Promise<Map<string, JobFile> | undefined> {
    const files = new Map<string, JobFile>();
    if (archive.length === 0) return files;
    try {
      for await (const entry of readArchive([archive])) {
        const { name, size = 0, type } = entry.header;
        this.#bytesLeft -= Math.max(size, ENTRY_COST_BYTES);
        if (this.#bytesLeft < 0) return undefined;
        const bytes = await buffer(entry as AsyncIterable<Uint8Array>);
        if (type === "file") files.set(name, fileWith(bytes));
      }
    } catch {
      return undefined;
    }
    return files;
  }
}

function textOf(bytes: Uint8Array): string | undefined {
  try {
    return withoutSourceMap(decodeText(bytes));
  } catch (error) {
    if (error instanceof DocumentError) return undefined;
    throw error;
  }
}
