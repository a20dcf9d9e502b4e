import { Buffer, dataOf, encodingOf, incompleteBytes, viewOf, wellFormed } from "./buffer.ts";
import { codedError, unsupported, wrongType } from "./errors.ts";
import { host } from "./host.ts";

const NO_BYTES: Uint8Array = new Uint8Array();

/** In these encodings, the end of a chunk does not show whether its last character is whole. */
const MULTIBYTE_LEGACY = /^(gb|big5|euc|iso-2022|shift)/;

/** Holds back the end of each chunk that is not a whole character, until the rest arrives. */
class ChunkJoiner {
  readonly #encoding: string;
  #rest = NO_BYTES;

  constructor(encoding: string) {
    this.#encoding = encoding.toLowerCase();
  }

  next(chunk: Uint8Array, isLast: boolean): Buffer {
    const all = this.#rest.length > 0 ? Buffer.concat([this.#rest, chunk]) : chunk;
    const end = all.length - (isLast ? 0 : incompleteBytes(all, this.#encoding));
    this.#rest = new Uint8Array(all.subarray(end));
    return viewOf(all.subarray(0, end));
  }
}

export class StringDecoder {
  readonly encoding: string;
  readonly #joiner: ChunkJoiner;

  constructor(encoding?: string) {
    this.encoding = encodingOf(encoding)
      .replace(/^u(cs|tf-16).*/, "utf16le")
      .replace("binary", "latin1");
    this.#joiner = new ChunkJoiner(this.encoding);
  }

  write(chunk: string | Uint8Array): string {
    if (typeof chunk === "string") return chunk;
    return this.#joiner.next(dataOf(chunk) as Uint8Array, false).toString(this.encoding);
  }

  end(chunk: string | Uint8Array = ""): string {
    return this.write(chunk) + this.#joiner.next(NO_BYTES, true).toString(this.encoding);
  }
}

export class TextEncoder {
  get encoding(): string {
    return "utf-8";
  }

  encode(text = ""): Uint8Array {
    return host.encode(wellFormed(String(text)), "utf8");
  }

  encodeInto(text: string, into: Uint8Array): { read: number; written: number } {
    const written = viewOf(into).write(text);
    return { read: viewOf(into).toString("utf8", 0, written).length, written };
  }
}

export class TextDecoder {
  readonly encoding: string;
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  readonly #joiner: ChunkJoiner;
  #isAtStart = true;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    try {
      this.encoding = host.encodingOf(String(label));
    } catch {
      // Node, Bun and Deno each word this differently.
      const message = `The "${label}" encoding is not supported`;
      throw codedError(RangeError, "ERR_ENCODING_NOT_SUPPORTED", message);
    }
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
    this.#joiner = new ChunkJoiner(this.encoding);
  }

  decode(input: ArrayBuffer | ArrayBufferView = NO_BYTES, { stream = false } = {}): string {
    if (!(input instanceof ArrayBuffer || ArrayBuffer.isView(input)))
      throw wrongType("input", "an ArrayBuffer or a typed array", input);
    if (stream && MULTIBYTE_LEGACY.test(this.encoding))
      throw unsupported(`the option stream of TextDecoder with ${this.encoding}`);
    const chunk = input instanceof ArrayBuffer ? new Uint8Array(input) : viewOf(input);
    const bytes = this.#joiner.next(chunk, !stream);
    const keepsMark = this.ignoreBOM || !this.#isAtStart;
    this.#isAtStart = !stream || (this.#isAtStart && bytes.length === 0);
    try {
      return host.decodeText(bytes, this.encoding, this.fatal, keepsMark);
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      const message = `The encoded data was not valid for encoding ${this.encoding}`;
      throw codedError(TypeError, "ERR_ENCODING_INVALID_ENCODED_DATA", message);
    }
  }
}
