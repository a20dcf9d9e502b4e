// How the agent and a handler's runtime talk. The runtime calls `exchange` with one text, and blocks
// until it gets one back. Both are JSON. A script can tamper with its runtime, so the agent checks
// everything that it receives.
//
// 1. The runtime checks, without running the script, that it defines a handler. If it does not, the
//    runtime exits with 0 and calls nothing. Otherwise it sends `{}`, and gets `StateChange[][]`,
//    which it applies in order to an empty state.
// 2. It runs the script's top level, sends `Loaded`, and gets `Item[]`.
// 3. It calls the handler for each item in order, sends a `Report`, and gets further `Item[]`. It
//    reports early after `REPORT_AFTER`, and then gets none until it has handled the rest.

import { MiB } from "../../core/base/units.ts";

/** The limit on the state's JSON, in characters. */
export const STATE_LENGTH_MAX = MiB;

/** The limits on one emitted message, and on all that one call emits. */
export const EMITTED_BYTES_MAX = { message: MiB, call: 8 * MiB };

/** A slow or talkative handler reports often, so that little is repeated after it hangs. */
export const REPORT_AFTER = { ms: 10, emittedBytes: MiB };

/** What a runner passes on of one report. JSON may need six characters for one byte. */
export const REPORT_BYTES_MAX = 64 * MiB;

export interface Loaded {
  hasOnMessage: boolean;
  hasOnTick: boolean;
}

/** A tick or a message. A payload that is not plain UTF-8 has no text, and comes in base64. */
export type Item =
  | [timeMs: number]
  | [timeMs: number, topic: string, text: string]
  | [timeMs: number, topic: string, text: null, base64: string];

/**
 * Sets the value at a path of keys, or deletes the key. The empty path is the whole state. In an
 * array, the index after the last adds an item, and deleting an index also deletes those after it.
 */
export type StateChange = [path: string[], value?: unknown];

/** `index` counts from the first item that this report covers. `topic` is that given to `emit`. */
export type Emitted = [index: number, payload: string, isBase64?: boolean, topic?: string];

/** If `state` is set, a newline and the JSON of `StateChange[]` follow the report's own JSON. */
export interface Report {
  /** How many items this report covers, including those that failed. */
  handled: number;
  /** In order. A call that failed has emitted nothing. */
  emitted: Emitted[];
  failed: [index: number, reason: string][];
  /**
   * `whole` replaces all earlier changes. The runtime sends it before the changes since the last
   * one exceed `STATE_LENGTH_MAX`.
   */
  state?: "whole" | "changes";
}

/** Builds a state. A change can reach nothing but the state's own keys. */
export function applyChanges(changes: StateChange[]): unknown {
  const top: Record<string, unknown> = { state: {} };
  for (const [path, value] of changes) {
    let [parent, key] = [top, "state"];
    for (const next of path) {
      if (!Object.hasOwn(parent, key)) throw new RangeError(`The state has no key ${key}`);
      [parent, key] = [parent[key] as typeof parent, next];
    }
    const attributes = { value, configurable: true, enumerable: true, writable: true };
    if (Array.isArray(parent)) {
      const index = Math.min(Number(key), parent.length);
      if (value === undefined) parent.length = index;
      else parent[index] = value;
    } else if (value === undefined) delete parent[key];
    else Object.defineProperty(parent, key, attributes);
  }
  return top.state;
}

/** With `waitMs`, the reply is an empty list if no item has arrived by then. */
export type Exchange = (sent: Uint8Array, waitMs: number | undefined) => Promise<string>;
