import type { Failure } from "../../../core/base/failure.ts";
import { MiB } from "../../../core/base/units.ts";
import type { Destination } from "../../../core/model/net/domains.ts";
import type { WasmSupport } from "../../../core/model/wasm/features.ts";
import type { Staged } from "../../sources/source.ts";
import type { Exit, Mount } from "../engine.ts";

/**
 * Between the agent and a runner process, in frames both ways. The runner gets a request on its
 * stdin, and answers on its stdout with the guest's two streams and the types below. After a call it
 * blocks until the reply comes.
 */
export const READY = 3;
export const RESULT = 4;
export const CALL = 5;

/** Has a runner find out how large a memory it can make. It is then of no use for a run. */
export const MEASURE_MEMORY = "--measure-memory";

/** What comes with `READY`. */
export interface Greeting {
  support: WasmSupport;
  /** Only with {@link MEASURE_MEMORY}. */
  largestMemoryBytes?: number;
}

/** Of a runner that was started with `--transpile`. Its stderr then says what is wrong. */
export const INVALID_COMPONENT_EXIT_CODE = 65;

/** The agent holds a request's body in memory, since a redirect may need it again. */
export const REQUEST_BODY_BYTES_MAX = 32 * MiB;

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
  /** How long nothing may move, if not the usual time. */
  quietMsMax?: number;
}

/**
 * A runner dials nothing itself. It has the agent open a channel, and takes items from it: first a
 * note, and then bytes. The channels that listen give a note for each caller, with a new channel.
 */
export type Opening =
  | HttpRequest
  | { kind: "serve" }
  | { kind: "lookup"; name: string }
  | { kind: "connect" | "listen" | "datagrams"; address: Destination };

export interface Note {
  status?: number;
  method?: string;
  target?: string;
  headers?: HeaderList;
  local?: Destination;
  remote?: Destination;
  addresses?: string[];
}

/** Holds once that call on that channel would not block. */
export interface Wait {
  handle: number;
  op: "take" | "put";
}

export type HostCall =
  | { op: "open"; opening: Opening }
  | { op: "take"; handle: number; blocks: boolean }
  /** Answers before the item is sent, and blocks only while the one before it is not. */
  | { op: "put"; handle: number; note?: Note; isLast?: boolean }
  | { op: "wait"; waits: Wait[]; ms?: number }
  | { op: "close"; handle: number }
  /** Without the component's bytes, it only looks in the cache. */
  | { op: "transpile"; digest: string };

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

export interface HostReply extends Note {
  handle?: number;
  /** Why `take` has no item. */
  state?: "pending" | "over";
  /** For each wait, whether it holds. */
  ready?: boolean[];
  path?: string;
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
  /** What to call it in a message. */
  label: string;
  /** The module names under which others import it. */
  names: string[];
  /** A path among the guest's mounts, or something staged that the guest does not see. */
  location: string | Staged;
}

/** The bytes that follow it are the guest's standard input. */
export interface RunRequest {
  entry: ModuleRequest;
  /** Always loaded. */
  imports: ModuleRequest[];
  /** Loaded if something imports them. */
  importable: ModuleRequest[];
  entrypoint: string;
  args: string[];
  env: Record<string, string>;
  mounts: Mount[];
  hasPorts: boolean;
  memoryBytesMax: number;
  diskBytesMax: number;
}

export type RunResult = ({ exit: Exit } | { failure: Failure }) & {
  /** False if the runner should be replaced, which is how its memory is given back. */
  reusable: boolean;
};
