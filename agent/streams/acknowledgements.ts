import { Alarm, type Clock } from "../../core/platform/clock.ts";

/** Brokers send at least this many messages before they wait, unless their owner has set fewer. */
const COMMON_WINDOW_MIN = 10;
/** How long a quiet connection is watched, to learn whether the broker is waiting for the agent. */
const PROBE = { waitMs: 100, intervalMs: 1000 };

/**
 * Acknowledges messages in the order of their arrival, each once it is handled completely or is on
 * disk. Syncs wear out an SD card, so an early commit is requested only if the broker may be waiting
 * for an acknowledgement. MQTT does not tell a subscriber when that is the case.
 */
export class Acknowledgements {
  readonly #clock: Clock;
  readonly #commit: () => void;
  readonly #probe: Alarm;
  /** Messages are numbered as they arrive. This list starts with the number `#first`. */
  #recent: (() => void)[] = [];
  #first = 0;
  /** Messages that are handled, and wait for an earlier one. */
  readonly #handled = new Set<number>();
  /** The first number that is not acknowledged. */
  #oldest = 0;
  #next = 0;
  /** The most messages that this connection has had unacknowledged. */
  #window = 0;
  #probedAtMs = Number.NEGATIVE_INFINITY;

  constructor(clock: Clock, commit: () => void) {
    this.#clock = clock;
    this.#commit = commit;
    this.#probe = new Alarm(clock);
  }

  get hasPending(): boolean {
    return this.#next > this.#oldest;
  }

  /** Adds a message that has just arrived, and returns its number. */
  add(acknowledge: () => void): number {
    this.#recent.push(acknowledge);
    const number = this.#next++;
    this.#watchWindow();
    return number;
  }

  onHandled(number: number): void {
    if (number === this.#oldest) this.#acknowledgeBefore(number + 1);
    else if (number > this.#oldest) this.#handled.add(number);
  }

  /** Called as a commit begins. Call the returned function once the commit is on disk. */
  beginCommit(): () => void {
    const end = this.#next;
    return () => this.#acknowledgeBefore(end);
  }

  /** A new connection may have another window, and gets the unacknowledged messages again. */
  reset(): void {
    this.#recent = [];
    this.#handled.clear();
    this.#first = this.#oldest = this.#next;
    this.#window = 0;
    this.#probe.clear();
  }

  #acknowledgeBefore(end: number): void {
    if (end <= this.#oldest) return;
    this.#probe.clear();
    const handled = this.#handled;
    while ((handled.size > 0 && handled.delete(this.#oldest)) || this.#oldest < end)
      this.#recent[this.#oldest++ - this.#first]?.();
    // Removing each message by itself would move all the others.
    if (2 * (this.#oldest - this.#first) < this.#recent.length) return;
    this.#recent = this.#recent.slice(this.#oldest - this.#first);
    this.#first = this.#oldest;
  }

  #watchWindow(): void {
    const size = this.#next - this.#oldest;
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
