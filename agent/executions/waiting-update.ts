import { backoffMs } from "../../core/base/backoff.ts";
import { isClockPlausible, likelyTimeMs } from "../../core/base/plausible-time.ts";
import type { UpdateWindow } from "../../core/model/job-spec.ts";
import { waitingToSwitch } from "../../core/model/status-messages.ts";
import { type Clock, succeedsWithin } from "../../core/platform/clock.ts";
import { abortable, deferred } from "../../core/platform/promises.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import { loaders } from "../triggers/loaders.ts";
import type { Bid } from "./bid.ts";
import type { ExecutionJournal } from "./execution-journal.ts";
import { isWaitingUpdate } from "./records.ts";

/** A timer does not notice when the wall clock is set, so the clock is read at least this often. */
const CHECK_MS = 30_000;
/** Another job that switches in the same window holds two reservations for a moment. */
const REFUSAL_BACKOFF = { firstMs: 1000, maxMs: CHECK_MS };

export interface WindowContext {
  clock: Clock;
  /** How far the node's clock is ahead of the orchestrator's, if that is known. */
  clockSkewMs(): number | undefined;
}

/** Why the update can't start, and for how long that holds. A fault is shown as a warning. */
interface Wait {
  reason: string;
  forMs?: number;
  isFault?: boolean;
}

/** Keeps a downloaded update from starting until the rollout allows it and its window is open. */
export class WaitingUpdate {
  readonly #context: WindowContext;
  readonly #journal: ExecutionJournal;
  readonly #bid: Bid;
  #maySwitch: boolean;
  #changed = deferred();
  #refusals = 0;

  constructor(context: WindowContext, journal: ExecutionJournal, bid: Bid) {
    this.#context = context;
    this.#journal = journal;
    this.#bid = bid;
    this.#maySwitch = isWaitingUpdate(journal.record) && journal.record.maySwitch;
  }

  /** The permission is stored, so that the node can switch after a reboot without its link. */
  permit(maySwitch: boolean): void {
    if (maySwitch === this.#maySwitch) return;
    this.#maySwitch = maySwitch;
    const { record } = this.#journal;
    if (isWaitingUpdate(record)) this.#journal.writeAsync({ ...record, maySwitch });
    this.#changed.resolve();
  }

  /** Resolves inside the window, once the capacity for the new version is reserved. */
  async wait(assignment: Assignment, window: UpdateWindow, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    // Without a reservation here, the old copy can restart in the capacity that the two share.
    this.#bid.release();
    if (!isWaitingUpdate(this.#journal.record))
      await this.#journal.write({ phase: "held", assignment, maySwitch: this.#maySwitch });
    const { notify, warn } = this.#journal.reportersFor(assignment, 1);
    let reported: string | undefined;
    for (;;) {
      this.#changed = deferred();
      const wait = (await this.#whyNotNow(window)) ?? (await this.#reserve(assignment, window));
      signal.throwIfAborted();
      if (!wait) return;
      if (wait.reason !== reported) (wait.isFault ? warn : notify)(waitingToSwitch(wait.reason));
      reported = wait.reason;
      const changed = abortable(this.#changed.promise, signal).catch(() => {});
      await succeedsWithin(
        this.#context.clock,
        Math.min(wait.forMs ?? CHECK_MS, CHECK_MS),
        changed,
      );
      this.#changed.resolve();
    }
  }

  async #whyNotNow(window: UpdateWindow): Promise<Wait | undefined> {
    const { closedUntilMs, describeOpening } = await loaders.updateWindow();
    const nowMs = likelyTimeMs(this.#context.clock.wallMs(), this.#context.clockSkewMs());
    if (!isClockPlausible(nowMs)) return { reason: "the node's clock is not set", isFault: true };
    if (!this.#maySwitch) return { reason: "the rollout has not reached this node" };
    const opensAtMs = closedUntilMs(window, nowMs);
    if (opensAtMs === undefined) return undefined;
    this.#refusals = 0;
    return { reason: describeOpening(opensAtMs), forMs: opensAtMs - nowMs };
  }

  /** Reserving may wait for other tasks to stop, so the window is checked again afterwards. */
  async #reserve(assignment: Assignment, window: UpdateWindow): Promise<Wait | undefined> {
    const reserved = await this.#bid.renew(assignment);
    if ("refusal" in reserved) {
      const forMs = backoffMs(REFUSAL_BACKOFF, ++this.#refusals);
      return { reason: `the node ${reserved.refusal.reason}`, forMs, isFault: true };
    }
    const wait = await this.#whyNotNow(window);
    if (wait) this.#bid.release();
    return wait;
  }
}
