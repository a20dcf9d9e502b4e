import type { Failure } from "../../../core/model/failure.ts";
import { MiB } from "../../../core/model/resources.ts";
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

export type HostCall =
  | {
      op: "send";
      method: string;
      url: string;
      headers: [string, string][];
      followsRedirects: boolean;
    }
  /** The next piece of a reply's body, or at its end none. */
  | { op: "read" | "close"; handle: number };

export interface HttpHead {
  handle: number;
  status: number;
  headers: [string, string][];
}

export type HttpProblem = "denied" | "invalid" | "network" | "timeout";

export interface HostReply {
  http?: HttpHead;
  problem?: HttpProblem;
  message?: string;
}

export interface ModuleRequest {
  /** What to call it in a message. */
  label: string;
  /** The module names under which others import it. */
  names: string[];
  /** A path among the guest's mounts, or something staged that the guest does not see. */
  location: string | Staged;
}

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
  memoryBytesMax: number;
  diskBytesMax: number;
}

export type RunResult = ({ exit: Exit } | { failure: Failure }) & {
  /** False if the runner should be replaced, which is how its memory is given back. */
  reusable: boolean;
};
