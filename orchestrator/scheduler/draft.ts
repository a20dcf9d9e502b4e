import type { FollowUp, Moment, Plan } from "../../core/model/evaluation.ts";
import { type Execution, isLive } from "../../core/model/execution.ts";
import type { HistoryEvent } from "../../core/model/history.ts";
import { hasEnded, type Job } from "../../core/model/job.ts";
import { addUsage, type Node, type Presence, type Usage } from "../../core/model/node.ts";
import type { Snapshot } from "./snapshot.ts";

export interface NodeView {
  node: Node;
  presence: Presence;
  usage: Usage;
}

type Stamps = "revision" | "changedSteadyMs" | "modifiedAtMs";
export type NewExecution = Omit<
  Execution,
  Stamps | "id" | "evaluationId" | "sequence" | "createdSteadyMs" | "createdAtMs"
>;
type JobChange = Pick<Job, "state" | "message" | "failure">;

/**
 * A plan in the making. Reads see the snapshot with the changes so far laid over it, so one rule
 * can use what another has freed. The snapshot itself is never changed.
 */
export class Draft {
  readonly snapshot: Snapshot;
  readonly now: Moment;
  readonly #evaluationId: string;
  readonly #jobs = new Map<string, Plan["jobs"][number]>();
  readonly #executions = new Map<string, Execution>();
  readonly #executionsByJob = new Map<string, Map<string, Execution>>();
  readonly #nodes = new Map<string, Node>();
  readonly #usage = new Map<string, Usage>();
  readonly #events: HistoryEvent[] = [];
  readonly #followUps = new Map<string, FollowUp>();
  readonly #openings = new Set<string>();
  #sequence: number;

  constructor(snapshot: Snapshot, evaluationId: string, now: Moment) {
    this.snapshot = snapshot;
    this.now = now;
    this.#evaluationId = evaluationId;
    this.#sequence = snapshot.sequence;
  }

  liveJob(jobId: string): Job | undefined {
    const job = this.#jobs.get(jobId)?.after ?? this.snapshot.job(jobId);
    return job && !hasEnded(job.state) ? job : undefined;
  }

  execution(jobId: string, executionId: string): Execution | undefined {
    return this.#executions.get(executionId) ?? this.#currentOf(jobId).get(executionId);
  }

  executionsOf(jobId: string): Execution[] {
    return [...this.#currentOf(jobId).values()];
  }

  node(nodeId: string): NodeView | undefined {
    const node = this.#nodes.get(nodeId) ?? this.snapshot.node(nodeId);
    return node && { node, presence: this.snapshot.presence(nodeId), usage: this.#usageOf(nodeId) };
  }

  nodes(): NodeView[] {
    return [...this.snapshot.nodeIds()].flatMap((nodeId) => this.node(nodeId) ?? []);
  }

  nextSequence(): number {
    return ++this.#sequence;
  }

  putNode(node: Node): void {
    this.#nodes.set(node.id, node);
  }

  /** Starts a job, or a new version of one, with no executions. */
  addVersion(job: Job, previous: Job | undefined): void {
    this.#jobs.set(job.id, { before: previous, after: job });
    this.#executionsByJob.set(job.id, new Map());
    this.#recordJobEvent(job, "Submission");
  }

  updateJob(job: Job, change: JobChange): void {
    if (job.state === change.state && job.message === change.message) return;
    const after = { ...job, ...change, revision: job.revision + 1, modifiedAtMs: this.now.wallMs };
    const before = this.#jobs.has(job.id) ? this.#jobs.get(job.id)?.before : job;
    this.#jobs.set(job.id, { before, after });
    this.#recordJobEvent(after, "Scheduling");
  }

  addExecution(fields: NewExecution): void {
    const sequence = this.nextSequence();
    const execution: Execution = {
      ...fields,
      id: deriveExecutionId(this.#evaluationId, sequence),
      evaluationId: this.#evaluationId,
      sequence,
      revision: 1,
      changedSteadyMs: this.now.steadyMs,
      createdSteadyMs: this.now.steadyMs,
      createdAtMs: this.now.wallMs,
      modifiedAtMs: this.now.wallMs,
    };
    this.#currentOf(execution.jobId).set(execution.id, execution);
    this.#executions.set(execution.id, execution);
    if (isLive(execution)) this.#hold(execution, 1);
    this.#recordExecutionEvent(execution);
  }

  updateExecution(before: Execution, change: Partial<Omit<Execution, Stamps>>): void {
    const after: Execution = {
      ...before,
      ...change,
      revision: before.revision + 1,
      changedSteadyMs: change.state ? this.now.steadyMs : before.changedSteadyMs,
      modifiedAtMs: this.now.wallMs,
    };
    const siblings = this.#currentOf(after.jobId);
    if (siblings.has(after.id)) siblings.set(after.id, after);
    this.#executions.set(after.id, after);
    if (isLive(before) && !isLive(after)) {
      this.#hold(after, -1);
      this.markOpening(after.nodeId);
    }
    if (change.state) this.#recordExecutionEvent(after);
  }

  followUp(followUp: FollowUp): void {
    this.#followUps.set(followUp.jobId, followUp);
  }

  /** Notes that waiting jobs may now fit on the node. */
  markOpening(nodeId: string): void {
    this.#openings.add(nodeId);
  }

  takeOpenings(): string[] {
    const nodeIds = [...this.#openings];
    this.#openings.clear();
    return nodeIds;
  }

  toPlan(): Plan {
    return {
      evaluationId: this.#evaluationId,
      jobs: [...this.#jobs.values()],
      executions: [...this.#executions.values()],
      nodes: [...this.#nodes.values()],
      events: this.#events,
      followUps: [...this.#followUps.values()],
      sequence: this.#sequence,
    };
  }

  #currentOf(jobId: string): Map<string, Execution> {
    let executions = this.#executionsByJob.get(jobId);
    if (!executions) {
      executions = new Map();
      for (const stored of this.snapshot.executionsOf(jobId)) executions.set(stored.id, stored);
      this.#executionsByJob.set(jobId, executions);
    }
    return executions;
  }

  #usageOf(nodeId: string): Usage {
    return this.#usage.get(nodeId) ?? this.snapshot.usage(nodeId);
  }

  #hold({ nodeId, resources }: Execution, sign: 1 | -1): void {
    this.#usage.set(nodeId, addUsage(this.#usageOf(nodeId), resources, sign));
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
function deriveExecutionId(evaluationId: string, sequence: number): string {
  const scatter = 0x9e3779b1;
  const group =
    (Number.parseInt(evaluationId.slice(0, 8), 16) + Math.imul(sequence, scatter)) >>> 0;
  return `e-${group.toString(16).padStart(8, "0")}${evaluationId.slice(8)}`;
}
