import { posix } from "node:path";
import { parseArgs } from "node:util";
import { bytesOf } from "./file-calls.ts";
import { PATH_FUNCTIONS, type TextCalls, URL_PARTS, type UrlParts } from "./host-interface.ts";
import { GuestText } from "./quickjs.ts";

/** `decode` may return a {@link GuestText}, which arrives in the guest as a string. */
type HostTextCalls = Omit<TextCalls, "decode"> & {
  decode(bytes: Uint8Array, encoding: string): string | GuestText;
};

/** Parsing takes the host many times the input's size, outside the script's memory limit. */
const PARSED_LENGTH_MAX = 1024 * 1024;

export const textCalls: HostTextCalls = {
  encode: (text, encoding) => Buffer.from(String(text), encoding as BufferEncoding),
  decode: (bytes, encoding) =>
    (encoding === "utf8" && bytes instanceof Uint8Array && GuestText.of(bytes)) ||
    bufferOf(bytes).toString(encoding as BufferEncoding),
  decodeText: (bytes, label, fatal, ignoreBOM) =>
    new TextDecoder(label, { fatal, ignoreBOM }).decode(bytesOf(bytes)),
  encodingOf: (label) => new TextDecoder(label).encoding,
  indexOf: (bytes, wanted, from, isBackwards) =>
    bufferOf(bytes)[isBackwards ? "lastIndexOf" : "indexOf"](bytesOf(wanted), Number(from)),
  compare: (a, b) => Buffer.compare(bytesOf(a), bytesOf(b)),
  parseUrl: (url, base) => partsOf(new URL(short(url), short(base))),
  changeUrl(href, part, value) {
    const url = new URL(short(href));
    const name = URL_PARTS.find((each) => each === part);
    if (name && name !== "origin") url[name] = short(value);
    return partsOf(url);
  },
  parseQuery: (query) => [...new URLSearchParams(short(String(query)))],
  formatQuery: (pairs) => new URLSearchParams(short(pairs)).toString(),
  path(wanted, args) {
    short(args);
    const name = PATH_FUNCTIONS.find((each) => each === wanted);
    // These two would otherwise start from the runner's own working directory.
    const resolve = (...parts: unknown[]): string => posix.resolve("/", ...(parts as string[]));
    if (name === "resolve") return resolve(...args);
    if (name === "relative") return posix.relative(resolve(args[0]), resolve(args[1]));
    return name && Reflect.apply(posix[name], posix, args);
  },
  // Without `args`, the parser would read the runner's own.
  parseArgs: (config) =>
    parseArgs({ ...short(config), args: (config as { args?: string[] }).args ?? [] }),
};

function short<T>(input: T): T {
  const { length } = typeof input === "string" ? input : (JSON.stringify(input) ?? "");
  if (length <= PARSED_LENGTH_MAX) return input;
  throw new RangeError(`A URL, a query or a path may have ${PARSED_LENGTH_MAX} characters`);
}

function bufferOf(data: Uint8Array): Buffer {
  const { buffer, byteOffset, length } = bytesOf(data);
  return Buffer.from(buffer, byteOffset, length);
}

function partsOf(url: URL): UrlParts {
  return Object.fromEntries(URL_PARTS.map((name) => [name, url[name]])) as UrlParts;
}
