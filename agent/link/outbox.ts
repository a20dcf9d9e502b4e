import { backoffMs } from "../../core/base/backoff.ts";
import { KiB } from "../../core/base/units.ts";
import type { Report } from "../../core/model/report.ts";
import { Alarm, type Clock } from "../../core/platform/clock.ts";
import { abortable, deferred } from "../../core/platform/promises.ts";
import type { Change } from "../../core/platform/store.ts";
import { REPORTS_PER_MESSAGE_MAX, type Up } from "../../core/protocol/messages.ts";
import type { Journal } from "../store/journal.ts";
import { keys } from "../store/layout.ts";

/** A backlog goes out a little at a time, so that heartbeats get through on a slow link. */
const IN_FLIGHT_BYTES_MAX = 64 * KiB;
const RESEND_BACKOFF = { firstMs: 5000, maxMs: 60_000 };

/** A `started` report waits this long for the run's end, which saves the orchestrator a commit. */
const START_NOTICE_DELAY_MS = 25;

interface Entry {
  number: number;
  report: Report;
  bytes: number;
}

/** Numbered reports, kept on disk until the orchestrator says that it has stored them. */
export class Outbox {
  readonly #journal: Journal;
  readonly #sendSoon: Alarm;
  readonly #resend: Alarm;
  /** Stored and not yet acknowledged, oldest first. The first `#inFlight` have been sent. */
  readonly #entries: Entry[] = [];
  #nextAck = deferred();
  #inFlight = 0;
  #resends = 0;
  #lastNumber: number;
  /** The highest number that this process, or an earlier one, may have sent. */
  #lastSent: number;
  #send: ((message: Up) => void) | undefined;

  private constructor(journal: Journal, clock: Clock, lastNumber: number) {
    this.#journal = journal;
    this.#sendSoon = new Alarm(clock);
    this.#resend = new Alarm(clock);
    this.#lastNumber = lastNumber;
    this.#lastSent = lastNumber;
  }

  static async open(journal: Journal, clock: Clock): Promise<Outbox> {
    const prefix = keys.report();
    const stored = await journal.store.list<Report>({ prefix });
    const outbox = new Outbox(journal, clock, (await journal.store.get(keys.lastReport)) ?? 0);
    for (const { key, value } of stored) outbox.#keep(Number(key.slice(prefix.length)), value);
    return outbox;
  }

  /** Stores a report in one commit with the changes that it describes, and then sends it. */
  async add(report: Report, changes: Change[] = []): Promise<void> {
    const number = ++this.#lastNumber;
    await this.#journal.write([
      ...changes,
      { key: keys.report(number), value: report },
      { key: keys.lastReport, value: number },
    ]);
    this.#keep(number, report);
    if (!this.#send) return;
    if (report.type !== "started") this.#flush();
    else if (!this.#sendSoon.isSet) this.#sendSoon.set(START_NOTICE_DELAY_MS, () => this.#flush());
  }

  /** An acknowledgement above this number means that the store was restored from an older copy. */
  get lastSent(): number {
    return this.#lastSent;
  }

  /** The unacknowledged reports, oldest first. */
  get backlog(): Report[] {
    return this.#entries.map(({ report }) => report);
  }

  /** Resolves once the first matching report is acknowledged, or at once if none is waiting. */
  async whenAcknowledged(matches: (report: Report) => boolean, signal: AbortSignal): Promise<void> {
    const number = this.#entries.find(({ report }) => matches(report))?.number ?? 0;
    while ((this.#entries[0]?.number ?? Number.POSITIVE_INFINITY) <= number)
      await abortable(this.#nextAck.promise, signal);
  }

  acknowledge(lastStored: number): void {
    const firstKept = this.#entries.findIndex(({ number }) => number > lastStored);
    const done = this.#entries.splice(0, firstKept < 0 ? this.#entries.length : firstKept);
    if (done.length === 0) return;
    this.#nextAck.resolve();
    this.#nextAck = deferred();
    this.#journal.forget(done.map(({ number }) => keys.report(number)));
    this.#inFlight = Math.max(0, this.#inFlight - done.length);
    this.#resends = 0;
    this.#resend.clear();
    this.#flush();
  }

  /** Starts sending from the oldest report. Pass `undefined` to stop. */
  sendWith(send: ((message: Up) => void) | undefined): void {
    this.#send = send;
    this.#inFlight = 0;
    this.#resends = 0;
    this.#resend.clear();
    this.#flush();
  }

  #keep(number: number, report: Report): void {
    this.#entries.push({ number, report, bytes: JSON.stringify(report).length });
  }

  #flush(): void {
    this.#sendSoon.clear();
    const [oldest] = this.#entries;
    if (!this.#send || !oldest) return;

    let bytes = 0;
    const window = this.#entries.slice(0, REPORTS_PER_MESSAGE_MAX).filter((entry) => {
      bytes += entry.bytes;
      return bytes <= IN_FLIGHT_BYTES_MAX || entry === oldest;
    });
    const unsent = window.slice(this.#inFlight);
    if (unsent[0]) {
      const reports = unsent.map(({ report }) => report);
      this.#inFlight = window.length;
      this.#lastSent = Math.max(this.#lastSent, oldest.number + window.length - 1);
      this.#send({ type: "reports", first: unsent[0].number, oldest: oldest.number, reports });
    }
    if (this.#resend.isSet) return;
    this.#resend.set(backoffMs(RESEND_BACKOFF, this.#resends + 1), () => {
      this.#resends++;
      this.#inFlight = 0;
      this.#flush();
    });
  }
}
