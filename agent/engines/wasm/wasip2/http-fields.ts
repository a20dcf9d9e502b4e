import type { HeaderList } from "../runner-protocol.ts";

export const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const VALUE = /^[\t\x20-\x7e\x80-\xff]*$/;

/** Headers or trailers. Values are kept as Latin-1, which has a character for each byte. */
export class Fields {
  #list: HeaderList;
  readonly #isFrozen: boolean;

  /** The headers of a message are immutable. A guest calls the constructor with no arguments. */
  constructor(ofMessage?: HeaderList) {
    this.#list = ofMessage ?? [];
    this.#isFrozen = ofMessage !== undefined;
  }

  static fromList(entries: [string, Uint8Array][]): Fields {
    const fields = new Fields();
    for (const [name, value] of entries) fields.append(name, value);
    return fields;
  }

  get list(): HeaderList {
    return [...this.#list];
  }

  get(name: string): Uint8Array[] {
    return valuesOf(this.#list, name).map((value) => Buffer.from(value, "latin1"));
  }

  has(name: string): boolean {
    return valuesOf(this.#list, name).length > 0;
  }

  set(name: string, values: Uint8Array[]): void {
    const added = this.#checked(name, values);
    const others = this.#list.filter(([each]) => each.toLowerCase() !== name.toLowerCase());
    this.#list = [...others, ...added];
  }

  delete(name: string): void {
    this.set(name, []);
  }

  append(name: string, value: Uint8Array): void {
    this.#list.push(...this.#checked(name, [value]));
  }

  entries(): [string, Uint8Array][] {
    return this.#list.map(([name, value]) => [name, Buffer.from(value, "latin1")]);
  }

  clone(): Fields {
    const copy = new Fields();
    copy.#list = this.list;
    return copy;
  }

  #checked(name: string, values: Uint8Array[]): HeaderList {
    if (this.#isFrozen) throw { tag: "immutable" };
    const texts = values.map((value) => Buffer.from(value).toString("latin1"));
    if (!TOKEN.test(name) || !texts.every((text) => VALUE.test(text)))
      throw { tag: "invalid-syntax" };
    return texts.map((text) => [name, text]);
  }
}

export function valuesOf(headers: HeaderList, name: string): string[] {
  return headers
    .filter(([each]) => each.toLowerCase() === name.toLowerCase())
    .map(([, value]) => value);
}

/** Received header names are given to the guest in lower case, as other hosts give them. */
export function receivedFields(headers: HeaderList = []): Fields {
  return new Fields(headers.map(([name, value]) => [name.toLowerCase(), value]));
}
