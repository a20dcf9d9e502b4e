import { setImmediate } from "node:timers/promises";
import { CommitRefused } from "../../core/platform/store.ts";

/** Everything that happens by chance follows from the seed. */
export function seededRandom(seed) {
  let state = Math.imul(seed + 1, 0x85ebca6b);
  const next = () => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return (mixed ^ (mixed >>> 15)) >>> 0;
  };
  const fraction = () => next() / 2 ** 32;
  const hex = () => next().toString(16).padStart(8, "0");
  return {
    fraction,
    uuid: () =>
      (hex() + hex() + hex() + hex()).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"),
    chance: (probability) => fraction() < probability,
    between: (min, max) => min + fraction() * (max - min),
    pick: (items) => items[Math.floor(fraction() * items.length)],
  };
}

/** A tick that is queued from a promise's job runs only once no such job is left. */
const promisesSettle = () => new Promise(process.nextTick);

export class VirtualTime {
  nowMs = 0;
  /** The next to fire is last, where adding and removing are cheap. */
  #timers = [];

  after(delayMs, callback) {
    const timer = { atMs: this.nowMs + Math.max(delayMs, 0), callback };
    let [low, high] = [0, this.#timers.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#timers[middle].atMs > timer.atMs) low = middle + 1;
      else high = middle;
    }
    this.#timers.splice(low, 0, timer);
    return () => {
      timer.callback = undefined;
    };
  }

  /** Fires each timer that falls due, and lets all that it sets off finish before the next. */
  async advance(durationMs) {
    const endMs = this.nowMs + durationMs;
    await setImmediate();
    while (this.#timers.at(-1)?.atMs <= endMs) {
      const { atMs, callback } = this.#timers.pop();
      if (!callback) continue;
      this.nowMs = atMs;
      callback();
      await promisesSettle();
    }
    this.nowMs = endMs;
  }
}

/** One life of a process. Once it has crashed, none of its timers fire. */
export class Life {
  isOver = false;
  dialsAtMs = [];
  wallOffsetMs = Date.UTC(2026, 0);

  constructor(time) {
    const bornAtMs = time.nowMs;
    this.clock = {
      wallMs: () => Math.floor(time.nowMs + this.wallOffsetMs),
      monotonicMs: () => time.nowMs - bornAtMs,
      after: (delayMs, callback) => time.after(delayMs, () => this.isOver || callback()),
    };
  }
}

/** A disk that outlives its process, less whatever was not synced. */
export class Disk {
  /** How long a commit takes; 0 means no time at all. */
  latencyMs = () => 0;
  /** "before" refuses a commit outright, and "after" refuses one that did go through. */
  refusal = () => undefined;
  /** Sees each change as it is written. */
  onChange = () => {};
  /** Sees each commit's changes together. */
  onCommit = () => {};
  commits = 0;
  #written = new Map();
  #synced = new Map();
  #unsynced = new Set();

  keys(prefix) {
    return [...this.#written.keys()].filter((key) => key.startsWith(prefix)).sort();
  }

  read(key) {
    return this.#written.has(key) ? JSON.parse(this.#written.get(key)) : undefined;
  }

  /** For what reaches the store by a way that is not simulated. */
  plant(key, value) {
    for (const copy of [this.#written, this.#synced]) copy.set(key, JSON.stringify(value));
  }

  /** An image of the card as it is now, and a way to put it back. */
  backUp() {
    const image = new Map(this.#synced);
    return () => {
      this.#synced = new Map(image);
    };
  }

  open({ clock }) {
    this.#written = new Map(this.#synced);
    this.#unsynced.clear();
    const delay = async () => {
      const ms = this.latencyMs();
      if (ms > 0) await new Promise((resolve) => clock.after(ms / 2, resolve));
    };
    return {
      get: async (key) => this.read(key),
      list: async ({ prefix, after, reverse, limit }) => {
        const keys = this.keys(prefix).filter(
          (key) => !after || (reverse ? key < after : key > after),
        );
        return (reverse ? keys.reverse() : keys)
          .slice(0, limit)
          .map((key) => ({ key, value: this.read(key) }));
      },
      commit: async (changes, { sync }) => {
        const encoded = changes.map(({ key, value }) => [key, JSON.stringify(value)]);
        const refusal = this.refusal();
        await delay();
        if (refusal !== "before") {
          this.#apply(encoded);
          if (sync) this.sync();
          for (const change of changes) this.onChange(change);
          this.onCommit(changes);
        }
        await delay();
        if (refusal) throw new CommitRefused(new Error("injected"));
      },
      close: async () => {},
    };
  }

  #apply(encoded) {
    this.commits++;
    for (const [key, value] of encoded) {
      if (value === undefined) this.#written.delete(key);
      else this.#written.set(key, value);
    }
    for (const [key] of encoded) this.#unsynced.add(key);
  }

  sync() {
    for (const key of this.#unsynced) {
      if (this.#written.has(key)) this.#synced.set(key, this.#written.get(key));
      else this.#synced.delete(key);
    }
    this.#unsynced.clear();
  }
}

/** A broker that may drop, repeat and reorder. A life that `isCutOff` or `isRefused` can't connect. */
export class Network {
  /** The delay of each copy of a message that gets through. */
  delaysMs = () => [1];
  isDown = false;
  /** Every message published, unless this is set to `undefined`. */
  sent = [];
  #time;
  #peers = new Set();
  #retained = new Map();

  constructor(time) {
    this.#time = time;
  }

  dialerFor(life) {
    return (options) => {
      const filter = new RegExp(`^${options.subscription.replaceAll("+", "[^/]+")}$`);
      const matches = options.subscription.includes("+")
        ? (topic) => filter.test(topic)
        : (topic) => topic === options.subscription;
      const peer = { ...options, matches, life };
      life.dialsAtMs.push(this.#time.nowMs);
      const cancel = life.clock.after(1, () => {
        if (this.isDown || life.isCutOff) return options.onClose("unreachable");
        if (life.isRefused) return options.onClose("Connection refused: Not authorized");
        this.#peers.add(peer);
        options.onOpen();
        for (const [topic, payload] of this.#retained)
          this.#deliver(peer, { topic, payload, retained: true });
      });
      return {
        publish: (topic, payload, how) =>
          this.#peers.has(peer) && this.#publish(topic, payload, how),
        close: async () => {
          cancel();
          peer.cancelNotice?.();
          this.#peers.delete(peer);
        },
      };
    };
  }

  /** Ends a process's connections. The broker, and the process itself, may notice only much later. */
  sever(life, willDelayMs = 0, noticeMs = 1) {
    for (const peer of [...this.#peers].filter((each) => each.life === life)) {
      this.#drop(peer, noticeMs);
      if (peer.will)
        this.#time.after(willDelayMs, () => this.#publish(peer.will.topic, peer.will.payload));
    }
  }

  /** A broker that is killed sends no last wills, and forgets what it retained. */
  kill() {
    this.isDown = true;
    this.#retained.clear();
    for (const peer of this.#peers) this.#drop(peer, 1);
  }

  #drop(peer, noticeMs) {
    this.#peers.delete(peer);
    peer.cancelNotice = peer.life.clock.after(noticeMs, () => peer.onClose("cut"));
  }

  #publish(topic, payload, { retain } = {}) {
    this.sent?.push(JSON.parse(payload));
    if (retain) this.#retained.set(topic, payload);
    for (const peer of this.#peers) this.#deliver(peer, { topic, payload, retained: false });
  }

  #deliver(peer, delivery) {
    if (!peer.matches(delivery.topic)) return;
    for (const delayMs of this.delaysMs()) {
      peer.life.clock.after(delayMs, () => this.#peers.has(peer) && peer.onMessage(delivery));
    }
  }
}
