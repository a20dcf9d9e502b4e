import { URL_PARTS, type UrlParts } from "../host-interface.ts";
import { wellFormed } from "./buffer.ts";
import { codedError, host } from "./host.ts";

type Pair = [name: string, value: string];

const text = (value: unknown): string => wellFormed(String(value));

/** The pairs in a record, or in anything that iterates over pairs. */
export function pairsOf(init: object): Pair[] {
  const pairs = Symbol.iterator in init ? [...(init as Iterable<Pair>)] : Object.entries(init);
  return pairs.map(([name, value]) => [text(name), text(value)]);
}

/** The iteration that `URLSearchParams` and `Headers` share. */
export abstract class PairCollection {
  abstract entries(): IterableIterator<Pair>;

  *keys(): IterableIterator<string> {
    for (const [name] of this.entries()) yield name;
  }

  *values(): IterableIterator<string> {
    for (const [, value] of this.entries()) yield value;
  }

  forEach(visit: (value: string, name: string, all: this) => void): void {
    for (const [name, value] of this.entries()) visit(value, name, this);
  }

  [Symbol.iterator](): IterableIterator<Pair> {
    return this.entries();
  }
}

/** Each `URL` keeps its query and its `searchParams` the same through these. */
const onChange = new WeakMap<URLSearchParams, (query: string) => void>();
let replacePairs: (params: URLSearchParams, query: string) => void;

export class URLSearchParams extends PairCollection {
  #pairs: Pair[];

  static {
    replacePairs = (params, query) => {
      params.#pairs = host.parseQuery(query);
    };
  }

  constructor(init: string | object = "") {
    super();
    this.#pairs = typeof init === "object" && init ? pairsOf(init) : host.parseQuery(text(init));
  }

  get size(): number {
    return this.#pairs.length;
  }

  get(name: string): string | null {
    return this.getAll(name)[0] ?? null;
  }

  getAll(name: string): string[] {
    return this.#pairs.filter(([key]) => key === text(name)).map(([, value]) => value);
  }

  has(name: string, value?: string): boolean {
    return this.getAll(name).some((each) => value === undefined || each === text(value));
  }

  append(name: string, value: string): void {
    this.#pairs.push([text(name), text(value)]);
    this.#change(this.#pairs);
  }

  set(name: string, value: string): void {
    const first = this.#pairs.find(([key]) => key === text(name));
    if (!first) this.append(name, value);
    else {
      first[1] = text(value);
      this.#change(this.#pairs.filter((pair) => pair === first || pair[0] !== first[0]));
    }
  }

  delete(name: string, value?: string): void {
    const matches = ([key, each]: Pair): boolean =>
      key === text(name) && (value === undefined || each === text(value));
    this.#change(this.#pairs.filter((pair) => !matches(pair)));
  }

  sort(): void {
    this.#change(this.#pairs.sort(([a], [b]) => Number(a > b) - Number(a < b)));
  }

  entries(): IterableIterator<Pair> {
    return this.#pairs.map((pair): Pair => [...pair]).values();
  }

  override toString(): string {
    return host.formatQuery(this.#pairs);
  }

  #change(pairs: Pair[]): void {
    this.#pairs = pairs;
    onChange.get(this)?.(this.toString());
  }
}

export class URL {
  declare href: string;
  declare protocol: string;
  declare pathname: string;
  declare search: string;
  #parts: UrlParts;
  #params: URLSearchParams | undefined;

  static {
    for (const name of URL_PARTS)
      Object.defineProperty(URL.prototype, name, {
        enumerable: true,
        get(this: URL): string {
          return this.#parts[name];
        },
        set(this: URL, value: unknown) {
          this.#parts = host.changeUrl(this.#parts.href, name, text(value));
          if (this.#params) replacePairs(this.#params, this.#parts.search);
        },
      });
  }

  constructor(url: string | URL, base?: string | URL) {
    try {
      this.#parts = host.parseUrl(text(url), base === undefined ? undefined : text(base));
    } catch {
      // Node, Bun and Deno each word this differently.
      throw Object.assign(codedError(TypeError, "ERR_INVALID_URL", "Invalid URL"), { input: url });
    }
  }

  static canParse(url: string | URL, base?: string | URL): boolean {
    try {
      return Boolean(new URL(url, base));
    } catch {
      return false;
    }
  }

  get searchParams(): URLSearchParams {
    if (!this.#params) {
      this.#params = new URLSearchParams(this.#parts.search);
      onChange.set(this.#params, (query) => {
        this.#parts = host.changeUrl(this.#parts.href, "search", query);
      });
    }
    return this.#params;
  }

  toString(): string {
    return this.#parts.href;
  }

  toJSON(): string {
    return this.#parts.href;
  }
}

export function fileURLToPath(given: string | URL): string {
  const url = new URL(given);
  if (url.protocol === "file:") return decodeURIComponent(url.pathname);
  throw codedError(TypeError, "ERR_INVALID_URL_SCHEME", "The URL must be of scheme file");
}

export function pathToFileURL(path: string): URL {
  const url = new URL("file:///");
  url.pathname = String(host.path("resolve", [path])).replaceAll("%", "%25");
  return url;
}
