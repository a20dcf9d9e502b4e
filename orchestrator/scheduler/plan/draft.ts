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
import { SlotDraft } from "./slot-table.ts";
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

/** Why a job needs an evaluation: for these nodes, for its deadlines, or for anything at all. */
export interface Touch {
  nodeIds: string[];
  isOverdue: boolean;
  isWhole: boolean;
}

const NOTHING_FREED: FreedCapacity = { nodeIds: [], queues: new Set() };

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
type JobChange = Pick<Job, "state" | "message" | "failure" | "ending">;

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
  /** The capacity that the current round gives out. */
  freed: FreedCapacity = NOTHING_FREED;
  readonly #evaluationId: string;
  readonly #jobs = new Map<string, Plan["jobs"][number]>();
  readonly #executions = new Map<string, Execution>();
  readonly #executionsByJob = new Map<string, Map<string, Execution>>();
  readonly #addedByJob = new Map<string, string[]>();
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
  #touched = new Map<string, Touch>();
  readonly #acks: Plan["acks"] = [];
  readonly #slotDrafts = new Map<string, SlotDraft>();
  #scope: { jobId: string; nodeIds: ReadonlySet<string> } | undefined;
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

  /** The job's executions. Inside `withinSlots`, only those of the slots. */
  executionsOf(jobId: string): Execution[] {
    const nodeIds = this.scopeOf(jobId);
    if (!nodeIds) return this.allExecutionsOf(jobId);
    const executions: Execution[] = [];
    for (const nodeId of nodeIds) executions.push(...this.executionsInSlot(jobId, nodeId));
    return executions;
  }

  allExecutionsOf(jobId: string): Execution[] {
    return [...this.#currentOf(jobId).values()];
  }

  /** The executions of an ops job or a daemon that are or were on the node. */
  executionsInSlot(jobId: string, nodeId: string): Execution[] {
    const executions = [...this.snapshot.executionsInSlot(jobId, nodeId)];
    for (const each of this.#addedByNode.get(nodeId) ?? [])
      if (each.jobId === jobId) executions.push(each);
    const current = this.#executionsByJob.get(jobId);
    return current
      ? executions.flatMap(({ id }) => current.get(id) ?? [])
      : executions.map((each) => this.#executions.get(each.id) ?? each);
  }

  /** Runs rules for some slots of an ops job or a daemon, as if the job had no others. */
  withinSlots<T>(jobId: string, nodeIds: ReadonlySet<string>, rules: () => T): T {
    const outer = this.#scope;
    this.#scope = { jobId, nodeIds };
    try {
      return rules();
    } finally {
      this.#scope = outer;
    }
  }

  /** The nodes of the slots that rules see now, or nothing if they see the whole job. */
  scopeOf(jobId: string): ReadonlySet<string> | undefined {
    return this.#scope?.jobId === jobId ? this.#scope.nodeIds : undefined;
  }

  /** The job's slot table, if it has one that is up to date. */
  slotsOf(jobId: string): SlotDraft | undefined {
    const known = this.#slotDrafts.get(jobId);
    const isStale = this.#followUps.has(jobId) || this.hasNewVersion(jobId);
    const base = known || isStale ? undefined : this.snapshot.slotTableOf(jobId);
    return base ? this.setSlots(jobId, new SlotDraft(base)) : known;
  }

  setSlots(jobId: string, slots: SlotDraft): SlotDraft {
    this.#slotDrafts.set(jobId, slots);
    return slots;
  }

  hasNewVersion(jobId: string): boolean {
    return (this.#jobs.get(jobId)?.after.submittedSequence ?? 0) > this.snapshot.sequence;
  }

  /** The executions that hold capacity on the node. */
  executionsOn(nodeId: string): Execution[] {
    return [...this.snapshot.executionsOn(nodeId), ...(this.#addedByNode.get(nodeId) ?? [])]
      .map((stored) => this.#executions.get(stored.id) ?? stored)
      .filter(isLive);
  }

  nodeRecord(nodeId: string): Node | undefined {
    return this.#nodes.has(nodeId) ? this.#nodes.get(nodeId) : this.snapshot.node(nodeId);
  }

  node(nodeId: string): NodeView | undefined {
    const node = this.nodeRecord(nodeId);
    return (
      node && { node, presence: this.snapshot.presence(nodeId), usage: this.#usage.onNode(nodeId) }
    );
  }

  nodes(): NodeView[] {
    return this.snapshot.nodeIds().flatMap((nodeId) => this.node(nodeId) ?? []);
  }

  get changedNodeIds(): Iterable<string> {
    return this.#nodes.keys();
  }

  /** Every node on which this plan has freed capacity. */
  get everFreedNodeIds(): ReadonlySet<string> {
    return this.#everFreedNodeIds;
  }

  /** A position in a list of this length. It varies from plan to plan, without a random number. */
  offsetIn(length: number): number {
    return (Math.imul(this.#sequence, HASH_MULTIPLIER) >>> 0) % length;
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

  /** The jobs that this plan has left waiting. The snapshot's lanes may lack them, or show other needs. */
  waitingJobIds(): string[] {
    return [...this.#followUps.values()].filter(({ waiting }) => waiting).map(({ jobId }) => jobId);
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

  acknowledge(nodeId: string, acked: number): void {
    this.#acks.push({ nodeId, acked });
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
    const live = this.allExecutionsOf(job.id).filter(isLive);
    this.#slotDrafts.delete(job.id);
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
    const isOwn = job && !execution.firedBy && releaseOf(job, execution.jobVersion);
    if (isOwn) {
      this.#executionsByJob.get(job.id)?.set(execution.id, execution);
      append(this.#addedByJob, job.id, execution.id);
    }
    this.#executions.set(execution.id, execution);
    this.#usage.trackExecution(undefined, execution);
    if (isOwn || (isLive(execution) && !execution.firedBy))
      append(this.#addedByNode, execution.nodeId, execution);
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
    if (!followUp.slots) this.#slotDrafts.delete(followUp.jobId);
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
    this.freed = { nodeIds: [...this.#freedNodeIds], queues: this.#freedQueues };
    this.#freedNodeIds.clear();
    this.#freedQueues = new Set();
    return this.freed;
  }

  /** Marks the job to be reconciled in the next round. `nodeId` says that only that node has changed. */
  touch(jobId: string, nodeId?: string): void {
    const touch = this.#touchOf(jobId);
    if (nodeId === undefined) touch.isWhole = true;
    else touch.nodeIds.push(nodeId);
  }

  /** Marks the job to be reconciled in the next round, because one of its deadlines has passed. */
  touchOverdue(jobId: string): void {
    this.#touchOf(jobId).isOverdue = true;
  }

  #touchOf(jobId: string): Touch {
    const touch = this.#touched.get(jobId) ?? { nodeIds: [], isOverdue: false, isWhole: false };
    this.#touched.set(jobId, touch);
    return touch;
  }

  takeTouched(): Map<string, Touch> {
    const touched = this.#touched;
    this.#touched = new Map();
    return touched;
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
      acks: this.#acks,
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
      for (const id of this.#addedByJob.get(jobId) ?? [])
        executions.set(id, this.#executions.get(id) as Execution);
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

function append<T>(lists: Map<string, T[]>, key: string, item: T): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}

/** The scheduler draws no random numbers: it varies the first group of the evaluation's UUID. */
function deriveUuid(evaluationId: string, sequence: number): string {
  const group =
    (Number.parseInt(evaluationId.slice(0, 8), 16) + Math.imul(sequence, HASH_MULTIPLIER)) >>> 0;
  return group.toString(16).padStart(8, "0") + evaluationId.slice(8);
}
