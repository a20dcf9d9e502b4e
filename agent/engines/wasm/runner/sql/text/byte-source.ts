import { constants, createGunzip } from "node:zlib";
import { getBOMEncoding, TextDecoder } from "@exodus/bytes/encoding-lite.js";
import { codeOf, messageOf } from "../../../../../../core/base/errors.ts";
import { KiB } from "../../../../../../core/base/units.ts";
import type { OpenFile } from "../../../wasip1/open-file.ts";
import { ZlibStream } from "../../zlib-stream.ts";
import { invalidQuery } from "../errors.ts";
import { changedWhileRead, type Files, type Listed } from "../files.ts";

export const CHUNK_BYTES = 64 * KiB;

const NOTHING: Buffer = Buffer.alloc(0);

export interface ByteSource {
  /** Returns the next bytes, which are valid until the next call. At the end there are none. */
  read(): Buffer;
  /** True once a compressed file has ended in the middle of its data. */
  readonly isCutShort: boolean;
  close(): void;
}

/** A file's bytes, decompressed if it is gzipped. */
export function openBytes(files: Files, listed: Listed): ByteSource {
  const file = files.open(listed);
  const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, listed.size));
  const raw: ByteSource = {
    isCutShort: false,
    read() {
      const wanted = buffer.subarray(0, Math.min(buffer.length, listed.size - file.position));
      const count = wanted.length === 0 ? 0 : file.read([wanted]);
      if (count === 0 && wanted.length > 0) throw changedWhileRead(listed.path);
      return buffer.subarray(0, count);
    },
    close: () => files.close(file),
  };
  return isGzipped(file) ? gunzipped(files, listed.path, raw) : raw;
}

/** Opens a file that is not read in order. A gzipped one is unpacked to a temporary copy. */
export function openUnpacked(files: Files, listed: Listed): { file: OpenFile; isCopy: boolean } {
  const file = files.open(listed);
  if (!isGzipped(file)) return { file, isCopy: false };
  files.close(file);
  const [source, copy] = [openBytes(files, listed), files.createScratch()];
  for (let bytes = source.read(); bytes.length > 0; bytes = source.read()) copy.write([bytes], 0);
  source.close();
  return { file: copy, isCopy: true };
}

function isGzipped(file: OpenFile): boolean {
  const magic = Buffer.alloc(2);
  file.read([magic], 0);
  return magic.readUInt16BE() === 0x1f8b;
}

function gunzipped(files: Files, path: string, raw: ByteSource): ByteSource {
  const stream = files.keep(new ZlibStream(createGunzip()));
  const output = Buffer.allocUnsafe(CHUNK_BYTES);
  let [input, hasEnded] = [NOTHING, false];
  const source = {
    isCutShort: false,
    read(): Buffer {
      while (!hasEnded) {
        if (input.length === 0) input = raw.read();
        const [read, written] = step(constants.Z_SYNC_FLUSH);
        input = input.subarray(read);
        if (written > 0) return output.subarray(0, written);
        if (read > 0) continue;
        hasEnded = true;
        step(constants.Z_FINISH);
      }
      return NOTHING;
    },
    close(): void {
      files.close(stream);
      raw.close();
    },
  };
  const step = (flush: number): [number, number] => {
    try {
      return stream.step(flush, input, output);
    } catch (error) {
      source.isCutShort = codeOf(error) === "Z_BUF_ERROR";
      if (source.isCutShort) return [0, 0];
      throw invalidQuery(
        `${path} is a damaged gzip file: ${messageOf(error)}`,
        "Remove the file, or give a glob that leaves it out.",
      );
    }
  };
  return source;
}

/** Returns a function that reads the source as UTF-8. A byte-order mark overrides `encoding`. */
export function readerOfUtf8(source: ByteSource, encoding = "utf-8"): () => Buffer {
  let first: Buffer | undefined = source.read();
  const marked = getBOMEncoding(first);
  if (marked === "utf-8") first = first.subarray(3);
  const next = (): Buffer => {
    const bytes = first ?? source.read();
    first = undefined;
    return bytes;
  };
  const label = marked ?? encoding;
  if (label === "utf-8") return next;
  const decoder = decoderOf(label);
  return () => {
    for (;;) {
      const bytes = next();
      const text = decoder.decode(bytes, { stream: bytes.length > 0 });
      if (text !== "" || bytes.length === 0) return Buffer.from(text);
    }
  };
}

function decoderOf(label: string): InstanceType<typeof TextDecoder> {
  try {
    return new TextDecoder(label);
  } catch {
    throw invalidQuery(
      `The encoding ${JSON.stringify(label)} is not supported`,
      "Use utf-8, utf-16le, utf-16be or a single-byte encoding such as windows-1252.",
    );
  }
}
