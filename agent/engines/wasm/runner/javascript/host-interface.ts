// The only way out of a script's sandbox. guest/ runs inside QuickJS and calls these functions.
// Numbers and strings cross as they are, byte arrays as views of the guest's memory, and other
// objects as JSON. A script can tamper with guest/, so the host trusts none of the arguments.

import type { HeaderList, HostReply, ItemMeta, Wait } from "../../runner-protocol.ts";

/** Linux's flags for `open`, whatever the host's are. */
export const OPEN_FLAGS = {
  O_RDONLY: 0,
  O_WRONLY: 1,
  O_RDWR: 2,
  O_CREAT: 64,
  O_EXCL: 128,
  O_TRUNC: 512,
  O_APPEND: 1024,
  O_DIRECTORY: 65_536,
  O_NOFOLLOW: 131_072,
  O_SYNC: 1_052_672,
};

export type FileStatus = Record<
  | "dev"
  | "mode"
  | "nlink"
  | "blksize"
  | "ino"
  | "size"
  | "blocks"
  | `${"a" | "m" | "c" | "birth"}timeMs`,
  number
>;

export type DiskStatus = Record<
  "type" | "bsize" | "blocks" | "bfree" | "bavail" | "files" | "ffree",
  number
>;

/** Paths start at the guest's root. A failure throws an error whose `code` is an errno's name. */
export interface FileCalls {
  open(path: string, flags: number): number;
  close(fd: number): void;
  read(fd: number, into: Uint8Array, position?: number): number;
  write(fd: number, data: string | Uint8Array, position?: number): number;
  truncate(fd: number, size: number): void;
  sync(fd: number): void;
  fstat(fd: number): FileStatus;
  stat(path: string, followsLink: boolean): FileStatus;
  statfs(path: string): DiskStatus;
  access(path: string, mode: number): void;
  list(path: string): string[];
  mkdir(path: string): void;
  rmdir(path: string): void;
  unlink(path: string): void;
  rename(from: string, to: string): void;
  link(from: string, to: string): void;
  symlink(target: string, path: string): void;
  readlink(path: string): string;
  setTimes(path: string, atimeMs: number, mtimeMs: number): void;
}

/** The most that one `put` or `finish` may carry. */
export const PUT_BYTES_MAX = 65_536;

/** The agent holds each connection, so all traffic passes the task's network filter. */
export interface NetworkCalls {
  request(
    method: string,
    url: string,
    headers: HeaderList,
    follows: boolean,
    body: Uint8Array,
  ): number;
  serve(): number;
  take(handle: number, blocks: boolean): [head: HostReply, bytes: Uint8Array | undefined];
  put(handle: number, meta: ItemMeta | undefined, bytes: Uint8Array): void;
  /** Sends the last item and closes the channel, without waiting for the agent. */
  finish(handle: number, meta: ItemMeta | undefined, bytes: Uint8Array | undefined): void;
  closeChannel(handle: number): void;
  /** Blocks until one of the waits holds or the time is up, and says which of them hold. */
  wait(waits: Wait[], ms: number | undefined): boolean[];
}

export const URL_PARTS = [
  "href",
  "origin",
  "protocol",
  "username",
  "password",
  "host",
  "hostname",
  "port",
  "pathname",
  "search",
  "hash",
] as const;
export type UrlParts = Record<(typeof URL_PARTS)[number], string>;

export const PATH_FUNCTIONS = [
  "basename",
  "dirname",
  "extname",
  "format",
  "isAbsolute",
  "join",
  "normalize",
  "parse",
  "relative",
  "resolve",
] as const;

/** Pure functions on text. The host's own are faster than QuickJS, and behave as Node's do. */
export interface TextCalls {
  encode(text: string, encoding: string): Uint8Array;
  /** With one of `Buffer`'s encodings. */
  decode(bytes: Uint8Array, encoding: string): string;
  /** With one of `TextDecoder`'s encodings. */
  decodeText(bytes: Uint8Array, label: string, isFatal: boolean, keepsMark: boolean): string;
  encodingOf(label: string): string;
  indexOf(bytes: Uint8Array, wanted: Uint8Array, from: number, isBackwards: boolean): number;
  compare(a: Uint8Array, b: Uint8Array): number;
  parseUrl(url: string, base: string | undefined): UrlParts;
  changeUrl(url: string, part: string, value: string): UrlParts;
  parseQuery(query: string): HeaderList;
  formatQuery(pairs: HeaderList): string;
  path(name: string, args: unknown[]): unknown;
  parseArgs(config: object): object;
}

export const ZLIB_MODES = [
  "Gzip",
  "Gunzip",
  "Deflate",
  "Inflate",
  "DeflateRaw",
  "InflateRaw",
  "Unzip",
] as const;

export interface CompressionCalls {
  openZlib(mode: string, level: number | undefined): number;
  /** Works until the input is used up or the output is full. A failure closes the stream. */
  stepZlib(
    handle: number,
    flush: number,
    input: Uint8Array,
    output: Uint8Array,
  ): [read: number, written: number];
  closeZlib(handle: number): void;
}

export const HASH_ALGORITHMS = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];

export interface HashCalls {
  /** With a key, it starts an HMAC. */
  openHash(algorithm: string, key: string | Uint8Array | undefined): number;
  updateHash(handle: number, data: string | Uint8Array): void;
  /** Returns the digest, unless the hash was closed before. */
  closeHash(handle: number): Uint8Array | undefined;
}

const FORMATS = ["resolvedOptions", "format", "formatToParts"];

export const INTL_METHODS: Record<string, string[]> = {
  Collator: ["resolvedOptions", "compare"],
  DateTimeFormat: [...FORMATS, "formatRange", "formatRangeToParts"],
  DisplayNames: ["resolvedOptions", "of"],
  ListFormat: FORMATS,
  NumberFormat: [...FORMATS, "formatRange", "formatRangeToParts"],
  PluralRules: ["resolvedOptions", "select", "selectRange"],
  RelativeTimeFormat: FORMATS,
};

/** `settings` is the JSON of `{ locales, options }`. */
export interface LocaleCalls {
  intl(kind: string, settings: string, method: string, a?: unknown, b?: unknown): unknown;
  /** `Date`'s `toString`, which names the time zone. */
  formatDate(ms: number): string;
  changeCase(toUpper: boolean, settings: string, text: string): string;
}

/** A function's name, and a position in the file that QuickJS ran. */
export type StackFrame = [name: string, file: string, line: number, column: number];

export interface ProcessCalls {
  exit(code: number): never;
  /** Monotonic milliseconds since the script started. */
  now(): number;
  /** One step of `handler-protocol.ts`. */
  exchange(sent: string, waitMs: number | undefined): string;
  fillRandom(bytes: Uint8Array): void;
  /** Formats the script's own frames, with positions in the user's files. */
  formatStack(frames: StackFrame[]): string;
}

export interface EngineCalls {
  /** Returns the function that the build made of a file in guest/lazy/. */
  loadLazy(name: string): unknown;
  /** Frees the guest's unreachable cycles. */
  collectGarbage(): void;
}

export type ScriptHost = FileCalls &
  NetworkCalls &
  TextCalls &
  CompressionCalls &
  HashCalls &
  LocaleCalls &
  ProcessCalls &
  EngineCalls;

export interface ScriptStart {
  argv: string[];
  env: Record<string, string>;
  hasPorts: boolean;
  isHandler?: boolean;
}

/** What the host calls in the guest. */
export interface ScriptRuntime {
  start(settings: ScriptStart): void;
  /** The source of an ES module that exports a built-in module. */
  moduleSource(name: string): string;
  /** Takes the promise of the script's exports. */
  onEvaluated(exports: Promise<Record<string, unknown>>): void;
  onRejection(promise: object, reason: unknown, isHandled: boolean): void;
  onUncaught(error: unknown): void;
  /** Runs the next callback, and blocks until there is one. It exits when none can come. */
  step(): void;
}
