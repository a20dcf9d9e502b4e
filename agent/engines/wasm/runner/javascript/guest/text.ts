import { Buffer, incompleteBytes, viewOf, wellFormed } from "./buffer.ts";
import { host } from "./host.ts";

const NO_BYTES: Uint8Array = new Uint8Array();

/** Holds back the end of each chunk that is not a whole character, until the rest arrives. */
export class ChunkJoiner {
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

export class TextEncoder {
  get encoding(): string {
    return "utf-8";
  }

  encode(text = ""): Uint8Array {
    return host.encode(wellFormed(String(text)), "utf8");
  }
}

export class TextDecoder {
  readonly encoding: string;
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  readonly #joiner: ChunkJoiner;
  #isAtStart = true;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    this.encoding = host.encodingOf(String(label));
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
    this.#joiner = new ChunkJoiner(this.encoding);
  }

  decode(input: ArrayBuffer | ArrayBufferView = NO_BYTES, { stream = false } = {}): string {
    const chunk = input instanceof ArrayBuffer ? new Uint8Array(input) : viewOf(input);
    const bytes = this.#joiner.next(chunk, !stream);
    const keepsMark = this.ignoreBOM || !this.#isAtStart;
    this.#isAtStart = !stream || (this.#isAtStart && bytes.length === 0);
    return host.decodeText(bytes, this.encoding, this.fatal, keepsMark);
  }
}
