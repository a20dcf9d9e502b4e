/** Endless retries of a message that the broker won't take would block the rest. */
const HANG_UPS_MAX = 3;
/** On a distant link, this many more must happen in trials. */
const TRIALS = 3;
/** A hang-up answers a message if it comes within this many round trips, and at least this time. */
const ANSWER = { roundTrips: 3, msMin: 200 };
/** A trial first leaves the connection idle for this many times the wait for an answer, or more. */
const IDLE_FACTOR = 8;

/** How a connection ended, as far as that says something about its oldest unconfirmed message. */
export type Ending =
  /** The broker said that it can't take a packet. */
  | "refused"
  /** The other side closed the connection, and gave no reason. */
  | "cut"
  /** The link stalled, or the broker or the agent had a reason of its own. */
  | "other";

/**
 * Judges whether a broker hangs up because of one message, which is the only way to refuse it in
 * MQTT 3.1.1. A bad link looks the same, so there the message gets trials. In each, the connection
 * must outlast an idle time of random length, and then end as soon as the message is sent.
 */
export class HangUps {
  readonly #isNear: boolean;
  #count = 0;
  #trials = 0;

  constructor(isNear: boolean) {
    this.#isNear = isNear;
  }

  get isOnTrial(): boolean {
    return this.#count >= HANG_UPS_MAX;
  }

  /** How long a new connection must stay idle before the message is sent. */
  idleMs(roundTripMs: number): number {
    return this.isOnTrial ? IDLE_FACTOR * answerMsMax(roundTripMs) * (1 + Math.random()) : 0;
  }

  /** Returns true if the message counts as refused. `afterMs` is absent if it was not sent. */
  add(ending: Ending, afterMs: number | undefined, roundTripMs: number): boolean {
    if (!this.isOnTrial) {
      if (ending !== "other" && afterMs !== undefined) this.#count++;
      return this.isOnTrial && (this.#isNear || ending === "refused");
    }
    if (ending !== "other" && afterMs !== undefined && afterMs <= answerMsMax(roundTripMs))
      return ++this.#trials >= TRIALS;
    // The link is at fault, so the next connections must not be spent on idle time.
    this.#count = this.#trials = 0;
    return false;
  }
}

function answerMsMax(roundTripMs: number): number {
  return Math.max(ANSWER.msMin, ANSWER.roundTrips * roundTripMs);
}
