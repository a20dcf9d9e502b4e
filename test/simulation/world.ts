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

export class VirtualTime {
  nowMs = 0;
  #timers = [];

  after(delayMs, callback) {
    const timer = { atMs: this.nowMs + Math.max(delayMs, 0), callback };
    this.#timers.splice(this.#timers.findLastIndex(({ atMs }) => atMs <= timer.atMs) + 1, 0, timer);
    return () => {
      this.#timers = this.#timers.filter((other) => other !== timer);
    };
  }

  /** Fires each timer that falls due, and lets all that it sets off finish before the next. */
  async advance(durationMs) {
    const endMs = this.nowMs + durationMs;
    await setImmediate();
    while (this.#timers[0]?.atMs <= endMs) {
      const { atMs, callback } = this.#timers.shift();
      this.nowMs = atMs;
      callback();
      await setImmediate();
    }
    this.nowMs = endMs;
  }
}

/** One life of a process. Once it has crashed, none of its timers fire. */
export class Life {
  isOver = false;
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

  /** An image of the card as it is now, and a way to put it back. */
  backUp() {
    const image = new Map(this.#synced);
    return () => {
      this.#synced = new Map(image);
    };
  }

  open({ clock }) {
    this.#written = new Map(this.#synced);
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
        if (refusal !== "before") this.#apply(encoded, sync);
        await delay();
        if (refusal) throw new CommitRefused(new Error("injected"));
      },
      close: async () => {},
    };
  }

  #apply(encoded, sync) {
    this.commits++;
    for (const [key, value] of encoded) {
      if (value === undefined) this.#written.delete(key);
      else this.#written.set(key, value);
    }
    for (const [key] of encoded) this.#unsynced.add(key);
    if (!sync) return;
    for (const key of this.#unsynced) {
      if (this.#written.has(key)) this.#synced.set(key, this.#written.get(key));
      else this.#synced.delete(key);
    }
    this.#unsynced.clear();
  }
}

/** A broker that may drop, repeat and reorder, and that outlives everyone who dials it. */
export class Network {
  /** The delay of each copy of a message that gets through. */
  delaysMs = () => [1];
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
      const peer = { ...options, filter, life };
      life.clock.after(1, () => {
        if (life.isCutOff) return options.onClose("unreachable");
        this.#peers.add(peer);
        options.onOpen();
        for (const [topic, payload] of this.#retained)
          this.#deliver(peer, { topic, payload, retained: true });
      });
      return {
        publish: (topic, payload, how) =>
          this.#peers.has(peer) && this.#publish(topic, payload, how),
        close: async () => void this.#peers.delete(peer),
      };
    };
  }

  /** Ends a process's connections. The broker may notice only much later. */
  sever(life, willDelayMs = 0) {
    for (const peer of [...this.#peers].filter((each) => each.life === life)) {
      this.#peers.delete(peer);
      life.clock.after(1, () => peer.onClose("cut"));
      if (peer.will)
        this.#time.after(willDelayMs, () => this.#publish(peer.will.topic, peer.will.payload));
    }
  }

  #publish(topic, payload, { retain } = {}) {
    this.sent.push(JSON.parse(payload));
    if (retain) this.#retained.set(topic, payload);
    for (const peer of this.#peers) this.#deliver(peer, { topic, payload, retained: false });
  }

  #deliver(peer, delivery) {
    if (!peer.filter.test(delivery.topic)) return;
    for (const delayMs of this.delaysMs()) {
      peer.life.clock.after(delayMs, () => this.#peers.has(peer) && peer.onMessage(delivery));
    }
  }
}
