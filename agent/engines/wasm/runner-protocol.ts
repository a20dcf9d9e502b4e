import type { Failure } from "../../../core/base/failure.ts";
import { MiB } from "../../../core/base/units.ts";
import type { Destination } from "../../../core/model/net/domains.ts";
import type { ColumnType, SqlParams } from "../../../core/model/task/engines/sql.ts";
import type { WasmSupport } from "../../../core/model/wasm/features.ts";
import type { Staged } from "../../sources/source.ts";
import type { Exit, Mount } from "../engine.ts";

/**
 * The agent and a runner exchange frames. The runner reads a request on its stdin, and writes the
 * guest's two streams and the frame types below on its stdout. After a `CALL` it blocks until the
 * reply arrives.
 */
export const READY = 3;
export const RESULT = 4;
export const CALL = 5;
/** A call that gets no reply, so the runner does not wait. */
export const NOTICE = 6;

/** Makes a runner measure the largest memory that it can allocate. It can't run a task afterwards. */
export const MEASURE_MEMORY = "--measure-memory";

/** The content of a `READY` frame. */
export interface RunnerInfo {
  support: WasmSupport;
  /** Present only with {@link MEASURE_MEMORY}. */
  largestMemoryBytes?: number;
}

/** The exit code of a `--transpile` runner for an invalid component. Its stderr gives the reason. */
export const INVALID_COMPONENT_EXIT_CODE = 65;

/** The agent holds a request's body in memory, since a redirect may need it again. */
export const REQUEST_BODY_BYTES_MAX = 32 * MiB;

export const TMP_PATH = "/tmp";

export interface Message<Head> {
  head: Head;
  bytes?: Uint8Array;
}

export function encodeMessage({ head, bytes = new Uint8Array() }: Message<unknown>): Uint8Array {
  return Buffer.concat([Buffer.from(`${JSON.stringify(head)}\n`), bytes]);
}

export function decodeMessage<Head>(encoded: Buffer): Message<Head> {
  const end = encoded.indexOf("\n");
  const bytes = end + 1 < encoded.length ? encoded.subarray(end + 1) : undefined;
  return { head: JSON.parse(encoded.toString("utf8", 0, end)) as Head, bytes };
}

export type HeaderList = [name: string, value: string][];

export interface HttpRequest {
  kind: "request";
  method: string;
  url: string;
  headers: HeaderList;
  followsRedirects: boolean;
  /** The reply's body arrives without its Content-Encoding, as `fetch` gives it. */
  decompresses?: boolean;
  /** How long the transfer may stall, if not the default time. */
  stallMs?: number;
}

/**
 * A runner opens no connection itself. It asks the agent to open a channel, and takes items from
 * it: first metadata, then bytes. A listening channel yields a new channel for each connection.
 */
export type ChannelSpec =
  | HttpRequest
  /** With `sendsSmallBodies`, a body that has already arrived whole comes with its request. */
  | { kind: "serve"; sendsSmallBodies?: boolean }
  | { kind: "lookup"; name: string }
  | { kind: "connect" | "listen" | "datagrams"; address: Destination };

export interface ItemMeta {
  status?: number;
  statusText?: string;
  method?: string;
  target?: string;
  headers?: HeaderList;
  /** The body no longer has the Content-Encoding and Content-Length that `headers` name. */
  isDecompressed?: boolean;
  /** The item's bytes are the whole body of this request. */
  hasWholeBody?: boolean;
  local?: Destination;
  remote?: Destination;
  addresses?: string[];
}

/** A condition that holds once `op` on the channel would not block, or for `hangUp` once its peer has gone. */
export interface Wait {
  handle: number;
  op: "take" | "put" | "hangUp";
}

export type HostCall =
  | { op: "open"; spec: ChannelSpec }
  | { op: "take"; handle: number; blocks: boolean }
  /** Returns before the item is sent. It blocks only while the previous item is still being sent. */
  | { op: "put"; handle: number; meta?: ItemMeta; isLast?: boolean }
  | { op: "wait"; waits: Wait[]; ms?: number }
  | { op: "close"; handle: number }
  /** A last `put` and a `close` in one. */
  | { op: "finish"; handle: number; meta?: ItemMeta }
  /** Creates the directory behind the guest's `/tmp`, which the agent removes after the run. */
  | { op: "createTmp" }
  /** One step of `handler-protocol.ts`. */
  | { op: "exchange"; waitMs?: number }
  /** The reply's bytes are `NodeTableRows` in JSON, if a query has a built-in table of that name. */
  | { op: "readNodeTable"; name: string }
  /** Without the component's bytes, this call only checks the cache. */
  | { op: "transpile"; digest: string };

export interface NodeTableRows {
  columns: Record<string, ColumnType>;
  rows: (string | number | null)[][];
}

export type Problem =
  | "denied"
  | "invalid"
  | "limit"
  | "timeout"
  | "refused"
  | "reset"
  | "inUse"
  | "unbindable"
  | "unresolved"
  | "resolverDown"
  | "tls"
  | "untrusted"
  | "network";

export interface HostReply extends ItemMeta {
  handle?: number;
  /** Why `take` has no item. */
  state?: "pending" | "over";
  /** For each wait, whether it holds. */
  ready?: boolean[];
  path?: string;
  wallMs?: number;
  problem?: Problem;
  message?: string;
}

/** The head of a transpiled component. Its core modules follow, in this order. */
export interface Transpiled {
  /** The body of a function that returns jco's `instantiate`. */
  glue: string;
  exports: string[];
  modules: { name: string; size: number }[];
}

export interface ModuleRequest {
  /** The module's name in error messages. */
  label: string;
  /** The names under which other modules import this one. */
  names: string[];
  /** A path in the guest's mounts, or a staged file that the guest does not see. */
  location: string | Staged;
}

/** The head of a request. The message's bytes are the guest's standard input, unless it has a `stdinFile`. */
export interface RunRequest {
  entry: ModuleRequest | { query: SqlParams };
  /** The entry is a script, which QuickJS runs. */
  isJavaScript?: boolean;
  /** Modules that are always loaded. */
  imports: ModuleRequest[];
  /** Modules that are loaded only if another module imports them. */
  importable: ModuleRequest[];
  entrypoint: string;
  /** The guest's `argv[0]`. It is empty by default, as it is in Bacalhau. */
  programName?: string;
  args: string[];
  env: Record<string, string>;
  mounts: Mount[];
  /** The guest has a private `/tmp` beside its mounts. */
  hasTmp?: boolean;
  stdinFile?: Staged;
  /** The script is run as a handler, or not at all. */
  isHandler?: boolean;
  /** The guest's time of day stands still at this, until an exchange gives another. */
  wallMs?: number;
  /** Further runs, each with a clean instance. Their standard inputs follow the first run's. */
  following?: { env: Record<string, string>; stdinBytes: number }[];
  isStdoutCaptured?: boolean;
  /** Runs with the same key and modules may share instances, which are reset for each run. */
  reuseKey?: string;
  hasPorts: boolean;
  memoryBytesMax: number;
  diskBytesMax: number;
}

/** Tells a runner that no run may come for a long time. The answer is a {@link RunResult}. */
export interface IdleRequest {
  idle: { likelyModule?: string };
}

export type RunResult = ({ exit: Exit } | { failure: Failure }) & {
  /** False if the runner should be replaced, which frees its memory. */
  reusable: boolean;
  /** The runner goes on to the next run of the request's `following`. */
  hasNext?: boolean;
};
