import type { Plan } from "../../core/model/evaluation.ts";
import { type Execution, isLive } from "../../core/model/execution.ts";
import { hasEnded, isPerNode, type Job } from "../../core/model/job.ts";
import { addUsage, NO_USAGE, type Node, type Presence, type Usage } from "../../core/model/node.ts";
import type { Snapshot } from "../scheduler/snapshot.ts";
import { type QueueOrder, WaitingQueue } from "../scheduler/waiting-queue.ts";

export type PresenceOf = (nodeId: string) => Presence;

/** The fleet and the jobs that have not ended, in memory. History lives only in the store. */
export class LiveState implements Snapshot {
  sequence = 0;
  readonly waiting: WaitingQueue;
  readonly presence: PresenceOf;
  readonly #jobs = new Map<string, { job: Job; executions: Map<string, Execution> }>();
  readonly #perNodeJobIds = new Set<string>();
  readonly #nodes = new Map<string, Node>();
  readonly #nodeIdsByKey = new Map<string, string>();
  readonly #held = new Map<string, { usage: Usage; executions: Map<string, Execution> }>();

  constructor(order: QueueOrder, presence: PresenceOf) {
    this.waiting = new WaitingQueue(order);
    this.presence = presence;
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

  nodeIds(): Iterable<string> {
    return this.#nodes.keys();
  }

  usage(nodeId: string): Usage {
    return this.#held.get(nodeId)?.usage ?? NO_USAGE;
  }

  apply({ sequence, nodes, jobs, executions, followUps }: Plan): void {
    this.sequence = sequence;
    for (const node of nodes) this.putNode(node);
    for (const { after } of jobs) this.putJob(after);
    for (const execution of executions) this.putExecution(execution);
    for (const { jobId, waiting, retired } of followUps) {
      for (const id of retired) this.#jobs.get(jobId)?.executions.delete(id);
      const job = this.job(jobId);
      if (job && waiting) this.waiting.add(job, waiting);
      else this.waiting.delete(jobId);
    }
  }

  putNode(node: Node): void {
    this.#nodes.set(node.id, node);
    this.#nodeIdsByKey.set(node.keyId, node.id);
  }

  putJob(job: Job): void {
    const known = this.#jobs.get(job.id);
    if (isPerNode(job.spec) && !hasEnded(job.state)) this.#perNodeJobIds.add(job.id);
    else this.#perNodeJobIds.delete(job.id);
    if (hasEnded(job.state)) {
      this.#jobs.delete(job.id);
      this.waiting.delete(job.id);
    } else if (known?.job.version === job.version) known.job = job;
    else this.#jobs.set(job.id, { job, executions: new Map() });
  }

  putExecution(execution: Execution): void {
    const { id, jobId, jobVersion, nodeId, resources } = execution;
    const owner = this.#jobs.get(jobId);
    if (owner?.job.version === jobVersion) owner.executions.set(id, execution);

    const held = this.#held.get(nodeId) ?? { usage: NO_USAGE, executions: new Map() };
    this.#held.set(nodeId, held);
    if (isLive(execution)) {
      if (!held.executions.has(id)) held.usage = addUsage(held.usage, resources, 1);
      held.executions.set(id, execution);
    } else if (held.executions.delete(id)) held.usage = addUsage(held.usage, resources, -1);
  }
}
