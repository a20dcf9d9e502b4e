// The callback and promise forms of the calls in fs-sync.ts.

import { Buffer } from "./buffer.ts";
import { abortError, missing } from "./errors.ts";
import { nextTurn, setImmediate } from "./event-loop.ts";
import { Dirent, Stats } from "./fs-stats.ts";
import * as sync from "./fs-sync.ts";
import { checkFunction } from "./host.ts";
import { type Call, lazyFunction } from "./load-lazy.ts";

const SYNC_CALLS = Object.entries(sync).filter(([name]) => name.endsWith("Sync")) as [
  string,
  Call,
][];

const MISSING_CALLS =
  "chmod chown cp fchmod fchown futimes glob lchown lutimes opendir readv writev";

/** Waits for a turn of the event loop, so that a loop of file calls does not starve the timers. */
function withPromise(call: Call): Call {
  return async (...args) => {
    await nextTurn();
    return unlessAborted(call, args);
  };
}

/** A call can't be interrupted, so a `signal` counts only until the call starts. */
function unlessAborted(call: Call, args: unknown[]): unknown {
  const signal = (args.at(-1) as { signal?: AbortSignal } | undefined)?.signal;
  if (signal?.aborted) throw abortError(signal.reason);
  return call(...args);
}

function withCallback(call: Call, resultsOf = (result: unknown) => [result]): Call {
  return (...args) => {
    // Only `close` may be called without a callback.
    const callback = (call === sync.closeSync && args.length < 2 ? () => {} : args.pop()) as Call;
    checkFunction(callback);
    setImmediate(() => {
      let result: unknown;
      try {
        result = unlessAborted(call, args);
      } catch (error) {
        callback(error);
        return;
      }
      callback(null, ...(result === undefined ? [] : resultsOf(result)));
    });
  };
}

/** The calls under their names without `Sync`, less those that have no such form in Node. */
function asyncForms(wrap: (call: Call) => Call, absent: RegExp): Record<string, Call> {
  const calls = SYNC_CALLS.map(([name, call]) => [name.replace(/Sync$/, ""), wrap(call)] as const);
  return Object.fromEntries(calls.filter(([name]) => !absent.test(name)));
}

/** The asynchronous forms of `read` and `write` return the buffer too, and `read` can make one. */
const TRANSFERS = {
  read(fd: unknown, ...args: unknown[]): object {
    const [first] = args as [{ buffer?: Uint8Array }?];
    const [buffer, ...range] = ArrayBuffer.isView(first)
      ? args
      : [first?.buffer ?? new Buffer(16_384), first];
    return { bytesRead: sync.readSync(fd as number, buffer as Uint8Array, ...range), buffer };
  },
  write(fd: unknown, buffer: unknown, ...rest: unknown[]): object {
    return { bytesWritten: sync.writeSync(fd as number, buffer as string, ...rest), buffer };
  },
};

const transferCallbacks = Object.entries(TRANSFERS).map(([name, call]) => [
  name,
  Object.assign(
    withCallback(call, (result) => Object.values(result as object)),
    { [Symbol.for("nodejs.util.promisify.custom")]: withPromise(call) },
  ),
]);

/** The promise form also takes a stream, or anything else that iterates over chunks. */
function writeChunks(flag: string): Call {
  const write = withPromise((flag === "a" ? sync.appendFileSync : sync.writeFileSync) as Call);
  return async (file, data, given) => {
    const target = (file as { fd?: number } | undefined)?.fd ?? file;
    const isIterable = Symbol.iterator in Object(data) || Symbol.asyncIterator in Object(data);
    if (!isIterable || typeof data === "string" || ArrayBuffer.isView(data))
      return write(target, data, given);
    const options = sync.optionsOf(given as sync.FileOptions);
    const fd =
      typeof target === "number" ? target : sync.openSync(target as string, options.flag ?? flag);
    try {
      for await (const chunk of data as AsyncIterable<unknown>) await write(fd, chunk, options);
      return undefined;
    } finally {
      if (fd !== target) sync.closeSync(fd);
    }
  };
}

export const promises: Record<string, unknown> = {
  ...missing("fs.promises", "chmod chown cp glob lchown lutimes opendir watch"),
  ...asyncForms(withPromise, /^(exists|close|read|write|f.*)$/),
  readFile: withPromise((file, options) =>
    sync.readFileSync((file as { fd?: number })?.fd ?? (file as string), options as string),
  ),
  writeFile: writeChunks("w"),
  appendFile: writeChunks("a"),
  open: lazyFunction("file-handle", "open"),
  constants: sync.constants,
};

export const fs = {
  ...missing("fs", `${MISSING_CALLS} ${MISSING_CALLS.replace(/\w+/g, "$&Sync")}`),
  ...missing("fs", "exists openAsBlob ReadStream unwatchFile watch watchFile WriteStream"),
  ...Object.fromEntries(SYNC_CALLS),
  ...asyncForms(withCallback, /^exists$/),
  ...(Object.fromEntries(transferCallbacks) as object),
  createReadStream: lazyFunction("file-streams", "createReadStream"),
  createWriteStream: lazyFunction("file-streams", "createWriteStream"),
  promises,
  constants: sync.constants,
  Stats,
  Dirent,
};
