import { type Execution, isLive } from "../../core/model/execution.ts";
import { hasEnded, type Job } from "../../core/model/job.ts";
import { isPerNode } from "../../core/model/job-spec.ts";
import { addUsage, NO_USAGE, type Node, type Presence, type Usage } from "../../core/model/node.ts";
import { DEFAULT_QUEUE_SETTINGS, poolOf, type Queue, queueOf } from "../../core/model/queue.ts";
import { addResources, NO_RESOURCES, type Resources } from "../../core/model/resources.ts";
import { belongsTo, releaseOf } from "../../core/model/rollout.ts";
import { DeferredEvaluations } from "../scheduler/plan/deferred-evaluations.ts";
import type { Plan } from "../scheduler/plan/evaluation.ts";
import { Accounts, allocationsOf, isCharged, isLeaving } from "../scheduler/plan/queue-usage.ts";
import type { Snapshot } from "../scheduler/plan/snapshot.ts";
import { WaitingQueue } from "../scheduler/plan/waiting-queue.ts";
import { endedIn } from "./plan-changes.ts";
import { QueueBook } from "./queue-usage.ts";

export type PresenceOf = (nodeId: string) => Presence;

/** The fleet and the jobs that have not ended, in memory. History lives only in the store. */
export class LiveState implements Snapshot {
  sequence = 0;
  /** Of the job versions in the store. */
  endedCount = 0;
  commits = 0;
  deferred: DeferredEvaluations = new DeferredEvaluations();
  readonly waiting: WaitingQueue = new WaitingQueue();
  readonly book: QueueBook = new QueueBook();
  readonly presence: PresenceOf;
  readonly #jobs = new Map<string, { job: Job; executions: Map<string, Execution> }>();
  readonly #perNodeJobIds = new Set<string>();
  readonly #preemptibleIds = new Set<string>();
  readonly #reservingJobIds = new Map<string, Set<string>>();
  readonly #leaving = new Accounts();
  readonly #claimed = new Accounts();
  readonly #capacities = new Map<string, Resources>();
  /** When a node's last execution ended that was not a daemon's. */
  readonly #workedUntil = new Map<string, number>();
  /** Of the latest plan. */
  #steadyMs: number;
  readonly #nodes = new Map<string, Node>();
  #nodeIds: string[] | undefined;
  readonly #nodeIdsByKey = new Map<string, string>();
  readonly #held = new Map<string, { usage: Usage; executions: Map<string, Execution> }>();

  constructor(presence: PresenceOf, nowSteadyMs = 0) {
    this.#steadyMs = nowSteadyMs;
    this.presence = presence;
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

  perNodeJobIds(): Iterable<string> {
    return this.#perNodeJobIds;
  }

  execution(jobId: string, executionId: string): Execution | undefined {
    return this.#jobs.get(jobId)?.executions.get(executionId);
  }

  executionsOf(jobId: string): Iterable<Execution> {
    return this.#jobs.get(jobId)?.executions.values() ?? [];
  }

  executionsOn(nodeId: string): Iterable<Execution> {
    return this.#held.get(nodeId)?.executions.values() ?? [];
  }

  node(nodeId: string): Node | undefined {
    return this.#nodes.get(nodeId);
  }

  nodeWithKey(keyId: string): Node | undefined {
    const nodeId = this.#nodeIdsByKey.get(keyId);
    return nodeId === undefined ? undefined : this.node(nodeId);
  }

  /** The node with this key, if it may take part. */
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

  usage(nodeId: string): Usage {
    return this.#held.get(nodeId)?.usage ?? NO_USAGE;
  }

  reservingJobIds(nodeId: string): Iterable<string> {
    return this.#reservingJobIds.get(nodeId) ?? [];
  }

  get hasPreemptibles(): boolean {
    return this.#preemptibleIds.size > 0;
  }

  queue(name: string): Queue {
    return this.book.find(name) ?? { ...DEFAULT_QUEUE_SETTINGS, name };
  }

  queues(): Iterable<Queue> {
    return this.book.all();
  }

  capacity(pool: string): Resources {
    return this.#capacities.get(pool) ?? NO_RESOURCES;
  }

  usedBy(queue: string, pool?: string): Resources {
    return this.book.usedBy(queue, pool);
  }

  reservedBy(queue: string, pool: string): Resources {
    return this.#claimed.of(queue, pool);
  }

  leavingOf(queue: string): Resources {
    return this.#leaving.of(queue);
  }

  recentlyUsedBy(queue: string, pool: string, nowSteadyMs: number): Resources {
    return this.book.recentlyUsedBy(queue, pool, nowSteadyMs);
  }

  workedUntil(nodeId: string): number | undefined {
    return this.#workedUntil.get(nodeId);
  }

  apply(plan: Plan): void {
    const { sequence, steadyMs, nodes, removedNodeIds, jobs, executions, followUps } = plan;
    if (plan.hasCaughtUp) this.deferred = new DeferredEvaluations();
    for (const postponement of plan.postponed) this.deferred.add(postponement);
    this.#steadyMs = steadyMs;
    this.sequence = sequence;
    this.endedCount += endedIn(jobs).length;
    for (const node of nodes) this.putNode(node);
    for (const nodeId of removedNodeIds) this.#removeNode(nodeId);
    for (const { after } of jobs) this.putJob(after);
    for (const execution of executions) this.putExecution(execution);
    for (const { jobId, waiting, unplaced, retired } of followUps) {
      for (const id of retired) this.#jobs.get(jobId)?.executions.delete(id);
      const job = this.job(jobId);
      if (job && waiting) this.waiting.add(job, waiting, unplaced);
      else this.waiting.delete(jobId);
    }
  }

  putNode(node: Node): void {
    const before = this.node(node.id);
    if (before && before.keyId !== node.keyId) this.#nodeIdsByKey.delete(before.keyId);
    this.#offer(before, -1);
    this.#offer(node, 1);
    if (!before) this.#nodeIds = undefined;
    this.#nodes.set(node.id, node);
    this.#nodeIdsByKey.set(node.keyId, node.id);
  }

  #removeNode(nodeId: string): void {
    this.#nodeIdsByKey.delete(this.node(nodeId)?.keyId ?? "");
    this.#offer(this.node(nodeId), -1);
    this.#workedUntil.delete(nodeId);
    this.#nodes.delete(nodeId);
    this.#nodeIds = undefined;
  }

  #offer(node: Node | undefined, sign: 1 | -1): void {
    if (node?.membership !== "APPROVED") return;
    const pool = poolOf(node.info);
    this.#capacities.set(pool, addResources(this.capacity(pool), node.info.capacity, sign));
  }

  #claim(job: Job | undefined, sign: 1 | -1): void {
    if (!job?.claim) return;
    for (const seat of allocationsOf(job)) {
      this.book.charge(queueOf(job.spec), seat, sign, this.#steadyMs);
      this.#claimed.add(queueOf(job.spec), seat, sign);
      const ids = this.#reservingJobIds.get(seat.nodeId) ?? new Set();
      if (sign > 0) this.#reservingJobIds.set(seat.nodeId, ids.add(job.id));
      else if (ids.delete(job.id) && ids.size === 0) this.#reservingJobIds.delete(seat.nodeId);
    }
  }

  putJob(job: Job): void {
    const known = this.#jobs.get(job.id);
    this.#claim(known?.job, -1);
    this.#claim(job, 1);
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
      const goingOn = [...(known?.executions ?? [])].filter(
        ([, each]) => isLive(each) && releaseOf(job, each.jobVersion),
      );
      this.#jobs.set(job.id, { job, executions: new Map(goingOn) });
    }
  }

  putExecution(execution: Execution): void {
    if (execution.firedBy) return;
    const { id, jobId, nodeId, resources } = execution;
    const owner = this.#jobs.get(jobId);
    if (owner && belongsTo(owner.job, execution)) owner.executions.set(id, execution);
    else owner?.executions.delete(id);

    const held = this.#held.get(nodeId) ?? { usage: NO_USAGE, executions: new Map() };
    this.#held.set(nodeId, held);
    const before = held.executions.get(id);
    if (isCharged(before) !== isCharged(execution) || before?.pool !== execution.pool) {
      if (before && isCharged(before)) this.book.charge(before.queue, before, -1, this.#steadyMs);
      if (isCharged(execution)) this.book.charge(execution.queue, execution, 1, this.#steadyMs);
    }
    if (isLeaving(before) !== isLeaving(execution))
      this.#leaving.add(execution.queue, execution, isLeaving(before) ? -1 : 1);
    if (before && !isLive(execution) && owner?.job.spec.Type !== "daemon")
      this.#workedUntil.set(nodeId, this.#steadyMs);
    if (isLive(execution)) {
      if (!held.executions.has(id)) held.usage = addUsage(held.usage, resources, 1);
      held.executions.set(id, execution);
    } else if (held.executions.delete(id)) held.usage = addUsage(held.usage, resources, -1);
  }
}
