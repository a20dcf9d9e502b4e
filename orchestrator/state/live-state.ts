import { countBefore } from "../../core/base/sorted-names.ts";
import { type Execution, isLive } from "../../core/model/execution.ts";
import { hasEnded, type Job } from "../../core/model/job.ts";
import { isBackgroundJob, isPerNode } from "../../core/model/job-spec.ts";
import { NO_USAGE, type Node, type Usage } from "../../core/model/node.ts";
import {
  DEFAULT_QUEUE,
  DEFAULT_QUEUE_SETTINGS,
  poolOf,
  type Queue,
} from "../../core/model/queue.ts";
import { addResources, NO_RESOURCES, type Resources } from "../../core/model/resources.ts";
import { belongsTo, releaseOf } from "../../core/model/rollout.ts";
import { partsOfRuns } from "../../core/model/workflow.ts";
import { DataHolders } from "../scheduler/plan/data-holders.ts";
import { DeferredEvaluations } from "../scheduler/plan/deferred-evaluations.ts";
import type { FollowUp, Plan } from "../scheduler/plan/evaluation.ts";
import { NodeIndex } from "../scheduler/plan/node-index.ts";
import { allocationsOf, UsageTracker } from "../scheduler/plan/queue-usage.ts";
import { SlotTable } from "../scheduler/plan/slot-table.ts";
import type { Snapshot } from "../scheduler/plan/snapshot.ts";
import { WaitingQueue } from "../scheduler/plan/waiting-queue.ts";
import { LiveJob } from "./live-job.ts";
import { endedIn } from "./plan-changes.ts";
import { RecentUsage } from "./recent-usage.ts";

/** What code outside the writer's steps may read. */
export interface StateView extends Snapshot {
  /** How many ended job versions the store holds. */
  readonly endedCount: number;
  readonly jobCount: number;
  jobs(): Job[];
  nodes(): Node[];
  nodeWithKey(keyId: string): Node | undefined;
  /** The node with this key, if it is approved. */
  member(keyId: string | undefined): Node | undefined;
  findQueue(name: string): Queue | undefined;
  /** Whether a live job reads this version's results, or is the workflow that they belong to. */
  needsResultsOf(jobId: string, version: number): boolean;
}

/** The fleet and the jobs that have not ended, in memory. History lives only in the store. */
export class LiveState implements StateView {
  sequence = 0;
  endedCount = 0;
  commits = 0;
  deferred: DeferredEvaluations = new DeferredEvaluations();
  /** Receives each plan, and each execution that is changed outside a plan. */
  onChange: (change: Plan | Execution) => void = () => {};
  readonly waiting: WaitingQueue = new WaitingQueue();
  readonly presence: Snapshot["presence"];
  readonly nodeIndex: NodeIndex;
  readonly dataHolders: DataHolders;
  readonly #ownsIndexes: boolean;
  readonly #jobs = new Map<string, LiveJob>();
  readonly #perNodeJobIds = new Set<string>();
  readonly #preemptibleIds = new Set<string>();
  readonly #reservingJobIds = new Map<string, Set<string>>();
  /** How many live jobs need each version's results. */
  readonly #resultUsers = new Map<string, number>();
  readonly #liveChildIds = new Map<string, Set<string>>();
  readonly #queues = new Map<string, Queue>([[DEFAULT_QUEUE, DEFAULT_QUEUE_SETTINGS]]);
  readonly #usage: UsageTracker = new UsageTracker({
    initialUsage: () => NO_USAGE,
    beforeCharge: (queue, pool) => this.#recentUsage.sample(queue, pool, this.#steadyMs),
  });
  readonly #recentUsage = new RecentUsage(this.#usage.used);
  readonly #capacities = new Map<string, Resources>();
  readonly #workedUntil = new Map<string, number>();
  readonly #nodes = new Map<string, Node>();
  readonly #nodeIdsByKey = new Map<string, string>();
  readonly #executionsByNode = new Map<string, Map<string, Execution>>();
  #nodeIds: string[] | undefined;
  readonly #sortedNodeIds: string[] = [];
  #steadyMs: number;

  /** The indexes only narrow a search, so a copy of a state can share them with its `original`. */
  constructor(presence: Snapshot["presence"], nowSteadyMs = 0, original?: LiveState) {
    this.nodeIndex = original?.nodeIndex ?? new NodeIndex();
    this.dataHolders = original?.dataHolders ?? new DataHolders();
    this.#ownsIndexes = !original;
    this.#steadyMs = nowSteadyMs;
    this.presence = presence;
  }

  /** The time of the latest plan. */
  get steadyMs(): number {
    return this.#steadyMs;
  }

  get nodeCount(): number {
    return this.#nodes.size;
  }

  get jobCount(): number {
    return this.#jobs.size;
  }

  job(jobId: string): Job | undefined {
    return this.#jobs.get(jobId)?.job;
  }

  jobs(): Job[] {
    return [...this.#jobs.values()].map(({ job }) => job);
  }

  liveChildIdsOf(parentId: string): Iterable<string> {
    return this.#liveChildIds.get(parentId) ?? [];
  }

  needsResultsOf(jobId: string, version: number): boolean {
    return this.#resultUsers.has(`${jobId}/${version}`);
  }

  perNodeJobIds(): Iterable<string> {
    return this.#perNodeJobIds;
  }

  execution(jobId: string, executionId: string): Execution | undefined {
    return this.#jobs.get(jobId)?.executions.get(executionId);
  }

  executionsOf(jobId: string): Iterable<Execution> {
    return this.#jobs.get(jobId)?.executions.values() ?? [];
  }

  executionCountOf(jobId: string): number {
    return this.#jobs.get(jobId)?.executions.size ?? 0;
  }

  executionsInSlot(jobId: string, nodeId: string): readonly Execution[] {
    return this.#jobs.get(jobId)?.inSlot(nodeId) ?? [];
  }

  slotTableOf(jobId: string): SlotTable | undefined {
    return this.#jobs.get(jobId)?.slotTable;
  }

  executionsOn(nodeId: string): Iterable<Execution> {
    return this.#executionsByNode.get(nodeId)?.values() ?? [];
  }

  node(nodeId: string): Node | undefined {
    return this.#nodes.get(nodeId);
  }

  nodeWithKey(keyId: string): Node | undefined {
    const nodeId = this.#nodeIdsByKey.get(keyId);
    return nodeId === undefined ? undefined : this.node(nodeId);
  }

  member(keyId: string | undefined): Node | undefined {
    const node = this.nodeWithKey(keyId ?? "");
    return node?.membership === "APPROVED" ? node : undefined;
  }

  nodes(): Node[] {
    return [...this.#nodes.values()];
  }

  nodeIds(): readonly string[] {
    this.#nodeIds ??= [...this.#nodes.keys()];
    return this.#nodeIds;
  }

  sortedNodeIds(): readonly string[] {
    return this.#sortedNodeIds;
  }

  usage(nodeId: string): Usage {
    return this.#usage.onNode(nodeId);
  }

  reservingJobIds(nodeId?: string): Iterable<string> {
    if (nodeId === undefined)
      return new Set([...this.#reservingJobIds.values()].flatMap((ids) => [...ids]));
    return this.#reservingJobIds.get(nodeId) ?? [];
  }

  get hasPreemptibles(): boolean {
    return this.#preemptibleIds.size > 0;
  }

  findQueue(name: string): Queue | undefined {
    return this.#queues.get(name);
  }

  queue(name: string): Queue {
    return this.findQueue(name) ?? { ...DEFAULT_QUEUE_SETTINGS, name };
  }

  queues(): Iterable<Queue> {
    return this.#queues.values();
  }

  capacity(pool: string): Resources {
    return this.#capacities.get(pool) ?? NO_RESOURCES;
  }

  usedBy(queue: string, pool?: string): Resources {
    return this.#usage.used.of(queue, pool);
  }

  reservedBy(queue: string, pool: string): Resources {
    return this.#usage.reserved.of(queue, pool);
  }

  leavingOf(queue: string): Resources {
    return this.#usage.leaving.of(queue);
  }

  recentlyUsedBy(queue: string, pool: string, nowSteadyMs: number): Resources {
    return this.#recentUsage.of(queue, pool, nowSteadyMs);
  }

  workedUntil(nodeId: string): number | undefined {
    return this.#workedUntil.get(nodeId);
  }

  apply(plan: Plan): void {
    const { sequence, steadyMs, nodes, removedNodeIds, jobs, executions, followUps } = plan;
    this.onChange(plan);
    if (plan.hasCaughtUp) this.deferred = new DeferredEvaluations();
    for (const deferral of plan.deferrals) this.deferred.add(deferral);
    this.#steadyMs = steadyMs;
    this.sequence = sequence;
    this.endedCount += endedIn(jobs).length;
    for (const [name, queue] of plan.queues) {
      if (queue) this.putQueue(queue);
      else if (name === DEFAULT_QUEUE) this.putQueue(DEFAULT_QUEUE_SETTINGS);
      else this.#queues.delete(name);
    }
    for (const node of nodes) this.putNode(node);
    for (const { nodeId, acked } of plan.acks) this.acknowledge(nodeId, acked);
    for (const nodeId of removedNodeIds) this.#removeNode(nodeId);
    for (const { after } of jobs) this.putJob(after);
    for (const execution of executions) this.#putExecution(execution);
    for (const followUp of followUps) this.#followUp(followUp);
  }

  #followUp({ jobId, waiting, unplaced, retired, slots }: FollowUp): void {
    const live = this.#jobs.get(jobId);
    if (!live) return;
    for (const id of retired) live.delete(id);
    if (!slots || slots.isNew) live.slotTable = slots && new SlotTable();
    if (slots) live.slotTable?.apply(slots);
    if (waiting) this.waiting.add(live.job, waiting, unplaced);
    else this.waiting.delete(jobId);
  }

  acknowledge(nodeId: string, reportsAcked: number): void {
    const node = this.node(nodeId);
    if (node) this.#nodes.set(nodeId, { ...node, reportsAcked });
  }

  putQueue(queue: Queue): void {
    this.#queues.set(queue.name, queue);
  }

  putNode(node: Node): void {
    const before = this.node(node.id);
    if (before && before.keyId !== node.keyId) this.#nodeIdsByKey.delete(before.keyId);
    this.#countCapacity(before, -1);
    this.#countCapacity(node, 1);
    if (!before) {
      this.#nodeIds?.push(node.id);
      this.#sortedNodeIds.splice(countBefore(this.#sortedNodeIds, node.id), 0, node.id);
    }
    if (this.#ownsIndexes) this.nodeIndex.update(node.id, before?.info, node.info);
    this.#nodes.set(node.id, node);
    this.#nodeIdsByKey.set(node.keyId, node.id);
  }

  #removeNode(nodeId: string): void {
    this.#nodeIdsByKey.delete(this.node(nodeId)?.keyId ?? "");
    this.#countCapacity(this.node(nodeId), -1);
    if (this.#ownsIndexes) this.nodeIndex.update(nodeId, this.node(nodeId)?.info, undefined);
    this.#workedUntil.delete(nodeId);
    if (this.#nodes.delete(nodeId))
      this.#sortedNodeIds.splice(countBefore(this.#sortedNodeIds, nodeId), 1);
    this.#nodeIds = undefined;
  }

  #countCapacity(node: Node | undefined, sign: 1 | -1): void {
    if (node?.membership !== "APPROVED") return;
    const pool = poolOf(node.info);
    this.#capacities.set(pool, addResources(this.capacity(pool), node.info.capacity, sign));
  }

  #indexReservation(before: Job | undefined, after: Job): void {
    for (const { nodeId } of allocationsOf(before)) {
      const ids = this.#reservingJobIds.get(nodeId);
      if (ids?.delete(after.id) && ids.size === 0) this.#reservingJobIds.delete(nodeId);
    }
    for (const { nodeId } of allocationsOf(after)) {
      const ids = this.#reservingJobIds.get(nodeId) ?? new Set();
      this.#reservingJobIds.set(nodeId, ids.add(after.id));
    }
  }

  #indexChild({ id, state, firedBy: parentId }: Job): void {
    if (parentId === undefined) return;
    const ids = this.#liveChildIds.get(parentId) ?? new Set();
    if (!hasEnded(state)) this.#liveChildIds.set(parentId, ids.add(id));
    else if (ids.delete(id) && ids.size === 0) this.#liveChildIds.delete(parentId);
  }

  #countResultUser({ inputs, stepRuns, continues }: Job, sign: 1 | -1): void {
    if (!inputs && !stepRuns && !continues) return;
    const read = Object.values(inputs ?? {}).flat();
    for (const { jobId, version } of [
      ...read,
      ...partsOfRuns(stepRuns ?? []),
      ...(continues ?? []),
    ]) {
      const key = `${jobId}/${version}`;
      const users = (this.#resultUsers.get(key) ?? 0) + sign;
      if (users > 0) this.#resultUsers.set(key, users);
      else this.#resultUsers.delete(key);
    }
  }

  putJob(job: Job): void {
    this.#indexChild(job);
    const known = this.#jobs.get(job.id);
    if (known) this.#countResultUser(known.job, -1);
    if (!hasEnded(job.state)) this.#countResultUser(job, 1);
    if (this.#usage.trackReservation(known?.job, job)) this.#indexReservation(known?.job, job);
    if (job.spec.Preemptible && !hasEnded(job.state)) this.#preemptibleIds.add(job.id);
    else this.#preemptibleIds.delete(job.id);
    if ((isPerNode(job.spec) || job.homes || job.rollout) && !hasEnded(job.state))
      this.#perNodeJobIds.add(job.id);
    else this.#perNodeJobIds.delete(job.id);
    if (hasEnded(job.state)) {
      this.#jobs.delete(job.id);
      this.waiting.delete(job.id);
    } else if (known?.job.version === job.version) known.job = job;
    else {
      const carried = [...(known?.executions.values() ?? [])].filter(
        (each) => isLive(each) && releaseOf(job, each.jobVersion),
      );
      this.#jobs.set(job.id, new LiveJob(job, carried));
    }
  }

  putExecution(execution: Execution): void {
    this.onChange(execution);
    this.#putExecution(execution);
  }

  #putExecution(execution: Execution): void {
    if (execution.firedBy) return;
    const { id, jobId, nodeId } = execution;
    const owner = this.#jobs.get(jobId);
    if (owner && belongsTo(owner.job, execution)) owner.put(execution);
    else owner?.delete(id);
    const hasWonBid = execution.state === "Assigned" && execution.fetchBytes !== undefined;
    if (hasWonBid && owner && this.#ownsIndexes && !isPerNode(owner.job.spec))
      this.dataHolders.add(owner.job.spec, execution.partition, nodeId);

    const onNode = this.#executionsByNode.get(nodeId) ?? new Map<string, Execution>();
    this.#executionsByNode.set(nodeId, onNode);
    this.#usage.trackExecution(onNode.get(id), execution);
    if (isLive(execution)) onNode.set(id, execution);
    else if (onNode.delete(id) && !(owner && isBackgroundJob(owner.job.spec)))
      this.#workedUntil.set(nodeId, this.#steadyMs);
    if (onNode.size === 0) this.#executionsByNode.delete(nodeId);
  }
}
