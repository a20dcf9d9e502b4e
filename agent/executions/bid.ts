import { BID_TTL_MS, type Decision, type Refusal, refusalBy } from "../../core/model/execution.ts";
import { reservationOf } from "../../core/model/fit.ts";
import type { Progress } from "../../core/model/report.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable, deferred } from "../../core/platform/promises.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import type { BidDecision, Bidder } from "../bidding/bidder.ts";
import type { Ledger } from "../bidding/ledger.ts";
import type { Callbacks } from "../bidding/probes/callback-server.ts";
import type { Cost } from "../sources/source.ts";

/** What the agent writes down about a bid that waits for approval. */
export interface HeldRecord {
  phase: "held";
  assignment: Assignment;
  /** The secret in its callback URL. */
  token: string;
  decision?: Decision;
}

export interface BidContext extends Platform {
  bidder: Bidder;
  ledger: Ledger;
  callbacks?: Callbacks;
}

/** How a bid reaches the disk and the orchestrator. */
export interface BidChannel {
  report(assignment: Assignment, progress: Progress, record?: HeldRecord): Promise<void>;
  write(record: HeldRecord): Promise<void>;
  /** The executions whose room it will take over. */
  inPlaceOf(assignment: Assignment): string[];
  /** Aborts when the execution is called off, and the bid's methods then throw its reason. */
  signal: AbortSignal;
}

/** Without a refusal, the node has the room reserved and may run the task. */
export type Clearance = { refusal: Refusal } | { cost: Cost };

/** One execution's way to being run: the node's verdict, any approval, and the orchestrator's answer. */
export class Bid {
  readonly #id: string;
  readonly #context: BidContext;
  readonly #channel: BidChannel;
  readonly #accepted = deferred();
  readonly #decided = deferred<Decision>();
  #isAccepted = false;
  #decision: Decision | undefined;
  #held: HeldRecord | undefined;

  constructor(id: string, context: BidContext, channel: BidChannel) {
    this.#id = id;
    this.#context = context;
    this.#channel = channel;
  }

  get isAccepted(): boolean {
    return this.#isAccepted;
  }

  accept(): void {
    this.#isAccepted = true;
    this.#accepted.resolve();
  }

  /** The first decision stands. */
  decide(decision: Decision): void {
    this.#decision ??= decision;
    this.#decided.resolve(decision);
  }

  async place(assignment: Assignment): Promise<Clearance> {
    const { bidder, random } = this.#context;
    const token = random.uuid();
    const verdict = await this.#withCallback(token, async (callback) => {
      const verdict = await bidder.consider(assignment, { signal: this.#channel.signal, callback });
      if ("refusal" in verdict || verdict.waitsBecause === undefined) return verdict;
      if (this.#decision)
        return this.#decision.approves ? verdict : { refusal: refusalBy(this.#decision) };
      // It was assigned before the orchestrator knew that this node holds bids.
      if (this.#isAccepted) return { refusal: { reason: "must be asked first", temporary: true } };

      this.#held = { phase: "held", assignment, token };
      await this.#channel.report(
        assignment,
        { type: "held", reason: verdict.waitsBecause },
        this.#held,
      );
      return this.#awaitDecision(assignment);
    });
    return this.#offer(assignment, verdict);
  }

  /** Goes on with a bid that an earlier process held. */
  async resume(record: HeldRecord): Promise<Clearance> {
    const { assignment, token, decision } = record;
    this.#held = record;
    if (decision) this.decide(decision);
    const awaitDecision = (): Promise<BidDecision> => this.#awaitDecision(assignment);
    return this.#offer(
      assignment,
      await (decision ? awaitDecision() : this.#withCallback(token, awaitDecision)),
    );
  }

  /** For an execution that was cleared before, and has since lost its room. */
  async renew(assignment: Assignment): Promise<Clearance> {
    const verdict = await this.#context.bidder.reconsider(assignment, this.#channel.signal);
    return this.#reserve(assignment, verdict);
  }

  /** For a task that never stopped. It runs on even if the node has no room for it any more. */
  async reclaim(assignment: Assignment): Promise<void> {
    await this.#reserve(assignment, { cost: { diskBytes: 0 } });
  }

  async #withCallback<T>(token: string, work: (url?: string) => Promise<T>): Promise<T> {
    const callback = this.#context.callbacks?.open(token, async (decision) => {
      // Queued first, so that it can't overwrite the record of what follows from the decision.
      const stored =
        this.#held && !this.#decision && this.#channel.write({ ...this.#held, decision });
      this.decide(decision);
      await stored;
    });
    try {
      return await work(callback?.url);
    } finally {
      callback?.close();
    }
  }

  async #awaitDecision(assignment: Assignment): Promise<BidDecision> {
    const { signal } = this.#channel;
    const decision = await abortable(this.#decided.promise, signal);
    if (!decision.approves) return { refusal: refusalBy(decision) };
    return this.#context.bidder.reconsider(assignment, signal);
  }

  async #offer(assignment: Assignment, verdict: BidDecision): Promise<Clearance> {
    const { clock, ledger } = this.#context;
    const clearance = await this.#reserve(assignment, verdict);
    if ("refusal" in clearance || this.#isAccepted) return clearance;

    await this.#channel.report(assignment, { type: "bid", fetchBytes: clearance.cost.fetchBytes });
    const cancelExpiry = clock.after(BID_TTL_MS, () => ledger.release(this.#id));
    await abortable(this.#accepted.promise, this.#channel.signal).finally(cancelExpiry);
    return ledger.holds(this.#id) ? clearance : this.renew(assignment);
  }

  async #reserve(assignment: Assignment, verdict: BidDecision): Promise<Clearance> {
    if ("refusal" in verdict) return verdict;
    const demand = reservationOf(assignment.spec);
    const withInputs = { ...demand, Disk: demand.Disk + verdict.cost.diskBytes };
    const { signal, inPlaceOf } = this.#channel;
    const refusal = await this.#context.ledger.reserve(
      this.#id,
      withInputs,
      signal,
      inPlaceOf(assignment),
    );
    return refusal ? { refusal } : verdict;
  }
}
