import { MiB } from "../../core/base/units.ts";
import { Alarm, type Clock } from "../../core/platform/clock.ts";
import { collectGarbage } from "../../core/platform/runtime.ts";

const QUIET_MS = 10_000;
/** A collection takes tens of milliseconds, which is not worth less memory than this. */
const GROWTH_BYTES_MIN = 2 * MiB;

/** Frees what a burst of jobs left, since a runtime that allocates nothing may never collect. */
export class IdleCollector {
  readonly #alarm: Alarm;
  #hasWorked = false;
  #collectedBytes = 0;

  constructor(clock: Clock) {
    this.#alarm = new Alarm(clock);
  }

  noteWork(): void {
    if (this.#alarm.isSet) this.#hasWorked = true;
    else this.#alarm.set(QUIET_MS, () => this.#check());
  }

  close(): void {
    this.#alarm.clear();
  }

  #check(): void {
    if (this.#hasWorked) {
      this.#hasWorked = false;
      this.noteWork();
    } else if (process.memoryUsage.rss() - this.#collectedBytes >= GROWTH_BYTES_MIN) {
      collectGarbage();
      this.#collectedBytes = process.memoryUsage.rss();
    }
  }
}
