import { Alarm, type Clock } from "../../core/platform/clock.ts";

/** Brokers send at least this many messages before they wait, unless their owner has set fewer. */
const COMMON_WINDOW_MIN = 10;
/** How long a quiet connection is watched, to learn whether the broker is waiting for the agent. */
const PROBE = { waitMs: 100, intervalMs: 1000 };

interface Pending {
  acknowledge(): void;
  isHandled: boolean;
}

/**
 * Acknowledges messages in the order of their arrival, each once it is handled completely or is on
 * disk. Syncs wear out an SD card, so an early commit is requested only if the broker may be waiting
 * for an acknowledgement. MQTT does not tell a subscriber when that is the case.
 */
export class Acknowledgements {
  readonly #clock: Clock;
  readonly #commit: () => void;
  readonly #probe: Alarm;
  /** Oldest first. */
  readonly #pending = new Set<Pending>();
  /** The most messages that this connection has had unacknowledged. */
  #window = 0;
  #probedAtMs = Number.NEGATIVE_INFINITY;

  constructor(clock: Clock, commit: () => void) {
    this.#clock = clock;
    this.#commit = commit;
    this.#probe = new Alarm(clock);
  }

  get hasPending(): boolean {
    return this.#pending.size > 0;
  }

  /** Adds a message that has just arrived. Call the returned function once it is handled. */
  add(acknowledge: () => void): () => void {
    const pending = { acknowledge, isHandled: false };
    this.#pending.add(pending);
    this.#watchWindow();
    return () => {
      pending.isHandled = true;
      this.#flush();
    };
  }

  /** Called as a commit begins. Call the returned function once the commit is on disk. */
  beginCommit(): () => void {
    const covered = [...this.#pending];
    return () => {
      for (const pending of covered) pending.isHandled = true;
      this.#flush();
    };
  }

  /** A new connection may have another window, and gets the unacknowledged messages again. */
  reset(): void {
    this.#pending.clear();
    this.#window = 0;
    this.#probe.clear();
  }

  #flush(): void {
    for (const pending of this.#pending) {
      if (!pending.isHandled) return;
      this.#pending.delete(pending);
      this.#probe.clear();
      pending.acknowledge();
    }
  }

  #watchWindow(): void {
    const { size } = this.#pending;
    if (size < this.#window) return;
    const nowMs = this.#clock.monotonicMs();
    const hasGrown = size > this.#window;
    this.#window = size;
    if (hasGrown || size < COMMON_WINDOW_MIN || nowMs - this.#probedAtMs >= PROBE.intervalMs) {
      this.#probedAtMs = nowMs;
      this.#probe.set(PROBE.waitMs, this.#commit);
    } else this.#commit();
  }
}
