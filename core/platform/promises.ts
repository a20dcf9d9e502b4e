export interface Deferred<T = void> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(error: unknown): void;
}

/** `Promise.withResolvers`, which Node 20 lacks. */
export function deferred<T = void>(): Deferred<T> {
  const result = {} as Deferred<T>;
  result.promise = new Promise<T>((resolve, reject) => Object.assign(result, { resolve, reject }));
  return result;
}

/** Calls `act` when the signal aborts, or at once if it already has. */
export function whenAborted(signal: AbortSignal, act: () => void): void {
  if (signal.aborted) act();
  else signal.addEventListener("abort", act, { once: true });
}

/** Stops waiting when the signal aborts. The work itself goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => reject(signal.reason);
    if (signal.aborted) onAbort();
    signal.addEventListener("abort", onAbort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", onAbort));
  });
}

/** Works on a few items at once. The first error aborts the rest, and is thrown once all have stopped. */
export async function forEachConcurrently<Item>(
  items: Iterable<Item> | AsyncIterable<Item>,
  concurrency: number,
  signal: AbortSignal,
  work: (item: Item, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const queue = (async function* () {
    yield* items;
  })();
  const stops = Array.from({ length: concurrency }, () => new AbortController());
  const stopAll = (reason: unknown): void => {
    for (const stop of stops) stop.abort(reason);
  };
  const onAbort = (): void => stopAll(signal.reason);
  const runWorker = async (stop: AbortController): Promise<void> => {
    for await (const item of queue) {
      stop.signal.throwIfAborted();
      await work(item, stop.signal);
    }
  };
  signal.throwIfAborted();
  signal.addEventListener("abort", onAbort);
  await Promise.all(stops.map((stop) => runWorker(stop).catch(stopAll)));
  signal.removeEventListener("abort", onAbort);
  stops[0]?.signal.throwIfAborted();
}
