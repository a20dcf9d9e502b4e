import type { HostReply, Wait } from "../../../runner-protocol.ts";
import { checkFunction, host } from "./host.ts";

type Callback = (...args: never[]) => void;

const DELAY_MS_MAX = 2 ** 31 - 1;
const WATCHER_POLL_MS = 20;

const ticks: (() => void)[] = [];
/** Callbacks that are ready in this turn of the loop. */
let ready: (() => void)[] = [];
let nextReady = 0;
const timers = new Map<number, Timer>();
const watchers = new Map<Wait, () => void>();
let lastTimerId = 0;

/** A timeout, an interval or, without a delay, an immediate. */
export class Timer {
  dueMs = 0;
  readonly #id = ++lastTimerId;
  readonly #run: () => void;
  readonly #delayMs: number | undefined;
  readonly #repeats: boolean;
  #keepsAlive = true;

  constructor(callback: Callback, args: never[], delayMs?: number, repeats = false) {
    checkFunction(callback);
    this.#run = () => callback.apply(this, args);
    this.#delayMs = delayMs;
    this.#repeats = repeats;
    this.refresh();
  }

  get isImmediate(): boolean {
    return this.#delayMs === undefined;
  }

  refresh(): this {
    this.dueMs = this.#delayMs === undefined ? 0 : Math.floor(host.now()) + this.#delayMs;
    timers.delete(this.#id);
    timers.set(this.#id, this);
    return this;
  }

  /** An earlier callback of the same turn may have cleared or refreshed the timer. */
  fireIfDue(nowMs: number): void {
    if (!timers.has(this.#id) || this.dueMs > nowMs) return;
    if (this.#repeats) this.refresh();
    else timers.delete(this.#id);
    this.#run();
  }

  hasRef(): boolean {
    return this.#keepsAlive;
  }

  ref(): this {
    this.#keepsAlive = true;
    return this;
  }

  unref(): this {
    this.#keepsAlive = false;
    return this;
  }

  [Symbol.toPrimitive](): number {
    return this.#id;
  }
}

function delayOf(given: unknown): number {
  const ms = Number(given);
  return ms >= 1 && ms <= DELAY_MS_MAX ? Math.trunc(ms) : 1;
}

export function setTimeout(callback: Callback, ms?: number, ...args: never[]): Timer {
  return new Timer(callback, args, delayOf(ms));
}

export function setInterval(callback: Callback, ms?: number, ...args: never[]): Timer {
  return new Timer(callback, args, delayOf(ms), true);
}

export function setImmediate(callback: Callback, ...args: never[]): Timer {
  return new Timer(callback, args);
}

export function clearTimer(timer: Timer | number | undefined): void {
  timers.delete(Number(timer));
}

export function nextTick(callback: Callback, ...args: never[]): void {
  checkFunction(callback);
  ticks.push(() => callback(...args));
}

/** Resolves in a later turn, after the timers that are due. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

/** Resolves once the operation would not block. Closing the channel resolves it too. */
export function whenReady(wait: Wait): Promise<void> {
  return new Promise((resolve) => watchers.set(wait, resolve));
}

/** Calls `act` once the wait holds. Returns a function that cancels that. */
export function watch(wait: Wait, act: () => void): () => void {
  let isWanted = true;
  // An earlier callback of the same turn may cancel a wait that already holds.
  watchers.set(wait, () => isWanted && act());
  return () => {
    isWanted = false;
    watchers.delete(wait);
  };
}

/** The next item of one of the agent's channels. */
export async function take(handle: number): Promise<[HostReply, Uint8Array | undefined]> {
  await whenReady({ handle, op: "take" });
  return host.take(handle, true);
}

/** How long the script can block before one of its callbacks may be due. Undefined if it has none. */
export function idleMs(): number | undefined {
  if (ticks.length > 0 || nextReady < ready.length) return 0;
  let ms = watchers.size > 0 ? WATCHER_POLL_MS : undefined;
  for (const { dueMs } of timers.values())
    ms = Math.min(ms ?? Infinity, Math.max(0, dueMs - host.now()));
  return ms;
}

/** Returns whether there were any. */
export function runTicks(): boolean {
  const hadTicks = ticks.length > 0;
  while (ticks.length > 0) ticks.shift()?.();
  return hadTicks;
}

/** Runs one callback, and blocks until one is ready. Returns false if none can come. */
export function runNext(): boolean {
  if (nextReady === ready.length && !startTurn()) return false;
  ready[nextReady++]?.();
  nextReady = Math.min(nextReady, ready.length);
  runTicks();
  return true;
}

function startTurn(): boolean {
  const all = [...timers.values()];
  if (watchers.size === 0 && !all.some((timer) => timer.hasRef())) return false;
  const dueMs = all.reduce((first, timer) => Math.min(first, timer.dueMs), Infinity);
  const waits = [...watchers.keys()];
  const waitMs = all.length > 0 ? Math.max(0, dueMs - host.now()) : undefined;
  // With nothing else to wake for, the operation itself can block. That saves a call to the agent.
  const isReady =
    waits.length === 1 && waitMs === undefined
      ? [true]
      : waits.length > 0 || waitMs
        ? host.wait(waits, waitMs)
        : [];
  const nowMs = all.length > 0 ? host.now() : 0;
  const fire = (timer: Timer) => () => timer.fireIfDue(nowMs);
  const due = all.filter((timer) => timer.dueMs <= nowMs).sort((a, b) => a.dueMs - b.dueMs);
  ready = due.filter((timer) => !timer.isImmediate).map(fire);
  for (const wait of waits.filter((_, index) => isReady[index])) {
    ready.push(watchers.get(wait) as () => void);
    watchers.delete(wait);
  }
  // As in Node, the immediates that this turn's callbacks have set run before any later timer.
  ready.push(() => {
    ready = ready.concat([...timers.values()].filter((timer) => timer.isImmediate).map(fire));
  });
  nextReady = 0;
  return true;
}
