import { type Execution, isLive } from "../../../core/model/execution.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import type { Node, Presence, Usage } from "../../../core/model/node.ts";
import { DEFAULT_POOL, poolOf, type Queue, queueOf } from "../../../core/model/queue.ts";
import { addResources, type Resources } from "../../../core/model/resources.ts";
import { releaseOf } from "../../../core/model/rollout.ts";
import { DeferredEvaluations } from "./deferred-evaluations.ts";
import type { Deferral, FollowUp, Moment, Plan } from "./evaluation.ts";
import type { HistoryEvent } from "./history.ts";
import { allocationsOf, UsageTracker } from "./queue-usage.ts";
import type { Snapshot } from "./snapshot.ts";

export interface NodeView {
  node: Node;
  presence: Presence;
  usage: Usage;
}

/** Where waiting jobs may now fit. */
export interface FreedCapacity {
  nodeIds: string[];
  /** The queues that may now be below their quotas. */
  queues: Set<string>;
}

const HASH_MULTIPLIER = 0x9e3779b1;

type ChangeFields = "revision" | "changedSteadyMs" | "modifiedAtMs";
export type NewExecution = Omit<
  Execution,
  | ChangeFields
  | "id"
  | "evaluationId"
  | "sequence"
  | "createdSteadyMs"
  | "createdAtMs"
  | "queue"
  | "pool"
>;
type JobChange = Pick<Job, "state" | "message" | "failure">;

/**
 * A plan that is being built. Reads see the snapshot plus the changes so far, so one rule can use
 * what another has freed. The snapshot itself is never changed.
 */
export class Draft {
  readonly snapshot: Snapshot;
  readonly now: Moment;
  /** Whether waiting jobs may still reserve capacity or preempt. */
  takesReservations = true;
  mayDefer = true;
  readonly #evaluationId: string;
  readonly #jobs = new Map<string, Plan["jobs"][number]>();
  readonly #executions = new Map<string, Execution>();
  readonly #executionsByJob = new Map<string, Map<string, Execution>>();
  readonly #addedByNode = new Map<string, Execution[]>();
  /** A removed node has no record. */
  readonly #nodes = new Map<string, Node | undefined>();
  /** A deleted queue has no record. */
  readonly #queues = new Map<string, Queue | undefined>();
  readonly #usage: UsageTracker;
  readonly #events: HistoryEvent[] = [];
  readonly #followUps = new Map<string, FollowUp>();
  readonly #freedNodeIds = new Set<string>();
  #freedQueues = new Set<string>();
  readonly #deferrals: Deferral[] = [];
  readonly #deferred = new DeferredEvaluations();
  /** Every node on which this plan has freed capacity. `takeFreedCapacity` does not clear it. */
  readonly #everFreedNodeIds = new Set<string>();
  readonly #touched = new Set<string>();
  readonly #newReservingJobIds = new Set<string>();
  readonly #changedChildIds = new Map<string, Set<string>>();
  #sequence: number;

  constructor(snapshot: Snapshot, evaluationId: string, now: Moment) {
    this.snapshot = snapshot;
    this.now = now;
    this.#evaluationId = evaluationId;
    this.#sequence = snapshot.sequence;
    this.#usage = new UsageTracker({
      initialUsage: (nodeId) => snapshot.usage(nodeId),
      beforeCharge: (queue, _pool, sign) => {
        if (sign < 0 && snapshot.queue(queue).quota) this.markQuotaFreed(queue);
      },
    });
  }

  liveJob(jobId: string): Job | undefined {
    const job = this.#jobs.get(jobId)?.after ?? this.snapshot.job(jobId);
    return job && !hasEnded(job.state) ? job : undefined;
  }

  /** The job's children that have not ended, oldest first. */
  liveChildrenOf(parentId: string): Job[] {
    const changed = this.#changedChildIds.get(parentId) ?? [];
    return [...new Set([...this.snapshot.liveChildIdsOf(parentId), ...changed])]
      .flatMap((jobId) => this.liveJob(jobId) ?? [])
      .sort((a, b) => a.createdSequence - b.createdSequence);
  }

  execution(jobId: string, executionId: string): Execution | undefined {
    const own = this.#executionsByJob.get(jobId);
    return (
      this.#executions.get(executionId) ??
      (own ? own.get(executionId) : this.snapshot.execution(jobId, executionId))
    );
  }

  executionsOf(jobId: string): Execution[] {
    return [...this.#currentOf(jobId).values()];
  }

  /** The executions that hold capacity on the node. */
  executionsOn(nodeId: string): Execution[] {
    return [...this.snapshot.executionsOn(nodeId), ...(this.#addedByNode.get(nodeId) ?? [])]
      .map((stored) => this.#executions.get(stored.id) ?? stored)
      .filter(isLive);
  }

  node(nodeId: string): NodeView | undefined {
    const node = this.#nodes.has(nodeId) ? this.#nodes.get(nodeId) : this.snapshot.node(nodeId);
    return (
      node && { node, presence: this.snapshot.presence(nodeId), usage: this.#usage.onNode(nodeId) }
    );
  }

  nodes(): NodeView[] {
    return this.snapshot.nodeIds().flatMap((nodeId) => this.node(nodeId) ?? []);
  }

  /** The nodes on which this plan has freed capacity, and `count` consecutive nodes from a varying offset. */
  sampleNodes(count: number): NodeView[] {
    const all = this.snapshot.nodeIds();
    const from = (Math.imul(this.#sequence, HASH_MULTIPLIER) >>> 0) % all.length;
    const sample = Array.from(
      { length: count },
      (_, at) => all[(from + at) % all.length] as string,
    );
    return [...new Set([...this.#everFreedNodeIds, ...sample])].flatMap(
      (nodeId) => this.node(nodeId) ?? [],
    );
  }

  usedBy(queue: string, pool?: string): Resources {
    return addResources(this.snapshot.usedBy(queue, pool), this.#usage.used.of(queue, pool));
  }

  leavingOf(queue: string): Resources {
    return addResources(this.snapshot.leavingOf(queue), this.#usage.leaving.of(queue));
  }

  reservedBy(queue: string, pool: string): Resources {
    return addResources(
      this.snapshot.reservedBy(queue, pool),
      this.#usage.reserved.of(queue, pool),
    );
  }

  /** The jobs that have a reservation on the node. */
  reservingJobsOf(nodeId: string): Job[] {
    const ids = [...this.snapshot.reservingJobIds(nodeId), ...this.#newReservingJobIds];
    if (ids.length === 0) return [];
    return [...new Set(ids)]
      .flatMap((jobId) => this.liveJob(jobId) ?? [])
      .filter((job) => allocationsOf(job).some((allocation) => allocation.nodeId === nodeId));
  }

  isWaiting(jobId: string): boolean {
    const followUp = this.#followUps.get(jobId);
    return (followUp ? followUp.waiting : this.snapshot.waiting.unplacedOf(jobId)) !== undefined;
  }

  nextSequence(): number {
    return ++this.#sequence;
  }

  newJobId(): string {
    return `j-${deriveUuid(this.#evaluationId, this.nextSequence())}`;
  }

  /** The jobs that this plan has ended so far. */
  endedJobs(): Job[] {
    return [...this.#jobs.values()]
      .map(({ after }) => after)
      .filter(({ state }) => hasEnded(state));
  }

  putNode(node: Node): void {
    this.#nodes.set(node.id, node);
  }

  removeNode(nodeId: string): void {
    this.#nodes.set(nodeId, undefined);
  }

  /** Sets a queue, or deletes it. Rules read queues from the snapshot, so only later plans see this. */
  putQueue(name: string, queue: Queue | undefined): void {
    this.#queues.set(name, queue);
  }

  /** Records who caused the events so far. */
  attribute(by: string): void {
    for (const event of this.#events) event.by = by;
  }

  /** Starts a job, or a new version of one, and keeps only its live executions. */
  addVersion(job: Job, previous: Job | undefined): void {
    const live = this.executionsOf(job.id).filter(isLive);
    this.#putJob(job, previous);
    this.#executionsByJob.set(job.id, new Map(live.map((each) => [each.id, each])));
    this.#recordJobEvent(job, "Submission");
  }

  updateJob(job: Job, change: JobChange): void {
    if (job.state === change.state && job.message === change.message) return;
    this.#recordJobEvent(this.amendJob(job, change), "Scheduling");
  }

  /** Changes a job's fields other than its state and message. `eventMessage` goes into its history. */
  amendJob(
    job: Job,
    change: Partial<Job>,
    eventMessage?: string,
    topic: HistoryEvent["topic"] = "Rollout",
  ): Job {
    // Another rule may have changed the job since the caller read it.
    const latest = this.#jobs.get(job.id)?.after ?? job;
    const revision = latest.revision + 1;
    const after = { ...latest, ...change, revision, modifiedAtMs: this.now.wallMs };
    this.#putJob(after, latest);
    if (eventMessage !== undefined)
      this.#recordJobEvent({ ...after, message: eventMessage }, topic);
    return after;
  }

  addExecution(fields: NewExecution, id?: string): void {
    const sequence = this.nextSequence();
    const job = this.liveJob(fields.jobId);
    const info = this.node(fields.nodeId)?.node.info;
    const execution: Execution = {
      ...fields,
      queue: queueOf(job?.spec ?? {}),
      pool: info ? poolOf(info) : DEFAULT_POOL,
      id: id ?? `e-${deriveUuid(this.#evaluationId, sequence)}`,
      evaluationId: this.#evaluationId,
      sequence,
      revision: 1,
      changedSteadyMs: this.now.steadyMs,
      createdSteadyMs: this.now.steadyMs,
      createdAtMs: this.now.wallMs,
      modifiedAtMs: this.now.wallMs,
    };
    if (job && !execution.firedBy && releaseOf(job, execution.jobVersion))
      this.#currentOf(execution.jobId).set(execution.id, execution);
    this.#executions.set(execution.id, execution);
    this.#usage.trackExecution(undefined, execution);
    if (isLive(execution) && !execution.firedBy) {
      const added = this.#addedByNode.get(execution.nodeId) ?? [];
      added.push(execution);
      this.#addedByNode.set(execution.nodeId, added);
    }
    this.#recordExecutionEvent(execution);
  }

  updateExecution(before: Execution, change: Partial<Omit<Execution, ChangeFields>>): void {
    const after: Execution = {
      ...before,
      ...change,
      revision: before.revision + 1,
      changedSteadyMs: change.state ? this.now.steadyMs : before.changedSteadyMs,
      modifiedAtMs: this.now.wallMs,
    };
    const siblings = this.#executionsByJob.get(after.jobId);
    if (siblings?.has(after.id)) siblings.set(after.id, after);
    this.#executions.set(after.id, after);
    this.#usage.trackExecution(before, after);
    if (isLive(before) && !isLive(after)) this.markCapacityFreed(after.nodeId);
    if (change.state) this.#recordExecutionEvent(after);
  }

  followUp(followUp: FollowUp): void {
    this.#followUps.set(followUp.jobId, followUp);
  }

  defer(deferral: Deferral): void {
    this.#deferrals.push(deferral);
    this.#deferred.add(deferral);
  }

  isDeferred(kind: "jobIds" | "nodeIds" | "queues", name: string): boolean {
    const isHeldForDeferred =
      this.snapshot.deferred[kind].has(name) || this.#deferred[kind].has(name);
    return this.mayDefer && isHeldForDeferred;
  }

  /** Notes that waiting jobs may now fit on the node. */
  markCapacityFreed(nodeId: string): void {
    this.#freedNodeIds.add(nodeId);
    this.#everFreedNodeIds.add(nodeId);
  }

  /** Notes that the queue's waiting jobs may now fit on any node. */
  markQuotaFreed(queue: string): void {
    this.#freedQueues.add(queue);
  }

  takeFreedCapacity(): FreedCapacity {
    const freed = { nodeIds: [...this.#freedNodeIds], queues: this.#freedQueues };
    this.#freedNodeIds.clear();
    this.#freedQueues = new Set();
    return freed;
  }

  /** Marks the job to be reconciled in the next round of this evaluation. */
  touch(jobId: string): void {
    this.#touched.add(jobId);
  }

  takeTouched(): string[] {
    const jobIds = [...this.#touched];
    this.#touched.clear();
    return jobIds;
  }

  get hasPendingWork(): boolean {
    return this.#touched.size + this.#freedNodeIds.size + this.#freedQueues.size > 0;
  }

  toPlan(): Plan {
    return {
      evaluationId: this.#evaluationId,
      jobs: [...this.#jobs.values()],
      executions: [...this.#executions.values()],
      nodes: [...this.#nodes.values()].filter((node) => node !== undefined),
      removedNodeIds: [...this.#nodes.keys()].filter((id) => !this.#nodes.get(id)),
      queues: this.#queues,
      events: this.#events,
      followUps: [...this.#followUps.values()],
      deferrals: this.#deferrals,
      hasCaughtUp: !this.mayDefer,
      sequence: this.#sequence,
      steadyMs: this.now.steadyMs,
    };
  }

  #putJob(after: Job, stored: Job | undefined): void {
    if (after.firedBy !== undefined) {
      const ids = this.#changedChildIds.get(after.firedBy) ?? new Set();
      this.#changedChildIds.set(after.firedBy, ids.add(after.id));
    }
    const known = this.#jobs.get(after.id);
    const before = known?.after ?? this.snapshot.job(after.id);
    this.#jobs.set(after.id, { before: known ? known.before : stored, after });
    if (!this.#usage.trackReservation(before, after)) return;
    for (const { nodeId } of allocationsOf(before)) this.markCapacityFreed(nodeId);
    if (after.claim) this.#newReservingJobIds.add(after.id);
  }

  /** The map is built on first use, so that one report about a daemon does not copy all its executions. */
  #currentOf(jobId: string): Map<string, Execution> {
    let executions = this.#executionsByJob.get(jobId);
    if (!executions) {
      executions = new Map();
      for (const stored of this.snapshot.executionsOf(jobId))
        executions.set(stored.id, this.#executions.get(stored.id) ?? stored);
      this.#executionsByJob.set(jobId, executions);
    }
    return executions;
  }

  #recordJobEvent(
    { id, version, state, message, failure }: Job,
    topic: HistoryEvent["topic"],
  ): void {
    this.#record({ jobId: id, jobVersion: version, topic, newState: state, message, failure });
  }

  #recordExecutionEvent({ id, jobId, jobVersion, state, message, failure }: Execution): void {
    const event = { jobId, jobVersion, executionId: id, newState: state, message, failure };
    this.#record({ ...event, topic: "Execution" });
  }

  #record(event: Omit<HistoryEvent, "sequence" | "atMs">): void {
    this.#events.push({ ...event, sequence: this.nextSequence(), atMs: this.now.wallMs });
  }
}

/** The scheduler draws no random numbers: it varies the first group of the evaluation's UUID. */
function deriveUuid(evaluationId: string, sequence: number): string {
  const group =
    (Number.parseInt(evaluationId.slice(0, 8), 16) + Math.imul(sequence, HASH_MULTIPLIER)) >>> 0;
  return group.toString(16).padStart(8, "0") + evaluationId.slice(8);
}
