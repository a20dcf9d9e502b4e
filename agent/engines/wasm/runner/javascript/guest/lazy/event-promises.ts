// The promise forms of events and timers.

import type { EventEmitter } from "node:events";
import { abortError, missing, refuseOptions } from "../errors.ts";
import * as loop from "../event-loop.ts";

interface Options {
  signal?: AbortSignal;
  ref?: boolean;
  /** The events that end `on`. */
  close?: string[];
}

type Source = EventEmitter | EventTarget;
type Listener = (...args: never[]) => void;

/** Adds the listeners, and returns the function that removes them. */
function listen(...all: [Source | undefined, string, Listener][]): () => void {
  const each = (emitterCall: string, targetCall: string): void => {
    for (const [source, ...args] of all)
      if (source)
        Reflect.get(source, "on" in source ? emitterCall : targetCall).apply(source, args);
  };
  each("on", "addEventListener");
  return () => each("removeListener", "removeEventListener");
}

export async function once(source: Source, name: string, { signal }: Options = {}) {
  if (signal?.aborted) throw abortError(signal.reason);
  return new Promise<unknown[]>((resolve, reject) => {
    const settle =
      <T>(how: (value: T) => void, resultOf: (args: unknown[]) => T) =>
      (...args: unknown[]): void => {
        stop();
        how(resultOf(args));
      };
    const stop = listen(
      [source, name, settle(resolve, (args) => args)],
      [name === "error" ? undefined : source, "error", settle(reject, ([error]) => error)],
      [signal, "abort", settle(reject, () => abortError(signal?.reason))],
    );
  });
}

export function on(source: Source, name: string, options: Options = {}): AsyncIterable<unknown[]> {
  const { signal, close = [] } = options;
  refuseOptions("events.on", options, "highWaterMark", "lowWaterMark");
  if (signal?.aborted) throw abortError(signal.reason);
  const queue: unknown[][] = [];
  let ending: { error?: unknown } | undefined;
  let wake = (): void => {};
  const end = (error?: unknown): void => {
    ending = { error };
    stop();
    wake();
  };
  const add = (...args: unknown[]): void => {
    queue.push(args);
    wake();
  };
  const stop = listen(
    [source, name, add],
    [name === "error" ? undefined : source, "error", end],
    [signal, "abort", () => end(abortError(signal?.reason))],
    ...close.map((each): [Source, string, Listener] => [source, each, () => end()]),
  );
  return (async function* () {
    try {
      while (queue.length > 0 || !ending) {
        if (queue.length > 0) yield* queue.splice(0);
        else await new Promise<void>((resolve) => (wake = resolve));
      }
      if (ending.error !== undefined) throw ending.error;
    } finally {
      stop();
    }
  })();
}

function after(start: (fire: () => void) => loop.Timer, value: unknown, options: Options = {}) {
  const { signal, ref = true } = options;
  return new Promise((resolve, reject) => {
    if (signal?.aborted) throw abortError(signal.reason);
    const timer = start(() => {
      stop();
      resolve(value);
    });
    const abort = (): void => {
      loop.clearTimer(timer);
      reject(abortError(signal?.reason));
    };
    const stop = listen([signal, "abort", abort]);
    if (!ref) timer.unref();
  });
}

export const timers = {
  scheduler: missing("scheduler", "wait yield"),
  setTimeout: (ms?: number, value?: unknown, options?: Options) =>
    after((fire) => loop.setTimeout(fire, ms), value, options),
  setImmediate: (value?: unknown, options?: Options) => after(loop.setImmediate, value, options),
  /** A slow consumer does not shift the later ticks. */
  async *setInterval(ms = 1, value?: unknown, options?: Options): AsyncGenerator<unknown> {
    for (let dueMs = performance.now() + ms; ; dueMs += ms)
      yield await timers.setTimeout(Math.ceil(dueMs - performance.now()), value, options);
  },
};
