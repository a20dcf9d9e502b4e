import { groupBy } from "../../../core/base/group-by.ts";
import type { Execution } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { jobAt } from "../../../core/model/rollout.ts";
import { isAvoided, type NodeRanking, preferredAmong } from "../feasibility/filter-and-rank.ts";
import { samplesFleet, searchNodes } from "../feasibility/search.ts";
import { cancelExecutions } from "../job/lifecycle.ts";
import type { Draft } from "../plan/draft.ts";
import type { Obstacle } from "../plan/obstacle.ts";
import { type Auction, auctionsOf } from "./auction.ts";
import { acceptBid, Offers } from "./offers.ts";

/** Accepts each auction's best bid, waits, or asks more nodes. Returns why no node can be asked, if so. */
export function conductAuctions(draft: Draft, job: Job): Obstacle[] | undefined {
  const auctions = auctionsOf(draft, job);
  if (auctions.length === 0) return undefined;
  let obstacles: Obstacle[] | undefined;
  for (const [version, own] of groupBy(auctions, ({ bids }) => bids[0].jobVersion)) {
    const auctioneer = new Auctioneer(draft, jobAt(job, version));
    for (const auction of own) auctioneer.conduct(auction);
    if (auctioneer.obstacles) obstacles = [...(obstacles ?? []), ...auctioneer.obstacles];
  }
  return obstacles;
}

export function auctionDeadlines(draft: Draft, job: Job): number[] {
  return auctionsOf(draft, job)
    .flatMap(({ waveEndsSteadyMs, searchEndsSteadyMs }) => [waveEndsSteadyMs, searchEndsSteadyMs])
    .filter((atMs) => atMs > draft.now.steadyMs);
}

class Auctioneer {
  obstacles: Obstacle[] | undefined;
  readonly #draft: Draft;
  readonly #job: Job;
  readonly #offers: Offers;
  /** The ranking is cached until the next wave reserves capacity. */
  #ranking: NodeRanking | undefined;

  constructor(draft: Draft, job: Job) {
    this.#draft = draft;
    this.#job = job;
    this.#offers = new Offers(draft, job);
  }

  conduct(auction: Auction): void {
    const { best, outbid, isDecided, waveEndsSteadyMs, searchEndsSteadyMs } = auction;
    const nowMs = this.#draft.now.steadyMs;
    cancelExecutions(this.#draft, outbid, `${best?.nodeId} had the better bid`);
    const isOver = isDecided || searchEndsSteadyMs <= nowMs;
    if (!isOver && (waveEndsSteadyMs > nowMs || this.#continueSearch(auction))) return;
    if (!best) return;

    acceptBid(this.#draft, best);
    const losers = auction.bids.filter((bid) => bid !== best);
    cancelExecutions(this.#draft, losers, `${best.nodeId} had the better bid`);
  }

  /** Asks the next wave, or waits for a node to ask. Returns false if the search is over. */
  #continueSearch({ bids: [first], best, nextWaveSize, askedNodeIds }: Auction): boolean {
    if (nextWaveSize === 0 || first.update?.isInPlace) return false;
    // A sample leaves out this auction's nodes, so only a ranking of the whole fleet can serve the next.
    const search = { count: nextWaveSize, isExcluded: (id: string) => askedNodeIds.has(id) };
    if (samplesFleet(this.#draft)) this.#ranking = undefined;
    this.#ranking ??= searchNodes(this.#draft, this.#job, search);
    const { ranked, obstacles } = this.#ranking;
    const unasked = ranked.filter(({ node }) => !askedNodeIds.has(node.id));
    // An avoided node is asked only while no other node has bid, or may still bid.
    const wave = preferredAmong(unasked, this.#job)
      .filter((view) => !isAvoided(view, this.#job) || !best || this.#isAvoided(best))
      .slice(0, nextWaveSize);
    for (const view of wave) this.#offers.make(view, first, true);
    if (wave.length > 0) {
      this.#ranking = undefined;
      return true;
    }
    const temporary = obstacles.filter(
      ({ nodeId, final }) =>
        !final && !askedNodeIds.has(nodeId) && (!best || this.#isTakenByBids(nodeId, best)),
    );
    if (temporary.length > 0) this.obstacles = [...(this.obstacles ?? []), ...temporary];
    return temporary.length > 0;
  }

  #isAvoided({ nodeId }: Execution): boolean {
    const view = this.#draft.node(nodeId);
    return view !== undefined && isAvoided(view, this.#job);
  }

  /** A node that bids fill may soon be free. An auction waits only for older bids, so two can't deadlock. */
  #isTakenByBids(nodeId: string, best: Execution): boolean {
    return [...this.#draft.snapshot.executionsOn(nodeId)].some(({ jobId, id, sequence }) => {
      const state = this.#draft.execution(jobId, id)?.state;
      return sequence < best.sequence && (state === "AskedForBid" || state === "BidOffered");
    });
  }
}
