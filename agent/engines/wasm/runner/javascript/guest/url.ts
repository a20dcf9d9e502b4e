import { URL_PARTS, type UrlParts } from "../host-interface.ts";
import { wellFormed } from "./buffer.ts";
import { codedError } from "./errors.ts";
import { host } from "./host.ts";

type Pair = [name: string, value: string];

type Inspect = (value: unknown, options: object) => string;

const INSPECT = Symbol.for("nodejs.util.inspect.custom");

const text = (value: unknown): string => wellFormed(String(value));

/** The pairs in a record, or in anything that iterates over pairs. */
export function pairsOf(init: object): Pair[] {
  const pairs = Symbol.iterator in init ? [...(init as Iterable<Pair>)] : Object.entries(init);
  if (pairs.some((pair) => typeof pair !== "object" || [...pair].length !== 2))
    throw codedError(TypeError, "ERR_INVALID_TUPLE", "Each pair must be [name, value]");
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

  forEach(visit: (value: string, name: string, all: this) => void, self?: unknown): void {
    for (const [name, value] of this.entries()) visit.call(self, value, name, this);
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

  get [Symbol.toStringTag](): string {
    return "URLSearchParams";
  }

  [INSPECT](_depth: number, options: object, inspect: Inspect): string {
    const pairs = this.#pairs.map((pair) =>
      pair.map((each) => inspect(each, options)).join(" => "),
    );
    const line = pairs.join(", ");
    if (line.length > 78) return `URLSearchParams {\n  ${pairs.join(",\n  ")} }`;
    return `URLSearchParams {${line && ` ${line} `}}`;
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
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      // Node, Bun and Deno each word this differently.
      throw Object.assign(codedError(TypeError, "ERR_INVALID_URL", "Invalid URL"), { input: url });
    }
  }

  static parse(url: string | URL, base?: string | URL): URL | null {
    try {
      return new URL(url, base);
    } catch (error) {
      if (error instanceof TypeError) return null;
      throw error;
    }
  }

  static canParse(url: string | URL, base?: string | URL): boolean {
    return URL.parse(url, base) !== null;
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

  get [Symbol.toStringTag](): string {
    return "URL";
  }

  [INSPECT](_depth: number, options: object, inspect: Inspect): string {
    const { hash, ...parts } = this.#parts;
    return `URL ${inspect({ ...parts, searchParams: this.searchParams, hash }, options)}`;
  }
}

export function fileURLToPath(given: string | URL): string {
  const url = new URL(given);
  if (url.protocol !== "file:")
    throw codedError(TypeError, "ERR_INVALID_URL_SCHEME", "The URL must be of scheme file");
  if (!url.href.startsWith("file:///"))
    throw codedError(TypeError, "ERR_INVALID_FILE_URL_HOST", "A file URL must have no host");
  if (/%2f/i.test(url.pathname))
    throw codedError(TypeError, "ERR_INVALID_FILE_URL_PATH", "A file URL must not encode a /");
  return decodeURIComponent(url.pathname);
}

export function pathToFileURL(path: string): URL {
  const url = new URL("file:///");
  const whole = String(host.path("resolve", [path])).replace(
    /(?<!\/)$/,
    path.endsWith("/") ? "/" : "",
  );
  url.pathname = whole.replace(/[%\\\n\r\t]/g, encodeURIComponent);
  return url;
}
