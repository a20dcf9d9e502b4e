import { DunlinError, invalid } from "../../core/base/errors.ts";
import { intendedWord, plural, quote, suggest } from "../../core/base/messages.ts";
import { wrongField } from "../../core/base/problems.ts";
import { type Job, shortId } from "../../core/model/job.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import {
  checkAdmission,
  DEFAULT_QUEUE,
  DEFAULT_QUEUE_SETTINGS,
  type Queue,
  queueOf,
} from "../../core/model/queue.ts";
import type { Move } from "../scheduler/plan/evaluation.ts";
import { hasSameQueueAndPool, rankOf } from "../scheduler/plan/waiting-queue.ts";
import { canBeEvicted } from "../scheduler/sharing/victims.ts";
import { audit } from "../state/audit.ts";
import type { StateView } from "../state/live-state.ts";
import type { Writer } from "../state/writer.ts";

/** Each turn of the allocation compares all queues. */
const QUEUES_MAX = 1000;
const MOVES_IN_A_CHAIN_MAX = 100;

/** What users do to queues, and to jobs' places in them. Each change is on disk before its promise resolves. */
export class Queues {
  readonly #writer: Writer;

  constructor(writer: Writer) {
    this.#writer = writer;
  }

  /** Creates the queue if it is new. */
  change(name: string, change: (before: Queue) => Queue, by: string): Promise<Queue> {
    return this.#writer.write(async (transaction) => {
      const { state } = transaction;
      const before = state.findQueue(name);
      if (!before && [...state.queues()].length >= QUEUES_MAX)
        throw invalid(`There are ${QUEUES_MAX} queues already`, "Delete one that is not in use.");
      const queue = change(before ?? { ...DEFAULT_QUEUE_SETTINGS, name });
      transaction.changeQueue(name, queue, by);
      await audit(transaction, by, `${before ? "Changed" : "Made"} the queue ${name}`);
      return queue;
    });
  }

  delete(name: string, by: string): Promise<void> {
    return this.#writer.write((transaction) => {
      const { state } = transaction;
      queueNamed(state, name);
      const count = state.jobs().filter(({ spec }) => queueOf(spec) === name).length;
      if (count > 0 && name !== DEFAULT_QUEUE)
        throw new DunlinError(
          "ResourceInUse",
          `The queue ${name} still has ${plural(count, "job")}`,
          "Wait for them, or stop them first.",
        );
      transaction.changeQueue(name, undefined, by);
      return audit(transaction, by, `Deleted the queue ${name}`);
    });
  }

  move(jobId: string, move: Move, by: string): Promise<void> {
    return this.#writer.write((transaction) => {
      const { state } = transaction;
      const job = liveJob(state, jobId);
      if ("of" in move) checkNeighbours(state, job, liveJob(state, move.of));
      transaction.evaluate({ type: "job-moved", jobId, move }, by);
    });
  }

  /** Returns how many executions were preempted. */
  preempt(jobId: string, reason: string | undefined, by: string): Promise<number> {
    return this.#writer.write((transaction) => {
      const { state } = transaction;
      if (!liveJob(state, jobId).spec.Preemptible)
        throw invalid(
          `${shortId(jobId)} is not Preemptible`,
          "To end it for good, use `dunlin job stop`.",
        );
      const count = [...state.executionsOf(jobId)].filter(canBeEvicted).length;
      if (count === 0)
        throw new DunlinError(
          "ResourceInUse",
          `${shortId(jobId)} has no running or assigned execution to preempt`,
          "To let others go first, use `dunlin job move`.",
        );
      const why = `by ${by}${reason ? `: ${reason}` : ""}`;
      transaction.evaluate({ type: "job-preempted", jobId, reason: why }, by);
      return count;
    });
  }

  /** Stops jobs in one plan, so that one job's freed capacity does not start the next. Returns their IDs. */
  stopTogether(isSelected: (job: Job) => boolean, reason: string, by: string): Promise<string[]> {
    return this.#writer.write((transaction) => {
      const selected = transaction.state.jobs().filter(isSelected);
      const jobIds = selected.map(({ id }) => id);
      transaction.evaluate({ type: "job-set-stopped", jobIds, reason }, by);
      return jobIds;
    });
  }
}

export function queueNamed(state: StateView, name: string): Queue {
  const queue = state.findQueue(name);
  if (queue) return queue;
  const intended = intendedWord(name, queueNames(state));
  throw new DunlinError(
    "NotFound",
    `There is no queue ${quote(name)}`,
    intended ? `Did you mean ${intended}?` : "See them with `dunlin queue list`.",
  );
}

/** @throws unless the job may join its queue. Jobs never create queues, or a team could take any share. */
export function checkQueue(state: StateView, spec: JobSpec): void {
  const name = queueOf(spec);
  const queue = state.findQueue(name);
  if (!queue) {
    const known = suggest(name, queueNames(state));
    throw wrongField(
      ["Queue"],
      `there is no queue ${quote(name)}`,
      `${known} An admin makes one with \`dunlin queue set\`.`,
    );
  }
  checkAdmission(queue, spec);
}

function queueNames(state: StateView): string[] {
  return [...state.queues()].map(({ name }) => name);
}

function liveJob(state: StateView, jobId: string): Job {
  const job = state.job(jobId);
  if (job) return job;
  throw new DunlinError(
    "ResourceInUse",
    `${shortId(jobId)} has ended`,
    "Only a job that waits or runs has a place in a queue.",
  );
}

function checkNeighbours({ waiting }: StateView, job: Job, anchor: Job): void {
  const hint = "Give it a priority instead.";
  if (job.id === anchor.id) throw invalid("A job can't be moved next to itself", "Name another.");
  const placed = [job, anchor].find(({ id }) => !waiting.unplacedOf(id));
  if (placed)
    throw new DunlinError(
      "ResourceInUse",
      `${shortId(placed.id)} is not waiting for capacity`,
      hint,
    );
  if (!hasSameQueueAndPool(job, anchor))
    throw invalid(
      "The two jobs are in different queues or pools",
      "Between queues, their weights decide.",
    );
  if (rankOf(anchor).length > MOVES_IN_A_CHAIN_MAX)
    throw invalid(
      `${shortId(anchor.id)} is already at the end of a chain of ${MOVES_IN_A_CHAIN_MAX} moves`,
      hint,
    );
}
