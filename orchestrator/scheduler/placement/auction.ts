import { blameFor } from "../../../core/base/failure.ts";
import { groupBy } from "../../../core/base/group-by.ts";
import { KiB, MiB } from "../../../core/base/units.ts";
import { BID_TTL_MS, type Execution, isBidding } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { isLongRunning, isPerNode } from "../../../core/model/job-spec.ts";
import { slotOf } from "../../../core/model/slots.ts";
import { hasBulkInputs } from "../../../core/model/task/task.ts";
import type { Draft } from "../plan/draft.ts";
import { dependsOnData, waveSize } from "./offers.ts";

/** The cost of asking one node. The search continues while it costs less than the download it may save. */
const ASKING_COST_BYTES = 16 * KiB;
const SEARCHED_NODES = { min: 32, max: 2048 };

/** An auction waits for a slow bidder about as long as the best bid's download would take at this speed. */
const FETCH_BYTES_PER_MS = MiB / 1000;
const BID_WAIT_MS = { min: 2000, max: 10_000 };

/** The best bid must be accepted before the node's reservation for it expires. */
const SEARCH_MS_MAX = BID_TTL_MS / 2;

/** The limit is low, because each held bid may ask a person for approval. */
const HELD_BIDS_MAX = 3;

/** The state of the bidding for one slot. */
export interface Auction {
  /** Every bid that is asked for, held or offered, except those in `outbid`. */
  bids: [Execution, ...Execution[]];
  best?: Execution;
  outbid: Execution[];
  /** No better bid can come, or none is wanted. */
  isDecided: boolean;
  /** After this time the auction no longer waits for the wave's nodes, though they may still bid. */
  waveEndsSteadyMs: number;
  searchEndsSteadyMs: number;
  /** How many more nodes may be asked at once. */
  nextWaveSize: number;
  /** This leaves out nodes that refused, so that a temporary refusal is retried after its backoff. */
  askedNodeIds: Set<string>;
}

/** Fewer bytes to fetch is better, and an unknown amount is worst. */
export function byBytesToFetch(a: { fetchBytes?: number }, b: { fetchBytes?: number }): number {
  return (a.fetchBytes ?? Number.MAX_SAFE_INTEGER) - (b.fetchBytes ?? Number.MAX_SAFE_INTEGER);
}

export function auctionsOf(draft: Draft, job: Job): Auction[] {
  const executions = draft.executionsOf(job.id);
  if (!executions.some(isBidding)) return [];
  const slots = groupBy(executions, (each) => slotOf(job.spec, each));
  return [...slots.values()].flatMap((attempts) => auctionAmong(job, attempts) ?? []);
}

function auctionAmong(job: Job, attempts: Execution[]): Auction | undefined {
  const live = attempts.filter(isBidding);
  const previousId = live[0]?.previousId;
  // A failed attempt leaves the inputs in its node's cache, which must not win that node the retry.
  const failedOn = attempts
    .filter(
      ({ id, failure }) =>
        failure &&
        blameFor(failure) === "system" &&
        (!isLongRunning(job.spec) || id === previousId),
    )
    .map(({ nodeId }) => nodeId);
  const failuresOn = ({ nodeId }: Execution): number =>
    failedOn.filter((each) => each === nodeId).length;
  // In a tie the node that was asked first wins, since it was ranked higher.
  const [best, ...outbid] = live
    .filter(({ state }) => state === "BidOffered")
    .sort(
      (a, b) => failuresOn(a) - failuresOn(b) || byBytesToFetch(a, b) || a.sequence - b.sequence,
    );
  const [first, ...others] = live.filter((bid) => !outbid.includes(bid));
  if (!first) return undefined;

  const round = attempts.filter((each) => each.previousId === previousId);
  const isContested = dependsOnData(job) && !isPerNode(job.spec);
  const isUnbeatable = best?.fetchBytes === 0 && failuresOn(best) === 0;
  const waitMs = clamp((best?.fetchBytes ?? 0) / FETCH_BYTES_PER_MS, BID_WAIT_MS);
  return {
    bids: [first, ...others],
    best,
    outbid,
    isDecided: best !== undefined && (!isContested || isUnbeatable || best.isApproved === true),
    waveEndsSteadyMs: live
      .filter(({ state }) => state === "AskedForBid")
      .reduce((latest, { createdSteadyMs }) => Math.max(latest, createdSteadyMs + waitMs), 0),
    searchEndsSteadyMs: (best?.changedSteadyMs ?? Number.POSITIVE_INFINITY) + SEARCH_MS_MAX,
    nextWaveSize: nextWaveSize(job, round, best),
    askedNodeIds: new Set(round.filter(({ refusal }) => !refusal).map(({ nodeId }) => nodeId)),
  };
}

function nextWaveSize(job: Job, round: Execution[], best: Execution | undefined): number {
  const { spec } = job;
  if (isPerNode(spec) || round.filter(({ state }) => state === "BidHeld").length >= HELD_BIDS_MAX)
    return 0;
  const size = waveSize(job, round.length);
  if (!best) return size;
  if (!spec.Tasks.some(hasBulkInputs)) return 0;
  const worthAsking = clamp(
    (best.fetchBytes ?? Number.POSITIVE_INFINITY) / ASKING_COST_BYTES,
    SEARCHED_NODES,
  );
  return Math.max(0, Math.min(size, Math.ceil(worthAsking / spec.Count) - round.length));
}

function clamp(value: number, { min, max }: { min: number; max: number }): number {
  return Math.round(Math.min(max, Math.max(min, value)));
}
