import { BID_TTL_MS, type Execution, isBidding } from "../../core/model/execution.ts";
import { needsOf } from "../../core/model/fit.ts";
import { isPerNode, type Job } from "../../core/model/job.ts";
import { KiB, MiB } from "../../core/model/resources.ts";
import { groupBy, shareOf } from "../../core/model/shares.ts";
import { hasBulkInputs } from "../../core/model/task.ts";
import { surveyNodes } from "./candidates.ts";
import { NEVER } from "./deadlines.ts";
import type { Draft, NodeView } from "./draft.ts";
import { cancelExecutions } from "./job-changes.ts";
import { dependsOnData, Offers, waveSize } from "./offers.ts";

/** A better bid is looked for while the asking costs less than the fetching that it may save. */
const ASKING_COST_BYTES = 16 * KiB;
const SEARCHED_NODES = { min: 32, max: 2048 };

/** A slow bidder is waited for about as long as the best bid's fetch would take at this speed. */
const FETCH_BYTES_PER_MS = MiB / 1000;
const PATIENCE_MS = { min: 2000, max: 10_000 };

/** The best bid is accepted before the node's reservation for it runs out. */
const SEARCH_MS_MAX = BID_TTL_MS / 2;

/** Each held bid may have asked a person. */
const HELD_BIDS_MAX = 3;

/** Fewer bytes to fetch is better, and not knowing is worst. */
export function byBytesToFetch(a: { fetchBytes?: number }, b: { fetchBytes?: number }): number {
  return (a.fetchBytes ?? Number.MAX_SAFE_INTEGER) - (b.fetchBytes ?? Number.MAX_SAFE_INTEGER);
}

/** For each partition with bids: accepts the best, waits for more, or asks the next wave. */
export function conductAuctions(draft: Draft, job: Job): void {
  const executions = draft.executionsOf(job.id);
  if (!executions.some(isBidding)) return;
  const auctioneer = new Auctioneer(draft, job);
  for (const attempts of groupBy(executions, (each) => shareOf(job.spec, each)).values())
    auctioneer.conduct(attempts);
}

/** When the patience with a wave next runs out. */
export function nextAuctionStep(draft: Draft, { id, spec }: Job): number {
  const bids = isPerNode(spec) ? [] : draft.executionsOf(id).filter(isBidding);
  return [...groupBy(bids, ({ partition }) => partition).values()]
    .map(waveDeadline)
    .reduce((next, atMs) => (atMs > draft.now.steadyMs ? Math.min(next, atMs) : next), NEVER);
}

/** Past this a wave's silent nodes hold nothing up, though they may still bid. */
function waveDeadline(bids: Execution[]): number {
  const [best] = offersAmong(bids);
  const patienceMs = clamp((best?.fetchBytes ?? 0) / FETCH_BYTES_PER_MS, PATIENCE_MS);
  return bids
    .filter(({ state }) => state === "AskedForBid")
    .reduce((latest, { createdSteadyMs }) => Math.max(latest, createdSteadyMs + patienceMs), 0);
}

/** The best first. Among equals that is the first asked, since it was ranked higher. */
function offersAmong(bids: Execution[]): Execution[] {
  return bids
    .filter(({ state }) => state === "BidOffered")
    .sort((a, b) => byBytesToFetch(a, b) || a.sequence - b.sequence);
}

class Auctioneer {
  readonly #draft: Draft;
  readonly #job: Job;
  readonly #offers: Offers;
  /** Good until the next wave takes some of their room. */
  #candidates: NodeView[] | undefined;

  constructor(draft: Draft, job: Job) {
    this.#draft = draft;
    this.#job = job;
    this.#offers = new Offers(draft, job);
  }

  conduct(attempts: Execution[]): void {
    const all = attempts.filter(isBidding);
    const [best, ...worse] = offersAmong(all);
    cancelExecutions(this.#draft, worse, `${best?.nodeId} had the better bid`);
    const bids = all.filter((bid) => !worse.includes(bid));
    const [first] = bids;
    if (best && this.#endsSearch(best)) this.#accept(best, bids);
    else if (
      first &&
      !isPerNode(this.#job.spec) &&
      waveDeadline(bids) <= this.#draft.now.steadyMs
    ) {
      const asked = attempts.filter(({ previousId }) => previousId === first.previousId);
      const wave = this.#nextWave(asked, best);
      for (const view of wave) this.#offers.make(view, first, true);
      if (best && wave.length === 0) this.#accept(best, bids);
    }
  }

  #endsSearch({ fetchBytes, isApproved, changedSteadyMs }: Execution): boolean {
    const hasRivals = dependsOnData(this.#job) && !isPerNode(this.#job.spec);
    const isOld = this.#draft.now.steadyMs - changedSteadyMs >= SEARCH_MS_MAX;
    return !hasRivals || fetchBytes === 0 || isApproved || isOld;
  }

  #nextWave(asked: Execution[], best: Execution | undefined): NodeView[] {
    const { spec } = this.#job;
    const isWaitingForPeople =
      asked.filter(({ state }) => state === "BidHeld").length >= HELD_BIDS_MAX;
    const nodesMax = best ? nodesWorthAsking(this.#job, best) : Number.POSITIVE_INFINITY;
    const size = Math.min(waveSize(this.#job, asked.length), nodesMax - asked.length);
    if (size <= 0 || isWaitingForPeople) return [];

    this.#candidates ??= surveyNodes(this.#draft, this.#job, needsOf(spec, spec.Tasks[0])).ranked;
    const askedIds = new Set(asked.map(({ nodeId }) => nodeId));
    const wave = this.#candidates.filter(({ node }) => !askedIds.has(node.id)).slice(0, size);
    if (wave.length > 0) this.#candidates = undefined;
    return wave;
  }

  #accept(winner: Execution, bids: Execution[]): void {
    const { nodeId } = winner;
    this.#draft.updateExecution(winner, { state: "Assigned", message: `Accepted ${nodeId}'s bid` });
    const losers = bids.filter((bid) => bid !== winner);
    cancelExecutions(this.#draft, losers, `${nodeId} had the better bid`);
  }
}

function nodesWorthAsking(
  { spec }: Job,
  { fetchBytes = Number.POSITIVE_INFINITY }: Execution,
): number {
  if (!hasBulkInputs(spec.Tasks[0])) return 0;
  return Math.ceil(clamp(fetchBytes / ASKING_COST_BYTES, SEARCHED_NODES) / spec.Count);
}

function clamp(value: number, { min, max }: { min: number; max: number }): number {
  return Math.round(Math.min(max, Math.max(min, value)));
}
