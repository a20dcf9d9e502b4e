import type { FrameworkName } from "./gang/frameworks.ts";
import type { GangRules } from "./gang/rules.ts";
import { type JobType, traitsOf } from "./job-kinds.ts";
import { type Constraint, type Labels, matchesRequired } from "./selectors.ts";
import type { Toleration } from "./taints.ts";
import type { Spec, Task } from "./task/task.ts";
import { isStream, type TriggerSpec } from "./trigger.ts";

export const JOB_TYPES = [
  "batch",
  "ops",
  "service",
  "daemon",
  "workflow",
] as const satisfies JobType[];

/** What a user asks for, with every default filled in. Field names are Bacalhau's. */
export interface JobSpec {
  Name?: string;
  Namespace: string;
  Type: JobType;
  Count: number;
  Priority: number;
  Labels: Labels;
  Meta: Record<string, string>;
  Constraints: Constraint[];
  /** The names of the only nodes that an ops job or a daemon is for. */
  Nodes?: string[];
  Retry: { Attempts: number; Backoff: string };
  /** A duration, or `never`. */
  Disconnect: { ReplaceAfter: string };
  /** For a service or a daemon. */
  Update?: UpdatePolicy;
  Tolerations?: Toleration[];
  Trigger?: TriggerSpec;
  JobSet?: string;
  Queue?: string;
  Pool?: string;
  Placement?: (typeof PLACEMENTS)[number];
  Preemptible?: boolean;
  /** How long a task has to end, once it is told to stop. */
  GracePeriod?: string;
  Gang?: GangSpec;
  Notifications?: NotificationRule[];
  TTLAfterFinished?: string;
  /** The main task and then those with a `Lifecycle`, or the roles of a gang. */
  /** Empty for a workflow, which never has an execution. */
  Tasks: [Task, ...Task[]];
  Steps?: StepSpec[];
}

/** A step of a workflow is a batch or ops job. */
export interface StepSpec extends JobSpec {
  Name: string;
  /** The steps that must end first, with those that its sources name. */
  DependsOn?: string[];
  /** The values of variables. The step runs once for each combination. */
  Matrix?: Record<string, string[]>;
  /** The step runs even if one that it depends on has not completed. */
  AllowPartial?: true;
}

/** The job's tasks or, for a workflow, those of all its steps. */
export function allTasksOf({ Tasks, Steps }: Pick<JobSpec, "Tasks" | "Steps">): Task[] {
  return Steps?.flatMap((step) => step.Tasks) ?? Tasks;
}

/** A copy of the job with each task changed, including those of its steps. */
export function withTasks<Spec extends JobSpec>(spec: Spec, change: (task: Task) => Task): Spec {
  const Steps = spec.Steps?.map((step) => withTasks(step, change));
  return { ...spec, Tasks: spec.Tasks.map(change), ...(Steps && { Steps }) };
}

export const NOTIFICATION_TYPES = [
  "Succeeded",
  "Failed",
  "Stopped",
  "Done",
  "Reverted",
  "NodeOffline",
] as const;

export interface NotificationRule {
  On: (typeof NOTIFICATION_TYPES)[number];
  URL: string;
}

export const DEFAULT_NAMESPACE = "default";

export const PLACEMENTS = ["spread", "pack"] as const;

export interface UpdatePolicy {
  Canary: number;
  /** A number, or a percentage such as `10%`. */
  MaxParallel: string;
  HealthyAfter: string;
  AutoRevert: boolean;
  MonitorFor?: string;
  Window?: UpdateWindow;
}

/** The times at which a node may replace a running copy with a new version. */
export interface UpdateWindow {
  /** When each window opens. */
  Cron: string;
  Length: string;
  TimeZone: string;
}

export interface GangSpec extends GangRules {
  Framework?: FrameworkName;
}

/** Whether the job, or each run of a cron job, runs on every matching node and not `Count` times. */
export function isPerNode({ Type }: Pick<JobSpec, "Type">): boolean {
  return traitsOf({ Type }).isPerNode === true;
}

/** Whether the job's `Nodes` and `Constraints` both admit the node. */
export function selectsNode(
  { Nodes, Constraints }: Pick<JobSpec, "Nodes" | "Constraints">,
  nodeId: string,
  labels: Labels = {},
): boolean {
  return (Nodes?.includes(nodeId) ?? true) && matchesRequired(labels, Constraints);
}

/** The node of an ops job that names only one. Such a job's output and failure are that node's own. */
export function onlyNodeOf({ Type, Nodes }: Pick<JobSpec, "Type" | "Nodes">): string | undefined {
  return Nodes?.length === 1 && !isLongRunning({ Type }) ? Nodes[0] : undefined;
}

/** Whether the job's task is kept running until the job is stopped. */
export function isLongRunning({ Type }: Pick<JobSpec, "Type">): boolean {
  return traitsOf({ Type }).isLongRunning === true;
}

/** Whether the job never ends by itself. */
export function goesOnUntilStopped(spec: Pick<JobSpec, "Type" | "Trigger">): boolean {
  return isLongRunning(spec) || spec.Trigger !== undefined;
}

/** Whether a run that may have had side effects must never be followed by another. */
export function runsAtMostOnce(spec: JobSpec): boolean {
  const mayRunAgain = isLongRunning(spec) || spec.Preemptible || spec.Retry.Attempts > 0;
  return !mayRunAgain && spec.Disconnect.ReplaceAfter === "never";
}

/** Whether the job's replicas stay on their nodes, since no second copy may ever run. */
export function isPinned({ Type, Disconnect }: JobSpec): boolean {
  return traitsOf({ Type }).hasReplicas === true && Disconnect.ReplaceAfter === "never";
}

/** Whether the job's output goes through a queue on the node, from which its publisher sends it. */
export function forwardsMessages({
  Type,
  Trigger,
  Tasks: [{ Publisher }],
}: Pick<JobSpec, "Type" | "Trigger" | "Tasks">): boolean {
  if (Type !== "daemon" || !Trigger) return false;
  return sendsStdout(Publisher) || (Publisher.Type === "s3" && isStream(Trigger));
}

/** Whether a publisher sends only stdout, and stores no result. */
export function sendsStdout({ Type }: Pick<Spec, "Type">): boolean {
  return Type === "mqtt" || Type === "http";
}

/** Whether each run has a result to deliver, and so is an execution of its own. */
export function storesEachRun(spec: Pick<JobSpec, "Type" | "Trigger" | "Tasks">): boolean {
  const [{ ResultPaths, Publisher }] = spec.Tasks;
  const storesResult = !["local", "noop"].includes(Publisher.Type) && !forwardsMessages(spec);
  return ResultPaths.length > 0 || storesResult;
}

/** A job that runs on every node until it is stopped does not make a node count as working. */
export function isBackgroundJob(spec: JobSpec): boolean {
  const traits = traitsOf(spec);
  return traits.isPerNode === true && traits.isLongRunning === true;
}
