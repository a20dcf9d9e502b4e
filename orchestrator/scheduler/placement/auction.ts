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

/** Where the bidding for one partition stands. */
export interface Auction {
  /** Every bid that is asked for, held or offered, but for the outbid. There is at least one. */
  bids: [Execution, ...Execution[]];
  best?: Execution;
  outbid: Execution[];
  /** No better bid can come, or none is wanted. */
  isDecided: boolean;
  /** Past this the wave's silent nodes hold nothing up, though they may still bid. */
  waveEndsSteadyMs: number;
  searchEndsSteadyMs: number;
  /** How many more nodes may be asked at once. */
  nextWaveSize: number;
  /** A node that refused for now is not among them: it is asked again after its backoff. */
  askedNodeIds: Set<string>;
}

/** Fewer bytes to fetch is better, and not knowing is worst. */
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
  const suspects = attempts
    .filter(
      ({ id, failure }) =>
        failure &&
        blameFor(failure) === "system" &&
        (!isLongRunning(job.spec) || id === previousId),
    )
    .map(({ nodeId }) => nodeId);
  const suspicion = ({ nodeId }: Execution): number =>
    suspects.filter((each) => each === nodeId).length;
  // Among equals the first asked wins, since it was ranked higher.
  const [best, ...outbid] = live
    .filter(({ state }) => state === "BidOffered")
    .sort((a, b) => suspicion(a) - suspicion(b) || byBytesToFetch(a, b) || a.sequence - b.sequence);
  const [first, ...others] = live.filter((bid) => !outbid.includes(bid));
  if (!first) return undefined;

  const round = attempts.filter((each) => each.previousId === previousId);
  const hasRivals = dependsOnData(job) && !isPerNode(job.spec);
  const isUnbeatable = best?.fetchBytes === 0 && suspicion(best) === 0;
  const patienceMs = clamp((best?.fetchBytes ?? 0) / FETCH_BYTES_PER_MS, PATIENCE_MS);
  return {
    bids: [first, ...others],
    best,
    outbid,
    isDecided: best !== undefined && (!hasRivals || isUnbeatable || best.isApproved === true),
    waveEndsSteadyMs: live
      .filter(({ state }) => state === "AskedForBid")
      .reduce((latest, { createdSteadyMs }) => Math.max(latest, createdSteadyMs + patienceMs), 0),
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
  if (!hasBulkInputs(spec.Tasks[0])) return 0;
  const worthAsking = clamp(
    (best.fetchBytes ?? Number.POSITIVE_INFINITY) / ASKING_COST_BYTES,
    SEARCHED_NODES,
  );
  return Math.max(0, Math.min(size, Math.ceil(worthAsking / spec.Count) - round.length));
}

function clamp(value: number, { min, max }: { min: number; max: number }): number {
  return Math.round(Math.min(max, Math.max(min, value)));
}
