import { BID_TTL_MS, type Decision, type Refusal, refusalBy } from "../../core/model/execution.ts";
import { reservationOf } from "../../core/model/fit.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { abortable, deferred } from "../../core/platform/promises.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import type { BidDecision, Bidder } from "../bidding/bidder.ts";
import type { Ledger } from "../bidding/ledger.ts";
import type { Callbacks } from "../bidding/probes/callback-server.ts";
import type { Cost } from "../sources/source.ts";
import type { ExecutionJournal } from "./execution-journal.ts";
import type { HeldRecord } from "./records.ts";

export interface BidContext extends Platform {
  bidder: Bidder;
  ledger: Ledger;
  callbacks?: Callbacks;
}

/** How a bid reaches the disk and the orchestrator. */
export interface BidChannel {
  journal: ExecutionJournal;
  /** The executions whose capacity this one will take over. */
  inPlaceOf(assignment: Assignment): string[];
  /** Aborts when the execution is cancelled. The bid's methods then throw its reason. */
  signal: AbortSignal;
}

/** Without a refusal, the node has reserved the capacity and may run the task. */
export type ReserveResult = { refusal: Refusal } | { cost: Cost };

/** One execution's bid: the node's decision, any approval, and the orchestrator's answer. */
export class Bid {
  isAccepted = false;
  readonly #id: string;
  readonly #context: BidContext;
  readonly #channel: BidChannel;
  readonly #accepted = deferred();
  readonly #decided = deferred<Decision>();
  #decision: Decision | undefined;
  #held: HeldRecord | undefined;

  constructor(id: string, context: BidContext, channel: BidChannel) {
    this.#id = id;
    this.#context = context;
    this.#channel = channel;
  }

  accept(): void {
    this.isAccepted = true;
    this.#accepted.resolve();
  }

  /** Only the first decision counts. */
  decide(decision: Decision): void {
    this.#decision ??= decision;
    this.#decided.resolve(decision);
  }

  async place(assignment: Assignment): Promise<ReserveResult> {
    const { bidder, random } = this.#context;
    const { journal, signal } = this.#channel;
    const token = random.uuid();
    const bid = await this.#withCallback(token, async (callback) => {
      const bid = await bidder.decide(assignment, { signal, callback });
      if ("refusal" in bid || bid.waitsBecause === undefined) return bid;
      if (this.#decision)
        return this.#decision.approves ? bid : { refusal: refusalBy(this.#decision) };
      // The execution was assigned before the orchestrator knew that this node holds bids.
      if (this.isAccepted) return { refusal: { reason: "must be asked first", temporary: true } };

      this.#held = { phase: "held", assignment, token };
      await journal.report(assignment, { type: "held", reason: bid.waitsBecause }, this.#held);
      return this.#awaitDecision(assignment);
    });
    return this.#offer(assignment, bid);
  }

  /** Resumes a bid that an earlier process held. */
  async resume(record: HeldRecord): Promise<ReserveResult> {
    const { assignment, token, decision } = record;
    this.#held = record;
    if (decision) this.decide(decision);
    const awaitDecision = (): Promise<BidDecision> => this.#awaitDecision(assignment);
    const bid = await (decision ? awaitDecision() : this.#withCallback(token, awaitDecision));
    return this.#offer(assignment, bid);
  }

  /** Reserves capacity again for an execution that has lost its reservation. */
  async renew(assignment: Assignment): Promise<ReserveResult> {
    const bid = await this.#context.bidder.recheck(assignment, this.#channel.signal);
    return this.#reserve(assignment, bid);
  }

  release(): void {
    this.#context.ledger.release(this.#id);
  }

  /** Reserves capacity for an adopted task, which keeps running even if the node is full. */
  async reclaim(assignment: Assignment): Promise<void> {
    await this.#reserve(assignment, { cost: { diskBytes: 0 } });
  }

  async #withCallback<T>(token: string, work: (url?: string) => Promise<T>): Promise<T> {
    const callback = this.#context.callbacks?.open(token, async (decision) => {
      // This write is queued first, so that it can't overwrite a later record.
      const stored =
        this.#held && !this.#decision && this.#channel.journal.write({ ...this.#held, decision });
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
    return this.#context.bidder.recheck(assignment, signal);
  }

  async #offer(assignment: Assignment, bid: BidDecision): Promise<ReserveResult> {
    const { clock, ledger } = this.#context;
    const reserved = await this.#reserve(assignment, bid);
    if ("refusal" in reserved || this.isAccepted) return reserved;

    const { journal, signal } = this.#channel;
    await journal.report(assignment, { type: "bid", fetchBytes: reserved.cost.fetchBytes });
    const cancelExpiry = clock.after(BID_TTL_MS, () => ledger.release(this.#id));
    await abortable(this.#accepted.promise, signal).finally(cancelExpiry);
    return ledger.holds(this.#id) ? reserved : this.renew(assignment);
  }

  async #reserve(assignment: Assignment, bid: BidDecision): Promise<ReserveResult> {
    if ("refusal" in bid) return bid;
    const demand = reservationOf(assignment.spec);
    const withInputs = { ...demand, Disk: demand.Disk + bid.cost.diskBytes };
    const { signal, inPlaceOf } = this.#channel;
    const { ledger } = this.#context;
    const refusal = await ledger.reserve(this.#id, withInputs, signal, inPlaceOf(assignment));
    return refusal ? { refusal } : bid;
  }
}
