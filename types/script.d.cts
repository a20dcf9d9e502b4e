// The part of Node that a script can use. docs/reference/javascript.md says how to set up an editor.
// biome-ignore-all lint/suspicious/noExplicitAny: Events, chunks and JSON have the types that the script gives them.

/// <reference lib="es2023" />
/// <reference lib="esnext.disposable" />

type BufferEncoding =
  | `utf${"" | "-"}${"8" | "16le"}`
  | `ucs${"" | "-"}2`
  | ("latin1" | "binary" | "ascii" | "base64" | "base64url" | "hex");

declare namespace Script {
  type Data = string | ArrayBufferView;
  type Fill = string | number | Uint8Array;
  type Listener = (...args: any[]) => void;
  type Done = (error?: Error | null) => void;
  type Order = "LE" | "BE";
  type Unsigned = "UInt" | "Uint";
  type Field = `${"Int" | Unsigned}${8 | `${16 | 32}${Order}`}` | `${"Float" | "Double"}${Order}`;
  type BigField = `Big${"Int" | Unsigned}64${Order}`;
  type SizedField = `${"Int" | Unsigned}${Order}`;
  type BufferFields = Record<`read${Field}`, (offset?: number) => number> &
    Record<`read${BigField}`, (offset?: number) => bigint> &
    Record<`read${SizedField}`, (offset: number, byteLength: number) => number> &
    Record<`write${Field}`, (value: number, offset?: number) => number> &
    Record<`write${BigField}`, (value: bigint, offset?: number) => number> &
    Record<`write${SizedField}`, (value: number, offset: number, byteLength: number) => number> &
    Record<`swap${16 | 32 | 64}`, () => Buffer>;
  type Pairs = Record<string, string> | Iterable<readonly string[]>;

  /** What a handler's `onMessage` is given. */
  interface Message {
    /** The MQTT topic, or the path of the file. */
    readonly topic: string;
    /** The payload, read as UTF-8. */
    readonly text: string;
    readonly bytes: Buffer;
    /** When the node received it, in milliseconds since 1970. */
    readonly time: number;
  }

  /** Sends text and bytes as they are, and other values as JSON. `topic` replaces the publisher's `{topic}`. */
  type Emit = (value: unknown, options?: { topic?: string }) => void;

  /** The state starts as `{}`, so each key of `State` may be missing. It must be JSON data. */
  type OnMessage<State = Record<string, any>> = (
    message: Message,
    state: Partial<State>,
    emit: Emit,
  ) => unknown;

  /** `time` is when the tick was due, in milliseconds since 1970. */
  type OnTick<State = Record<string, any>> = (
    time: number,
    state: Partial<State>,
    emit: Emit,
  ) => unknown;

  interface SystemError extends Error {
    code?: string;
    errno?: number;
    syscall?: string;
    path?: string;
    dest?: string;
  }

  /** The global classes that modules export under the same names. */
  interface Classes {
    URL: typeof URL;
    URLSearchParams: typeof URLSearchParams;
    TextDecoder: typeof TextDecoder;
    TextEncoder: typeof TextEncoder;
  }

  interface Abortable {
    signal?: AbortSignal;
  }

  interface Timer {
    ref(): this;
    unref(): this;
    hasRef(): boolean;
    refresh(): this;
    [Symbol.toPrimitive](): number;
  }

  interface InspectOptions {
    depth?: number | null;
    colors?: boolean;
    compact?: boolean | number;
    sorted?: boolean | ((a: string, b: string) => number);
    showHidden?: boolean;
    getters?: boolean;
    customInspect?: boolean;
    numericSeparator?: boolean;
    breakLength?: number;
    maxArrayLength?: number | null;
    maxStringLength?: number | null;
  }

  class EventEmitter {
    on(name: string | symbol, listener: Listener): this;
    once(name: string | symbol, listener: Listener): this;
    off(name: string | symbol, listener: Listener): this;
    addListener(name: string | symbol, listener: Listener): this;
    prependListener(name: string | symbol, listener: Listener): this;
    prependOnceListener(name: string | symbol, listener: Listener): this;
    removeListener(name: string | symbol, listener: Listener): this;
    removeAllListeners(name?: string | symbol): this;
    emit(name: string | symbol, ...args: any[]): boolean;
    eventNames(): (string | symbol)[];
    listeners(name: string | symbol): Listener[];
    rawListeners(name: string | symbol): Listener[];
    listenerCount(name: string | symbol): number;
    getMaxListeners(): number;
    setMaxListeners(count: number): this;
  }

  /** What `pipe` and `pipeline` can write to. */
  interface Sink extends EventEmitter {
    write(chunk: any, done?: Done): boolean;
    write(chunk: any, encoding: BufferEncoding, done?: Done): boolean;
    end(done?: Listener): this;
    end(chunk: any, done?: Listener): this;
    end(chunk: any, encoding: BufferEncoding, done?: Listener): this;
  }

  interface Process extends EventEmitter {
    argv: string[];
    execArgv: string[];
    env: Record<string, string | undefined>;
    exitCode: number | string | undefined;
    readonly pid: number;
    readonly platform: string;
    readonly arch: string;
    readonly versions: Record<string, undefined>;
    readonly stdin: import("node:stream").Readable & { fd: number; isTTY?: boolean };
    readonly stdout: Sink & { fd: number; isTTY?: boolean };
    readonly stderr: Sink & { fd: number; isTTY?: boolean };
    exit(code?: number | string | null): never;
    nextTick<A extends any[]>(callback: (...args: A) => void, ...args: A): void;
    emitWarning(warning: string | Error): void;
    cwd(): string;
    uptime(): number;
    hrtime: { (since?: [number, number]): [number, number]; bigint(): bigint };
  }

  class PairCollection {
    append(name: string, value: string): void;
    set(name: string, value: string): void;
    get(name: string): string | null;
    keys(): IterableIterator<string>;
    values(): IterableIterator<string>;
    entries(): IterableIterator<[string, string]>;
    forEach(visit: (value: string, name: string, all: this) => void, self?: unknown): void;
    [Symbol.iterator](): IterableIterator<[string, string]>;
  }

  class Body {
    readonly headers: Headers;
    readonly body: ReadableStream | null;
    readonly bodyUsed: boolean;
    readonly url: string;
    text(): Promise<string>;
    json(): Promise<any>;
    bytes(): Promise<Uint8Array>;
    arrayBuffer(): Promise<ArrayBuffer>;
    clone(): this;
  }
}

interface Buffer extends Uint8Array<ArrayBuffer>, Script.BufferFields {
  toString(encoding?: BufferEncoding, start?: number, end?: number): string;
  toJSON(): { type: "Buffer"; data: number[] };
  slice(start?: number, end?: number): Buffer;
  subarray(start?: number, end?: number): Buffer;
  fill(value: Script.Fill, start?: number, end?: number, encoding?: BufferEncoding): this;
  fill(value: Script.Fill, start: number, encoding: BufferEncoding): this;
  fill(value: Script.Fill, encoding: BufferEncoding): this;
  indexOf(value: Script.Fill, from?: number | BufferEncoding, encoding?: BufferEncoding): number;
  lastIndexOf(
    value: Script.Fill,
    from?: number | BufferEncoding,
    encoding?: BufferEncoding,
  ): number;
  includes(value: Script.Fill, from?: number | BufferEncoding, encoding?: BufferEncoding): boolean;
  write(
    text: string,
    offset?: number | BufferEncoding,
    length?: number | BufferEncoding,
    encoding?: BufferEncoding,
  ): number;
  copy(target: Uint8Array, targetStart?: number, start?: number, end?: number): number;
  compare(
    target: Uint8Array,
    targetStart?: number,
    targetEnd?: number,
    start?: number,
    end?: number,
  ): number;
  equals(other: Uint8Array): boolean;
}

declare var Buffer: {
  new (size: number): Buffer;
  from(text: string, encoding?: BufferEncoding): Buffer;
  from(memory: ArrayBufferLike, offset?: number, length?: number): Buffer;
  from(bytes: ArrayLike<number> | { type: "Buffer"; data: number[] }): Buffer;
  alloc(size: number, fill?: Script.Fill, encoding?: BufferEncoding): Buffer;
  of(...bytes: number[]): Buffer;
  allocUnsafe(size: number): Buffer;
  allocUnsafeSlow(size: number): Buffer;
  concat(parts: readonly Uint8Array[], length?: number): Buffer;
  byteLength(data: Script.Data | ArrayBuffer, encoding?: BufferEncoding): number;
  compare(a: Uint8Array, b: Uint8Array): number;
  isBuffer(value: unknown): value is Buffer;
  isEncoding(name: string): name is BufferEncoding;
};

declare var console: Record<
  "log" | "info" | "debug" | "warn" | "error" | "trace" | "dirxml" | "group" | "groupCollapsed",
  (...values: unknown[]) => void
> &
  Record<"count" | "countReset" | "time" | "timeEnd", (label?: string) => void> &
  Record<"groupEnd" | "clear", () => void> & {
    assert(holds: unknown, ...values: unknown[]): void;
    dir(value: unknown, options?: Script.InspectOptions): void;
    table(rows: unknown, columns?: readonly string[]): void;
    timeLog(label?: string, ...values: unknown[]): void;
  };

declare var process: Script.Process;
declare var global: typeof globalThis;
declare var performance: { now(): number; readonly timeOrigin: number };
declare var crypto: {
  getRandomValues<T extends ArrayBufferView>(values: T): T;
  randomUUID(): string;
};
declare var require: { (specifier: string): any; main: unknown };
declare var module: { exports: any };
declare var __filename: string;
declare var __dirname: string;

interface ImportMeta {
  url: string;
  filename: string;
  dirname: string;
  main: boolean;
}

interface ErrorConstructor {
  captureStackTrace(target: object, above?: unknown): void;
  stackTraceLimit: number;
}

declare function setTimeout<A extends any[]>(
  callback: (...args: A) => void,
  ms?: number,
  ...args: A
): Script.Timer;
declare function setTimeout(callback: (value: any) => void, ms?: number): Script.Timer;
declare function setInterval<A extends any[]>(
  callback: (...args: A) => void,
  ms?: number,
  ...args: A
): Script.Timer;
declare function setImmediate<A extends any[]>(
  callback: (...args: A) => void,
  ...args: A
): Script.Timer;
declare function setImmediate(callback: (value: any) => void): Script.Timer;
declare function clearTimeout(timer: Script.Timer | number | undefined): void;
declare function clearInterval(timer: Script.Timer | number | undefined): void;
declare function clearImmediate(timer: Script.Timer | undefined): void;
declare function queueMicrotask(callback: () => void): void;
declare function structuredClone<T>(value: T): T;
declare function atob(base64: string): string;
declare function btoa(latin1: string): string;

declare class DOMException extends Error {
  constructor(message?: string, name?: string);
  readonly code: number;
}

declare class AbortSignal {
  static abort(reason?: unknown): AbortSignal;
  static timeout(ms: number): AbortSignal;
  static any(signals: AbortSignal[]): AbortSignal;
  private constructor();
  readonly aborted: boolean;
  readonly reason: any;
  onabort: Script.Listener | null;
  throwIfAborted(): void;
  addEventListener(type: "abort", listener: Script.Listener, options?: { once?: boolean }): void;
  removeEventListener(type: "abort", listener: Script.Listener): void;
}

declare class AbortController {
  readonly signal: AbortSignal;
  abort(reason?: unknown): void;
}

declare class TextEncoder {
  readonly encoding: string;
  encode(text?: string): Uint8Array<ArrayBuffer>;
  encodeInto(text: string, into: Uint8Array): { read: number; written: number };
}

declare class TextDecoder {
  constructor(label?: string, options?: { fatal?: boolean; ignoreBOM?: boolean });
  readonly encoding: string;
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  decode(input?: ArrayBuffer | ArrayBufferView, options?: { stream?: boolean }): string;
}

declare class URLSearchParams extends Script.PairCollection {
  constructor(init?: string | Script.Pairs);
  readonly size: number;
  getAll(name: string): string[];
  has(name: string, value?: string): boolean;
  delete(name: string, value?: string): void;
  sort(): void;
}

declare class URL {
  static canParse(url: string | URL, base?: string | URL): boolean;
  static parse(url: string | URL, base?: string | URL): URL | null;
  constructor(url: string | URL, base?: string | URL);
  href: string;
  readonly origin: string;
  protocol: string;
  username: string;
  password: string;
  host: string;
  hostname: string;
  port: string;
  pathname: string;
  search: string;
  readonly searchParams: URLSearchParams;
  hash: string;
  toJSON(): string;
}

declare class Headers extends Script.PairCollection {
  constructor(init?: Script.Pairs);
  has(name: string): boolean;
  delete(name: string): void;
  getSetCookie(): string[];
}

interface ReadableStreamDefaultController<T> {
  enqueue(chunk: T): void;
  close(): void;
  error(reason?: unknown): void;
}

declare class ReadableStream<T = Uint8Array> {
  static from<T>(chunks: AsyncIterable<T> | Iterable<T>): ReadableStream<T>;
  constructor(source?: {
    start?(controller: ReadableStreamDefaultController<T>): unknown;
    pull?(controller: ReadableStreamDefaultController<T>): unknown;
    cancel?(reason: unknown): unknown;
  });
  getReader(): {
    read(): Promise<IteratorResult<T, undefined>>;
    cancel(reason?: unknown): Promise<void>;
    releaseLock(): void;
  };
  cancel(reason?: unknown): Promise<void>;
  [Symbol.asyncIterator](): AsyncIterableIterator<T>;
}

type BodyInit =
  Script.Data | ArrayBuffer | URLSearchParams | AsyncIterable<Uint8Array | string> | null;

interface RequestInit {
  method?: string;
  headers?: Script.Pairs;
  body?: BodyInit;
  duplex?: "half";
  redirect?: "follow" | "manual" | "error";
  signal?: AbortSignal | null;
}

interface ResponseInit {
  status?: number;
  statusText?: string;
  headers?: Script.Pairs;
}

declare class Request extends Script.Body {
  constructor(input: string | URL | Request, init?: RequestInit);
  readonly method: string;
  readonly redirect: "follow" | "manual" | "error";
  readonly signal: AbortSignal;
}

declare class Response extends Script.Body {
  static json(value: unknown, init?: ResponseInit): Response;
  static redirect(url: string | URL, status?: number): Response;
  constructor(body?: BodyInit, init?: ResponseInit);
  readonly status: number;
  readonly statusText: string;
  readonly ok: boolean;
  readonly redirected: boolean;
}

declare function fetch(input: string | URL | Request, init?: RequestInit): Promise<Response>;

declare module "node:assert" {
  type Message = string | Error;
  type Comparison = (actual: unknown, expected: unknown, message?: Message) => void;
  type Expected = RegExp | object | string;
  function assert(value: unknown, message?: Message): asserts value;
  namespace assert {
    class AssertionError extends Error {
      constructor(details: {
        message?: string;
        actual?: unknown;
        expected?: unknown;
        operator?: string;
      });
      code: "ERR_ASSERTION";
      actual: unknown;
      expected: unknown;
      operator: string;
      generatedMessage: boolean;
    }
    function ok(value: unknown, message?: Message): asserts value;
    function fail(message?: Message): never;
    function ifError(value: unknown): void;
    function match(text: string, pattern: RegExp, message?: Message): void;
    function doesNotMatch(text: string, pattern: RegExp, message?: Message): void;
    function throws(run: () => unknown, expected?: Expected, message?: Message): void;
    function doesNotThrow(run: () => unknown, expected?: Expected): void;
    function rejects(
      run: Promise<unknown> | (() => Promise<unknown>),
      expected?: Expected,
      message?: Message,
    ): Promise<void>;
    function doesNotReject(
      run: Promise<unknown> | (() => Promise<unknown>),
      expected?: Expected,
    ): Promise<void>;
    const equal: Comparison,
      notEqual: Comparison,
      strictEqual: Comparison,
      notStrictEqual: Comparison;
    const deepEqual: Comparison,
      notDeepEqual: Comparison,
      deepStrictEqual: Comparison,
      notDeepStrictEqual: Comparison;
    const strict: typeof assert;
  }
  export = assert;
}

declare module "node:buffer" {
  export const atob: typeof globalThis.atob, btoa: typeof globalThis.btoa;
  export type Buffer = ReturnType<typeof globalThis.Buffer.alloc>;
  export const Buffer: typeof globalThis.Buffer;
}

declare module "node:console" {
  export = console;
}

declare module "node:crypto" {
  import { Transform } from "node:stream";

  type Algorithm = "md5" | `${"sha" | "SHA" | "sha-" | "SHA-"}${1 | 224 | 256 | 384 | 512}`;
  interface Hash extends Transform {
    update(data: Script.Data, encoding?: BufferEncoding): this;
    digest(): Buffer;
    digest(encoding: BufferEncoding): string;
  }
  function createHash(algorithm: Algorithm): Hash;
  function createHmac(algorithm: Algorithm, key: Script.Data | ArrayBuffer): Hash;
  function hash(algorithm: Algorithm, data: Script.Data, encoding?: BufferEncoding): string;
  function hash(algorithm: Algorithm, data: Script.Data, encoding: "buffer"): Buffer;
  function getHashes(): Algorithm[];
  function getRandomValues<T extends ArrayBufferView>(values: T): T;
  function randomBytes(size: number): Buffer;
  function randomBytes(size: number, done: (error: Error | null, bytes: Buffer) => void): void;
  function randomInt(minOrMax: number, max?: number): number;
  function randomUUID(): string;
  function timingSafeEqual(a: ArrayBufferView, b: ArrayBufferView): boolean;
}

declare module "node:events" {
  type Source = Script.EventEmitter | AbortSignal;
  class EventEmitter extends Script.EventEmitter {
    static defaultMaxListeners: number;
  }
  namespace EventEmitter {
    export { EventEmitter };
    export function once(source: Source, name: string, options?: Script.Abortable): Promise<any[]>;
    export function on(
      source: Source,
      name: string,
      options?: Script.Abortable & { close?: string[] },
    ): AsyncIterableIterator<any[]>;
    export function getEventListeners(source: Script.EventEmitter, name: string): Script.Listener[];
    export function setMaxListeners(count: number, ...sources: Source[]): void;
  }
  export = EventEmitter;
}

declare namespace Script {
  type Path = string | Buffer | URL;
  type Mode = 0o644 | 0o666 | 0o755 | 0o777;
  type Time = Date | number;
  type NameEncoding = "utf8" | "utf-8" | { encoding?: "utf8" | "utf-8" };
  type ReadOptions = Abortable & { flag?: string | number };
  type ByteOptions = null | (ReadOptions & { encoding?: null });
  type TextOptions = BufferEncoding | (ReadOptions & { encoding: BufferEncoding });
  type WriteOptions =
    | BufferEncoding
    | (ReadOptions & { encoding?: BufferEncoding | null; mode?: Mode; flush?: boolean });
  type ListOptions = { recursive?: boolean; encoding?: "utf8" | "utf-8" };
  type Position = number | bigint | null;
  type Range =
    | [offset?: number, length?: number, position?: Position]
    | [{ offset?: number; length?: number; position?: Position }];
  type Chunks = Data | Iterable<Data> | AsyncIterable<Data>;
  type Callback<T> = (error: SystemError | null, result: T) => void;
  type FileType = Record<
    `is${"File" | "Directory" | "SymbolicLink" | "FIFO" | "Socket" | `${"Block" | "Character"}Device`}`,
    () => boolean
  >;
  type Stats = FileType &
    Record<"dev" | "ino" | "mode" | "nlink" | "size" | "blksize" | "blocks", number> &
    Record<`${"a" | "m" | "c" | "birth"}timeMs`, number> &
    Record<`${"a" | "m" | "c" | "birth"}time`, Date>;
  type Dirent = FileType & { name: string; parentPath: string };
  type StatsFs = Record<
    "type" | "bsize" | "blocks" | "bfree" | "bavail" | "files" | "ffree",
    number
  >;

  interface FileStreamOptions extends Abortable {
    encoding?: BufferEncoding;
    flags?: string | number;
    mode?: Mode;
    fd?: number | import("node:fs/promises").FileHandle;
    autoClose?: boolean;
    emitClose?: boolean;
    start?: number;
    highWaterMark?: number;
  }

  /** The calls that have one signature, from which their callback and promise forms follow. */
  interface FileCalls {
    access(path: Path, mode?: number): void;
    appendFile(file: Path | number, data: Data, options?: WriteOptions): void;
    close(fd: number): void;
    copyFile(from: Path, to: Path, mode?: number): void;
    fdatasync(fd: number): void;
    fstat(fd: number): Stats;
    fsync(fd: number): void;
    ftruncate(fd: number, size?: number): void;
    link(from: Path, to: Path): void;
    lstat(path: Path): Stats;
    mkdir(path: Path, options?: Mode | { recursive?: boolean; mode?: Mode }): string | undefined;
    mkdtemp(prefix: Path, options?: NameEncoding): string;
    open(path: Path, flags?: string | number, mode?: Mode): number;
    readlink(path: Path, options?: NameEncoding): string;
    realpath(path: Path, options?: NameEncoding): string;
    rename(from: Path, to: Path): void;
    rm(path: Path, options?: { recursive?: boolean; force?: boolean }): void;
    rmdir(path: Path): void;
    stat(path: Path): Stats;
    statfs(path: Path): StatsFs;
    symlink(target: Path, path: Path): void;
    truncate(path: Path, size?: number): void;
    unlink(path: Path): void;
    utimes(path: Path, atime: Time, mtime: Time): void;
    writeFile(file: Path | number, data: Data, options?: WriteOptions): void;
  }

  /** Each list of arguments that leaves out some of the optional ones. */
  type Prefixes<A extends unknown[]> =
    A extends Required<A>
      ? A
      : Required<A> | (A extends [...infer Rest, unknown?] ? Prefixes<Rest> : never);
  type WithCallback<N extends keyof FileCalls> = (
    ...args: [...Prefixes<Parameters<FileCalls[N]>>, Callback<ReturnType<FileCalls[N]>>]
  ) => void;
  type WithPromise<N extends keyof FileCalls> = (
    ...args: Parameters<FileCalls[N]>
  ) => Promise<ReturnType<FileCalls[N]>>;
}

declare module "node:fs" {
  import { Readable, Writable } from "node:stream";

  export * as promises from "node:fs/promises";
  export type PathLike = Script.Path;
  export type Stats = Script.Stats;
  export type StatsFs = Script.StatsFs;
  export type Dirent = Script.Dirent;
  export const Stats: abstract new () => Stats, Dirent: abstract new () => Dirent;
  export const constants: Record<
    | `${"F" | "R" | "W" | "X"}_OK`
    | `COPYFILE_${"EXCL" | "FICLONE"}`
    | `O_${"RDONLY" | "WRONLY" | "RDWR" | "CREAT" | "EXCL" | "TRUNC" | "APPEND" | "DIRECTORY" | "NOFOLLOW" | "SYNC"}`
    | `S_IF${"MT" | "REG" | "DIR" | "LNK" | "CHR" | "BLK" | "IFO" | "SOCK"}`
    | `S_I${"R" | "W" | "X"}${"USR" | "GRP" | "OTH"}`
    | `S_IRWX${"U" | "G" | "O"}`,
    number
  >;

  interface FileStream {
    readonly path: string | undefined;
    readonly pending: boolean;
    close(done?: () => void): void;
  }
  export interface ReadStream extends Readable, FileStream {
    readonly bytesRead: number;
  }
  export interface WriteStream extends Writable, FileStream {
    readonly bytesWritten: number;
  }
  export function createReadStream(
    path: PathLike,
    options?: BufferEncoding | (Script.FileStreamOptions & { end?: number }),
  ): ReadStream;
  export function createWriteStream(
    path: PathLike,
    options?: BufferEncoding | (Script.FileStreamOptions & { flush?: boolean }),
  ): WriteStream;

  export function existsSync(path: PathLike): boolean;
  export function readFileSync(file: PathLike | number, options?: Script.ByteOptions): Buffer;
  export function readFileSync(file: PathLike | number, options: Script.TextOptions): string;
  export function readFile(file: PathLike | number, done: Script.Callback<Buffer>): void;
  export function readFile(
    file: PathLike | number,
    options: Script.ByteOptions,
    done: Script.Callback<Buffer>,
  ): void;
  export function readFile(
    file: PathLike | number,
    options: Script.TextOptions,
    done: Script.Callback<string>,
  ): void;
  export function readdirSync(
    path: PathLike,
    options: Script.ListOptions & { withFileTypes: true },
  ): Dirent[];
  export function readdirSync(path: PathLike, options?: "utf8" | Script.ListOptions): string[];
  export function readdir(path: PathLike, done: Script.Callback<string[]>): void;
  export function readdir(
    path: PathLike,
    options: Script.ListOptions & { withFileTypes: true },
    done: Script.Callback<Dirent[]>,
  ): void;
  export function readdir(
    path: PathLike,
    options: "utf8" | Script.ListOptions,
    done: Script.Callback<string[]>,
  ): void;
  export function readSync(fd: number, buffer: ArrayBufferView, ...range: Script.Range): number;
  export function read(
    fd: number,
    buffer: ArrayBufferView,
    offset: number,
    length: number,
    position: Script.Position,
    done: Script.Callback<number>,
  ): void;
  export function writeSync(fd: number, buffer: ArrayBufferView, ...range: Script.Range): number;
  export function writeSync(
    fd: number,
    text: string,
    position?: Script.Position,
    encoding?: BufferEncoding,
  ): number;
  export function write(fd: number, data: Script.Data, done: Script.Callback<number>): void;
  export function write(
    fd: number,
    buffer: ArrayBufferView,
    offset: number,
    length: number,
    position: Script.Position,
    done: Script.Callback<number>,
  ): void;
  export function statSync(path: PathLike): Stats;
  export function statSync(
    path: PathLike,
    options: { throwIfNoEntry?: boolean },
  ): Stats | undefined;
  export const lstatSync: typeof statSync;
  export const access: Script.WithCallback<"access">;
  export const appendFile: Script.WithCallback<"appendFile">;
  export const close: Script.WithCallback<"close">;
  export const copyFile: Script.WithCallback<"copyFile">;
  export const fdatasync: Script.WithCallback<"fdatasync">;
  export const fstat: Script.WithCallback<"fstat">;
  export const fsync: Script.WithCallback<"fsync">;
  export const ftruncate: Script.WithCallback<"ftruncate">;
  export const link: Script.WithCallback<"link">;
  export const lstat: Script.WithCallback<"lstat">;
  export const mkdir: Script.WithCallback<"mkdir">;
  export const mkdtemp: Script.WithCallback<"mkdtemp">;
  export const open: Script.WithCallback<"open">;
  export const readlink: Script.WithCallback<"readlink">;
  export const realpath: Script.WithCallback<"realpath">;
  export const rename: Script.WithCallback<"rename">;
  export const rm: Script.WithCallback<"rm">;
  export const rmdir: Script.WithCallback<"rmdir">;
  export const stat: Script.WithCallback<"stat">;
  export const statfs: Script.WithCallback<"statfs">;
  export const symlink: Script.WithCallback<"symlink">;
  export const truncate: Script.WithCallback<"truncate">;
  export const unlink: Script.WithCallback<"unlink">;
  export const utimes: Script.WithCallback<"utimes">;
  export const writeFile: Script.WithCallback<"writeFile">;
  export const accessSync: Script.FileCalls["access"];
  export const appendFileSync: Script.FileCalls["appendFile"];
  export const closeSync: Script.FileCalls["close"];
  export const copyFileSync: Script.FileCalls["copyFile"];
  export const fdatasyncSync: Script.FileCalls["fdatasync"];
  export const fstatSync: Script.FileCalls["fstat"];
  export const fsyncSync: Script.FileCalls["fsync"];
  export const ftruncateSync: Script.FileCalls["ftruncate"];
  export const linkSync: Script.FileCalls["link"];
  export const mkdirSync: Script.FileCalls["mkdir"];
  export const mkdtempSync: Script.FileCalls["mkdtemp"];
  export const openSync: Script.FileCalls["open"];
  export const readlinkSync: Script.FileCalls["readlink"];
  export const realpathSync: Script.FileCalls["realpath"];
  export const renameSync: Script.FileCalls["rename"];
  export const rmSync: Script.FileCalls["rm"];
  export const rmdirSync: Script.FileCalls["rmdir"];
  export const statfsSync: Script.FileCalls["statfs"];
  export const symlinkSync: Script.FileCalls["symlink"];
  export const truncateSync: Script.FileCalls["truncate"];
  export const unlinkSync: Script.FileCalls["unlink"];
  export const utimesSync: Script.FileCalls["utimes"];
  export const writeFileSync: Script.FileCalls["writeFile"];
}

declare module "node:fs/promises" {
  import { createReadStream, createWriteStream } from "node:fs";
  import { Interface } from "node:readline";

  export { constants } from "node:fs";

  type Written<T> = Promise<{ bytesWritten: number; buffer: T }>;
  export interface FileHandle extends AsyncDisposable {
    readonly fd: number;
    read<T extends ArrayBufferView>(
      buffer: T,
      ...range: Script.Range
    ): Promise<{ bytesRead: number; buffer: T }>;
    read(options?: {
      buffer?: Buffer;
      offset?: number;
      length?: number;
      position?: Script.Position;
    }): Promise<{ bytesRead: number; buffer: Buffer }>;
    write<T extends ArrayBufferView>(buffer: T, ...range: Script.Range): Written<T>;
    write(text: string, position?: Script.Position, encoding?: BufferEncoding): Written<string>;
    readFile(options?: Script.ByteOptions): Promise<Buffer>;
    readFile(options: Script.TextOptions): Promise<string>;
    writeFile(data: Script.Chunks, options?: Script.WriteOptions): Promise<void>;
    appendFile(data: Script.Chunks, options?: Script.WriteOptions): Promise<void>;
    readLines(options?: Parameters<typeof createReadStream>[1] & object): Interface;
    createReadStream(
      options?: Parameters<typeof createReadStream>[1] & object,
    ): ReturnType<typeof createReadStream>;
    createWriteStream(
      options?: Parameters<typeof createWriteStream>[1] & object,
    ): ReturnType<typeof createWriteStream>;
    stat(): Promise<Script.Stats>;
    truncate(size?: number): Promise<void>;
    sync(): Promise<void>;
    datasync(): Promise<void>;
    close(): Promise<void>;
  }
  export function open(
    path: Script.Path,
    flags?: string | number,
    mode?: Script.Mode,
  ): Promise<FileHandle>;
  export function readFile(
    file: Script.Path | FileHandle,
    options?: Script.ByteOptions,
  ): Promise<Buffer>;
  export function readFile(
    file: Script.Path | FileHandle,
    options: Script.TextOptions,
  ): Promise<string>;
  export function writeFile(
    file: Script.Path | FileHandle,
    data: Script.Chunks,
    options?: Script.WriteOptions,
  ): Promise<void>;
  export const appendFile: typeof writeFile;
  export function readdir(
    path: Script.Path,
    options: Script.ListOptions & { withFileTypes: true },
  ): Promise<Script.Dirent[]>;
  export function readdir(
    path: Script.Path,
    options?: "utf8" | Script.ListOptions,
  ): Promise<string[]>;
  export const access: Script.WithPromise<"access">;
  export const copyFile: Script.WithPromise<"copyFile">;
  export const link: Script.WithPromise<"link">;
  export const lstat: Script.WithPromise<"lstat">;
  export const mkdir: Script.WithPromise<"mkdir">;
  export const mkdtemp: Script.WithPromise<"mkdtemp">;
  export const readlink: Script.WithPromise<"readlink">;
  export const realpath: Script.WithPromise<"realpath">;
  export const rename: Script.WithPromise<"rename">;
  export const rm: Script.WithPromise<"rm">;
  export const rmdir: Script.WithPromise<"rmdir">;
  export const stat: Script.WithPromise<"stat">;
  export const statfs: Script.WithPromise<"statfs">;
  export const symlink: Script.WithPromise<"symlink">;
  export const truncate: Script.WithPromise<"truncate">;
  export const unlink: Script.WithPromise<"unlink">;
  export const utimes: Script.WithPromise<"utimes">;
}

declare module "node:os" {
  const EOL: string;
  function tmpdir(): string;
  function platform(): string;
  function arch(): string;
  function endianness(): "LE";
}

declare module "node:path" {
  type ParsedPath = Record<"root" | "dir" | "base" | "ext" | "name", string>;
  const sep: "/";
  const delimiter: ":";
  const posix: typeof import("node:path");
  function basename(path: string, suffix?: string): string;
  function dirname(path: string): string;
  function extname(path: string): string;
  function format(parts: Partial<ParsedPath>): string;
  function isAbsolute(path: string): boolean;
  function join(...paths: string[]): string;
  function normalize(path: string): string;
  function parse(path: string): ParsedPath;
  function relative(from: string, to: string): string;
  function resolve(...paths: string[]): string;
  function toNamespacedPath(path: string): string;
}

declare module "node:perf_hooks" {
  const performance: typeof globalThis.performance;
}

declare module "node:process" {
  export = process;
}

declare module "node:readline" {
  import { Readable } from "node:stream";

  interface ReadLineOptions extends Script.Abortable {
    input: Readable;
    output?: Script.Sink;
    prompt?: string;
    terminal?: false;
    crlfDelay?: number;
  }
  interface LineReader extends Script.EventEmitter {
    readonly closed: boolean;
    prompt(): void;
    setPrompt(prompt: string): void;
    pause(): this;
    resume(): this;
    close(): void;
    [Symbol.asyncIterator](): AsyncIterableIterator<string>;
  }
  interface Interface extends LineReader {
    question(query: string, done: (answer: string) => void): void;
  }
  function createInterface(options: ReadLineOptions | Readable, output?: Script.Sink): Interface;
  const promises: typeof import("node:readline/promises");
}

declare module "node:readline/promises" {
  import { LineReader, ReadLineOptions } from "node:readline";

  interface Interface extends LineReader {
    question(query: string): Promise<string>;
  }
  function createInterface(options: ReadLineOptions): Interface;
}

declare module "node:stream" {
  type TransformCallback = (error?: Error | null, chunk?: any) => void;
  type Stage =
    | Readable
    | Script.Sink
    | Iterable<any>
    | AsyncIterable<any>
    | ((chunks: AsyncIterable<any>) => unknown);
  interface StreamOptions extends Script.Abortable {
    highWaterMark?: number;
    objectMode?: boolean;
    autoDestroy?: boolean;
    emitClose?: boolean;
    construct?(done: Script.Done): void;
    destroy?(error: Error | null, done: Script.Done): void;
  }
  interface ReadableOptions extends StreamOptions {
    encoding?: BufferEncoding;
    read?(this: Readable, size: number): void;
  }
  interface WritableOptions extends StreamOptions {
    decodeStrings?: boolean;
    defaultEncoding?: BufferEncoding;
    write?(this: Writable, chunk: any, encoding: BufferEncoding, done: Script.Done): void;
    writev?(this: Writable, chunks: { chunk: any }[], done: Script.Done): void;
    final?(this: Writable, done: Script.Done): void;
  }
  interface DuplexOptions extends ReadableOptions, WritableOptions {
    allowHalfOpen?: boolean;
    readableObjectMode?: boolean;
    writableObjectMode?: boolean;
  }
  interface TransformOptions extends DuplexOptions {
    transform?(
      this: Transform,
      chunk: any,
      encoding: BufferEncoding,
      done: TransformCallback,
    ): void;
    flush?(this: Transform, done: TransformCallback): void;
  }

  class Stream extends Script.EventEmitter {
    readonly destroyed: boolean;
    readonly closed: boolean;
    readonly errored: Error | null;
    destroy(error?: Error): this;
    _destroy(error: Error | null, done: Script.Done): void;
  }

  class Readable extends Stream {
    static from(chunks: Iterable<any> | AsyncIterable<any>, options?: ReadableOptions): Readable;
    constructor(options?: ReadableOptions);
    readonly readable: boolean;
    readonly readableEnded: boolean;
    readonly readableLength: number;
    _read(size: number): void;
    read(size?: number): any;
    push(chunk: any, encoding?: BufferEncoding): boolean;
    unshift(chunk: any, encoding?: BufferEncoding): void;
    setEncoding(encoding: BufferEncoding): this;
    pause(): this;
    resume(): this;
    isPaused(): boolean;
    pipe<T extends Script.Sink>(target: T, options?: { end?: boolean }): T;
    unpipe(target?: Script.Sink): this;
    map(change: (chunk: any) => unknown, options?: { concurrency?: number }): Readable;
    flatMap(change: (chunk: any) => unknown): Readable;
    filter(keeps: (chunk: any) => unknown): Readable;
    take(count: number): Readable;
    drop(count: number): Readable;
    forEach(visit: (chunk: any) => unknown): Promise<void>;
    some(holds: (chunk: any) => unknown): Promise<boolean>;
    every(holds: (chunk: any) => unknown): Promise<boolean>;
    find(holds: (chunk: any) => unknown): Promise<any>;
    reduce<T>(add: (total: T, chunk: any) => T | Promise<T>, start: T): Promise<T>;
    toArray(): Promise<any[]>;
    [Symbol.asyncIterator](): AsyncIterableIterator<any>;
  }

  interface Writing extends Script.Sink {
    readonly writable: boolean;
    readonly writableEnded: boolean;
    readonly writableFinished: boolean;
    readonly writableLength: number;
    readonly writableNeedDrain: boolean;
    _write(chunk: any, encoding: BufferEncoding, done: Script.Done): void;
    _final(done: Script.Done): void;
    cork(): void;
    uncork(): void;
    setDefaultEncoding(encoding: BufferEncoding): this;
  }
  interface Writable extends Stream, Writing {}
  interface Duplex extends Readable, Writing {}
  interface Transform extends Duplex {
    _transform(chunk: any, encoding: BufferEncoding, done: TransformCallback): void;
    _flush(done: TransformCallback): void;
  }
  interface PassThrough extends Transform {}
  const Writable: new (options?: WritableOptions) => Writable;
  const Duplex: new (options?: DuplexOptions) => Duplex;
  const Transform: new (options?: TransformOptions) => Transform;
  const PassThrough: new (options?: TransformOptions) => PassThrough;

  function pipeline(...stages: [...Stage[], Script.Done]): Stream;
  function finished(stream: Stream, done: Script.Done): () => void;
  function compose(...stages: Stage[]): Duplex;
  function addAbortSignal<T extends Stream>(signal: AbortSignal, stream: T): T;
  const promises: typeof import("node:stream/promises");
}

declare module "node:stream/consumers" {
  function buffer(chunks: AsyncIterable<any>): Promise<Buffer>;
  function arrayBuffer(chunks: AsyncIterable<any>): Promise<ArrayBuffer>;
  function text(chunks: AsyncIterable<any>): Promise<string>;
  function json(chunks: AsyncIterable<any>): Promise<any>;
}

declare module "node:stream/promises" {
  import { Stage, Stream } from "node:stream";

  function pipeline(...stages: (Stage | (Script.Abortable & { end?: boolean }))[]): Promise<any>;
  function finished(stream: Stream, options?: Script.Abortable): Promise<void>;
}

declare module "node:string_decoder" {
  class StringDecoder {
    constructor(encoding?: BufferEncoding);
    write(chunk: Script.Data): string;
    end(chunk?: Script.Data): string;
  }
}

declare module "node:timers" {
  const timers: Pick<
    typeof globalThis,
    `${"set" | "clear"}${"Timeout" | "Interval" | "Immediate"}`
  >;
  export = timers;
}

declare module "node:timers/promises" {
  type Options = Script.Abortable & { ref?: boolean };
  function setTimeout<T = void>(ms?: number, value?: T, options?: Options): Promise<T>;
  function setImmediate<T = void>(value?: T, options?: Options): Promise<T>;
  function setInterval<T = void>(
    ms?: number,
    value?: T,
    options?: Options,
  ): AsyncIterableIterator<T>;
}

declare module "node:url" {
  export type URL = globalThis.URL;
  export const URL: Script.Classes["URL"];
  export type URLSearchParams = globalThis.URLSearchParams;
  export const URLSearchParams: Script.Classes["URLSearchParams"];
  export function fileURLToPath(url: string | URL): string;
  export function pathToFileURL(path: string): URL;
}

declare module "node:util" {
  interface OptionConfig {
    type: "string" | "boolean";
    short?: string;
    multiple?: boolean;
    default?: string | boolean | string[] | boolean[];
  }
  type ScalarOf<O> = O extends { type: "string" } ? string : boolean;
  type ValueOf<O> =
    | (O extends { multiple: true } ? ScalarOf<O>[] : ScalarOf<O>)
    | (O extends { default: unknown } ? never : undefined);

  export type TextDecoder = globalThis.TextDecoder;
  export const TextDecoder: Script.Classes["TextDecoder"];
  export type TextEncoder = globalThis.TextEncoder;
  export const TextEncoder: Script.Classes["TextEncoder"];
  export function parseArgs<const O extends Record<string, OptionConfig>>(config?: {
    args?: string[];
    options?: O;
    strict?: boolean;
    allowPositionals?: boolean;
    allowNegative?: boolean;
    tokens?: boolean;
  }): {
    values: { -readonly [N in keyof O]: ValueOf<O[N]> };
    positionals: string[];
    tokens?: any[];
  };
  export function format(...values: unknown[]): string;
  export function formatWithOptions(options: Script.InspectOptions, ...values: unknown[]): string;
  export const inspect: {
    (value: unknown, options?: Script.InspectOptions): string;
    readonly custom: unique symbol;
  };
  export const promisify: {
    (call: (...args: any[]) => unknown): (...args: any[]) => Promise<any>;
    readonly custom: unique symbol;
  };
  export function callbackify(call: (...args: any[]) => Promise<unknown>): Script.Listener;
  export function deprecate<T extends (...args: any[]) => unknown>(call: T, message: string): T;
  export function inherits(child: unknown, parent: unknown): void;
  export function isDeepStrictEqual(a: unknown, b: unknown): boolean;
  export function stripVTControlCharacters(text: string): string;
  export const types: Record<
    `is${"Date" | "Map" | "Set" | "Promise" | "RegExp" | "ArrayBuffer" | "Uint8Array" | "NativeError"}`,
    (value: unknown) => boolean
  >;
}

declare module "node:zlib" {
  import { Transform } from "node:stream";

  interface ZlibOptions {
    level?: number;
    chunkSize?: number;
    highWaterMark?: number;
    flush?: number;
    finishFlush?: number;
    maxOutputLength?: number;
  }
  type Input = Script.Data | ArrayBuffer;
  type Create = (options?: ZlibOptions) => Transform & { bytesWritten: number; close(): void };
  type Convert = (data: Input, options?: ZlibOptions) => Buffer;
  interface ConvertLater {
    (data: Input, done: Script.Callback<Buffer>): void;
    (data: Input, options: ZlibOptions, done: Script.Callback<Buffer>): void;
  }
  const constants: Record<
    | `Z_${"NO" | "PARTIAL" | "SYNC" | "FULL"}_FLUSH`
    | `Z_${"NO" | "BEST" | "DEFAULT"}_COMPRESSION`
    | ("Z_FINISH" | "Z_BEST_SPEED"),
    number
  >;
  const createGzip: Create, gzipSync: Convert, gzip: ConvertLater;
  const createGunzip: Create, gunzipSync: Convert, gunzip: ConvertLater;
  const createDeflate: Create, deflateSync: Convert, deflate: ConvertLater;
  const createInflate: Create, inflateSync: Convert, inflate: ConvertLater;
  const createDeflateRaw: Create, deflateRawSync: Convert, deflateRaw: ConvertLater;
  const createInflateRaw: Create, inflateRawSync: Convert, inflateRaw: ConvertLater;
  const createUnzip: Create, unzipSync: Convert, unzip: ConvertLater;
}

// The other names of the same modules.
declare module "node:assert/strict" {
  import all = require("node:assert");
  export = all;
}
declare module "assert/strict" {
  import all = require("node:assert");
  export = all;
}
declare module "node:path/posix" {
  import all = require("node:path");
  export = all;
}
declare module "path/posix" {
  import all = require("node:path");
  export = all;
}
declare module "assert" {
  import all = require("node:assert");
  export = all;
}
declare module "buffer" {
  import all = require("node:buffer");
  export = all;
}
declare module "console" {
  import all = require("node:console");
  export = all;
}
declare module "crypto" {
  import all = require("node:crypto");
  export = all;
}
declare module "events" {
  import all = require("node:events");
  export = all;
}
declare module "fs" {
  import all = require("node:fs");
  export = all;
}
declare module "fs/promises" {
  import all = require("node:fs/promises");
  export = all;
}
declare module "os" {
  import all = require("node:os");
  export = all;
}
declare module "path" {
  import all = require("node:path");
  export = all;
}
declare module "perf_hooks" {
  import all = require("node:perf_hooks");
  export = all;
}
declare module "process" {
  import all = require("node:process");
  export = all;
}
declare module "readline" {
  import all = require("node:readline");
  export = all;
}
declare module "readline/promises" {
  import all = require("node:readline/promises");
  export = all;
}
declare module "stream" {
  import all = require("node:stream");
  export = all;
}
declare module "stream/consumers" {
  import all = require("node:stream/consumers");
  export = all;
}
declare module "stream/promises" {
  import all = require("node:stream/promises");
  export = all;
}
declare module "string_decoder" {
  import all = require("node:string_decoder");
  export = all;
}
declare module "timers" {
  import all = require("node:timers");
  export = all;
}
declare module "timers/promises" {
  import all = require("node:timers/promises");
  export = all;
}
declare module "url" {
  import all = require("node:url");
  export = all;
}
declare module "util" {
  import all = require("node:util");
  export = all;
}
declare module "zlib" {
  import all = require("node:zlib");
  export = all;
}
