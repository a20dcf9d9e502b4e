import { replaceJsonValues } from "./json-values.ts";

const PLACEHOLDER = Buffer.from("***");
const NOTHING = Buffer.alloc(0);

/** Replaces exact occurrences of some secrets in a stream, however it is cut into chunks. */
export class Mask {
  readonly #secrets: Buffer[];
  #held: Buffer = NOTHING;

  constructor(secrets: readonly string[]) {
    // The longest secret comes first, because it may start with a shorter one.
    this.#secrets = secrets
      .filter((each) => each !== "")
      .map((each) => Buffer.from(each))
      .sort((a, b) => b.length - a.length);
  }

  static text(secrets: readonly string[], text: string): string {
    return Mask.bytes(secrets, Buffer.from(text)).toString();
  }

  static bytes(secrets: readonly string[], bytes: Uint8Array): Buffer {
    const mask = new Mask(secrets);
    return Buffer.concat([mask.push(bytes), mask.flush()]);
  }

  /** Masks the keys, strings and numbers of a JSON text, however they are escaped. The result is JSON. */
  static json(secrets: readonly string[], json: string): string {
    if (secrets.length === 0) return json;
    return replaceJsonValues(json, (token) => {
      const isString = token.startsWith('"');
      const text = isString ? (JSON.parse(token) as string) : token;
      const hasSecret = secrets.some((secret) => secret !== "" && text.includes(secret));
      if (hasSecret) return JSON.stringify(Mask.text(secrets, text));
      return isString ? JSON.stringify(text) : token;
    });
  }

  get isHolding(): boolean {
    return this.#held.length > 0;
  }

  /** Holds back any final bytes that may be the start of a secret. */
  push(chunk: Uint8Array): Uint8Array {
    if (this.#secrets.length === 0) return chunk;
    return this.#scan(Buffer.concat([this.#held, chunk]), false);
  }

  flush(): Uint8Array {
    return this.#scan(this.#held, true);
  }

  #scan(bytes: Buffer, isLast: boolean): Buffer {
    const parts: Buffer[] = [];
    const next = this.#secrets.map((secret) => bytes.indexOf(secret));
    let at = 0;
    let end = isLast ? bytes.length : this.#startOfPartial(bytes, at);
    for (;;) {
      const found = Math.min(...next.filter((index) => index >= 0));
      if (!(found < end)) break;
      parts.push(bytes.subarray(at, found), PLACEHOLDER);
      at = found + (this.#secrets[next.indexOf(found)]?.length ?? 0);
      this.#secrets.forEach((secret, index) => {
        if (next[index] !== -1 && (next[index] ?? 0) < at) next[index] = bytes.indexOf(secret, at);
      });
      if (at > end) end = this.#startOfPartial(bytes, at);
    }
    this.#held = Buffer.from(bytes.subarray(end));
    return Buffer.concat([...parts, bytes.subarray(at, end)]);
  }

  #startOfPartial(bytes: Buffer, from: number): number {
    const longest = this.#secrets[0]?.length ?? 0;
    for (let start = Math.max(from, bytes.length - longest + 1); start < bytes.length; start++) {
      const length = bytes.length - start;
      const beginsHere = (secret: Buffer): boolean =>
        secret[0] === bytes[start] &&
        secret.length > length &&
        secret.compare(bytes, start, bytes.length, 0, length) === 0;
      if (this.#secrets.some(beginsHere)) return start;
    }
    return bytes.length;
  }
}
