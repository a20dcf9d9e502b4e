import { executionMessage } from "../../core/api/execution-message.ts";
import { describeGang, membersOf } from "../../core/api/gang-members.ts";
import type {
  EventView,
  ExecutionView,
  JobView,
  StepRunView,
} from "../../core/api/replies/index.ts";
import { describeTaskEnds } from "../../core/api/task-ends.ts";
import { groupBy } from "../../core/base/group-by.ts";
import { plural } from "../../core/base/messages.ts";
import { formatBytes } from "../../core/base/units.ts";
import { memberNameAt } from "../../core/model/gang.ts";
import { shortId, statusLine } from "../../core/model/job.ts";
import { runKindOf } from "../../core/model/job-kinds.ts";
import { isPerNode } from "../../core/model/job-spec.ts";
import { DEFAULT_QUEUE } from "../../core/model/queue.ts";
import { formatConstraint } from "../../core/model/selectors.ts";
import { hasLifecycleTasks, stagesOf } from "../../core/model/task/lifecycle.ts";
import { requestedBy } from "../../core/model/task/task.ts";
import { causesOf } from "../../core/model/trigger.ts";
import { nameOfRun } from "../../core/model/workflow.ts";
import type { JobsQuery } from "../client/inputs.ts";
import { type ResultFlags, resultsQueryOf } from "../results/selection.ts";
import type { ClientFlags, ListFlags } from "../settings/options.ts";
import { summaryLines } from "../terminal/outcomes.ts";
import { printData, printList, printOutput } from "../terminal/output.ts";
import {
  formatLabels,
  formatTime,
  type Line,
  print,
  printStderr,
  sentence,
} from "../terminal/print.ts";
import { fieldTable, type Row, section, table } from "../terminal/table.ts";
import { clientFor } from "./connect.ts";
import { explainDelays, followSubmission, printLog, type SubmitFlags } from "./follow-job.ts";

const EXECUTIONS_SHOWN_MAX = 20;
const SEE_STEPS =
  "Each step of a workflow runs as a job of its own, which `dunlin job describe` names.";

export async function listJobs(
  flags: ListFlags & Pick<JobsQuery, "queue" | "search" | "state" | "type"> & { jobSet?: string },
): Promise<void> {
  const { labels, jobSet, queue, search, state, type } = flags;
  const query = { labels, job_set: jobSet, queue, search, state, type, reverse: true };
  const jobs = await clientFor(flags).jobs(query, flags.limit);
  const hasQueues = jobs.some(({ Queue }) => Queue);
  printList(flags, jobs, "No jobs.", (job) => ({
    ID: shortId(job.ID),
    NAME: ownName(job) ?? "-",
    NAMESPACE: job.Namespace,
    QUEUE: hasQueues ? (job.Queue ?? DEFAULT_QUEUE) : undefined,
    TYPE: job.Type,
    STATE: job.State.StateType + (job.Warnings ? ", with warnings" : ""),
    CREATED: formatTime(job.CreateTime / 1e6),
  }));
}

export async function describeJob(id: string, flags: ClientFlags): Promise<void> {
  const client = clientFor(flags);
  const reply = await client.job(id, { include: ["executions", "history"] });
  if (flags.output !== "table") return printData(flags, reply);
  print(...summaryOf(reply.Job));
  if (isPerNode(reply.Job))
    print("", "Nodes", ...summaryLines(await client.outcomeSummary(reply.Job.ID)));

  const executions = reply.Executions?.Items ?? [];
  const isLarge = executions.length > EXECUTIONS_SHOWN_MAX;
  const shown = executions.slice(-EXECUTIONS_SHOWN_MAX);
  const title = isLarge
    ? `The last ${EXECUTIONS_SHOWN_MAX} of ${executions.length} executions`
    : "Executions";
  const rows = shown.map((each) => executionRow(reply.Job, each));
  print(
    ...(runKindOf(reply.Job) === "gang"
      ? gangSections(reply.Job, executions)
      : section(title, rows)),
    ...section("Tasks", taskRows(reply.Job, shown)),
    ...section("Steps", stepRows(reply.Job)),
    ...section("Images", imageRows(shown)),
    ...section("Ports", shown.flatMap(endpointRows)),
    ...section("Egress", shown.flatMap(egressRows)),
  );
  const events = (reply.History?.Items ?? []).filter(({ ExecutionID }) => !isLarge || !ExecutionID);
  const history = (isLarge ? events.slice(-EXECUTIONS_SHOWN_MAX) : events).map(eventRow);
  print("", "History", ...table(history.map(Object.values), "  "));
}

type VersionsFlags = ClientFlags & { allVersions?: boolean };

export async function listExecutions(id: string, flags: VersionsFlags): Promise<void> {
  const client = clientFor(flags);
  const { Job } = await client.job(id);
  const executions = await client.executions(Job.ID, { all_job_versions: flags.allVersions });
  const jobs = flags.allVersions ? await client.versions(Job.ID) : [];
  const jobOf = ({ JobVersion }: ExecutionView): JobView =>
    jobs.find(({ Version }) => Version === JobVersion) ?? Job;
  printList(flags, executions, Job.Steps ? SEE_STEPS : "No executions.", (each) => ({
    VERSION: flags.allVersions ? each.JobVersion : undefined,
    ...executionRow(jobOf(each), each),
  }));
}

export async function listHistory(id: string, flags: VersionsFlags): Promise<void> {
  const events = await clientFor(flags).history(id, { all_job_versions: flags.allVersions });
  printList(flags, events, "No events.", eventRow);
}

export async function listResults(id: string, flags: ClientFlags & ResultFlags): Promise<void> {
  const client = clientFor(flags);
  const { Job } = await client.job(id);
  const results = await client.results(Job, resultsQueryOf(flags));
  printList(flags, results, "No results.", (result) => {
    const { URL, PreSignedURL, CID, Bucket, Key } = result.Params as Partial<
      Record<string, string>
    >;
    return {
      EXECUTION: shortId(result.ExecutionID),
      DIRECTORY: result.Directory,
      ...slotCells(Job, result.PartitionIndex),
      NODE: result.NodeID,
      TIME: Job.Trigger && result.Time,
      TYPE: result.Type,
      WHERE: URL ?? PreSignedURL ?? CID ?? (Bucket ? `s3://${Bucket}/${Key}` : "-"),
    };
  });
}

export async function showNodes(id: string, flags: ClientFlags): Promise<void> {
  const client = clientFor(flags);
  const outcomes = await client.outcomes(id);
  const isWorkflow = outcomes.length === 0 && (await client.job(id)).Job.Steps;
  printList(flags, outcomes, isWorkflow ? SEE_STEPS : "No nodes.", (node) => ({
    NODE: node.NodeID,
    STATE: node.State,
    EXIT: node.ExitCode ?? "-",
    EXECUTION: shortId(node.ExecutionID ?? "-"),
    REASON: node.Reason,
  }));
}

export async function showLogs(
  id: string,
  flags: ClientFlags & {
    follow?: boolean;
    execution?: string;
    step?: string;
    task?: string;
    tail?: boolean;
  },
): Promise<void> {
  const client = clientFor(flags);
  const printing = new AbortController();
  if (flags.follow) void explainDelays(client, id, {}, printing.signal).catch(() => {});
  await printLog(
    client.logs(id, {
      follow: flags.follow,
      tail: flags.tail,
      execution_id: flags.execution,
      task: flags.task,
      step: flags.step,
    }),
  ).finally(() => printing.abort());
  const { ID, State } = (await client.job(id)).Job;
  if (State.StateType === "Completed" || State.StateType === "Running") return;
  printStderr(`${shortId(ID)} ${sentence(statusLine(State.StateType, State.Message))}`);
}

export async function stopJob(id: string, flags: ClientFlags & { reason?: string }): Promise<void> {
  const { EvaluationID } = await clientFor(flags).stop(id, flags.reason);
  printOutput(
    flags,
    { EvaluationID },
    EvaluationID ? `Stopped ${id}.` : `${id} was already stopped.`,
  );
}

function ownName({ ID, Name }: JobView): string | undefined {
  return Name === ID ? undefined : Name;
}

function summaryOf(job: JobView): Line[] {
  const { StateType, Message, Details } = job.State;
  const [task] = job.Steps ? [] : job.Tasks;
  return fieldTable([
    ["ID", job.ID],
    ["Name", ownName(job)],
    ["Namespace", job.Namespace],
    ["Version", String(job.Version)],
    ["State", statusLine(StateType, Message)],
    ["Cause", Details && `${Details.ErrorCode} (${Details.FailureType})`],
    ["Hint", Details?.Hint],
    ...(job.Warnings ?? []).map((warning): [string, string] => ["Warning", warning]),
    [
      "Type",
      `${job.Type}${isPerNode(job) || job.Gang || job.Steps ? "" : `, count ${job.Count}`}, priority ${job.Priority}`,
    ],
    ["Queue", job.Queue],
    ["Pool", job.Pool],
    ["Position", job.Position === undefined ? undefined : `${job.Position} among those that wait`],
    ["Preemptible", job.Preemptible ? `with ${job.GracePeriod} to end` : undefined],
    ["Grace period", job.Preemptible ? undefined : job.GracePeriod],
    job.Gang
      ? ["Gang", describeGang(job.Gang, job.Count)]
      : [
          hasLifecycleTasks(job) ? "Main task" : "Task",
          task && `${task.Engine.Type}, ${formatLabels(requestedBy(task))}`,
        ],
    [
      "Trigger",
      job.Trigger &&
        ("Cron" in job.Trigger
          ? `${job.Trigger.Cron}, ${job.Trigger.TimeZone}`
          : causesOf(job.Trigger)
              .map((cause) => cause.join(" "))
              .join(", and ")),
    ],
    ["Job set", job.JobSet],
    ["Named nodes", job.Nodes?.join(", ")],
    ["Constraints", job.Constraints.map(formatConstraint).join(", ")],
    ["Labels", formatLabels(job.Labels)],
    ["Created", formatTime(job.CreateTime / 1e6)],
  ]);
}

/** A job uses only one of these two columns. */
function slotCells(job: JobView, partition: number): Row {
  const member = memberNameAt(job, partition);
  return { PARTITION: member ? undefined : partition, MEMBER: member };
}

function executionRow(job: JobView, execution: ExecutionView): Row {
  const { ID, PartitionIndex, NodeID, ComputeState, RunOutput, Inputs } = execution;
  return {
    ID: shortId(ID),
    ...slotCells(job, PartitionIndex),
    NODE: NodeID,
    STATE: ComputeState.Name,
    EXIT: RunOutput && RunOutput.ExitCode >= 0 ? RunOutput.ExitCode : "-",
    FETCHED: Inputs ? formatBytes(Inputs.FetchedBytes) : "-",
    "ON NODE": Inputs ? formatBytes(Inputs.LocalBytes) : "-",
    MESSAGE: executionMessage(execution),
  };
}

/** The tables of a gang's roles and of each member's latest state. */
function gangSections(job: JobView, executions: ExecutionView[]): Line[] {
  const roles = job.Tasks.map(
    ({ Name, Count = 1, Engine, RestartPolicy = "Never", Resources }) => ({
      ROLE: Name,
      COUNT: Count,
      ENGINE: Engine.Type,
      "RESTART POLICY": RestartPolicy,
      "EACH RESERVES": formatLabels(requestedBy({ Resources })),
    }),
  );
  const members = membersOf(job, executions).map(({ name, latest, runs }) => {
    const exitCode = latest?.RunOutput?.ExitCode ?? -1;
    return {
      MEMBER: name,
      NODE: latest?.NodeID,
      STATE: latest?.ComputeState.Name ?? "Unplaced",
      EXIT: exitCode >= 0 ? exitCode : undefined,
      RUNS: runs,
      EXECUTION: latest && shortId(latest.ID),
      MESSAGE: latest && executionMessage(latest),
    };
  });
  return [...section("Roles", roles), ...section("Members", members)];
}

/** A job's several tasks in the order in which they start, and how each ended in the executions. */
function taskRows(job: JobView, executions: ExecutionView[]): Row[] {
  if (!hasLifecycleTasks(job)) return [];
  return stagesOf(job.Tasks)
    .flat()
    .map(({ Name, Lifecycle = "main", Engine, Resources }) => ({
      NAME: Name,
      LIFECYCLE: Lifecycle,
      ENGINE: Engine.Type,
      RESOURCES: formatLabels(requestedBy({ Resources })),
      ENDED: describeTaskEnds(Name, executions),
    }));
}

/** A workflow with a trigger has no runs of its own, so it shows only its steps. */
function stepRows({ Steps = [], StepRuns }: JobView): Row[] {
  const runs: Partial<StepRunView>[] = StepRuns ?? Steps.map(({ Name }) => ({ Step: Name }));
  return runs.map(({ Step: step = "", Values: values, State, JobID, Message }) => ({
    STEP: nameOfRun({ step, values }),
    "DEPENDS ON": Steps.find(({ Name }) => Name === step)?.DependsOn?.join(", ") ?? "-",
    STATE: State,
    JOB: State && shortId(JobID ?? "-"),
    MESSAGE: Message === State ? "" : Message,
  }));
}

function endpointRows({ NodeID, Endpoints = [] }: ExecutionView): Row[] {
  return Endpoints.map(({ Name, Addresses }) => ({
    NODE: NodeID,
    NAME: Name,
    ADDRESSES: Addresses.join(", "),
  }));
}

/** One row for each image that ran. Several rows with one name mean that nodes ran different images. */
function imageRows(executions: ExecutionView[]): Row[] {
  const images = executions.flatMap(({ Image }) =>
    Image ? { IMAGE: Image.Name, DIGEST: Image.Digest ?? `none (local, ID ${Image.ID})` } : [],
  );
  const groups = groupBy(images, ({ IMAGE, DIGEST }) => `${IMAGE} ${DIGEST}`);
  return [...groups.values()].map((same) => ({ ...same[0], EXECUTIONS: same.length }));
}

function egressRows({ ID, Egress }: ExecutionView): Row[] {
  if (!Egress) return [];
  const rows = Egress.Hosts.map((host) => ({
    HOST: host.Host,
    CONNECTIONS: host.Connections,
    DENIED: host.Denials,
    SENT: formatBytes(host.SentBytes),
    RECEIVED: formatBytes(host.ReceivedBytes),
    "TO ALLOW IT": host.Remedy ?? "",
  }));
  const { Connections: CONNECTIONS, Denials: DENIED } = Egress.Unlisted;
  if (CONNECTIONS + DENIED > 0)
    rows.push({ HOST: "others", CONNECTIONS, DENIED, SENT: "", RECEIVED: "", "TO ALLOW IT": "" });
  return rows.map((row) => ({ EXECUTION: shortId(ID), ...row }));
}

function eventRow({ Time, ExecutionID, By, Event }: EventView): Record<string, string> {
  const message = By === undefined ? Event.Message : `${Event.Message}, by ${By}`;
  const hint = ExecutionID && Event.Details.Hint;
  return {
    TIME: formatTime(Time),
    OF: ExecutionID ? shortId(ExecutionID) : "job",
    STATE: Event.Details.NewState ?? "",
    MESSAGE: hint ? `${sentence(message)} Hint: ${hint}` : message,
  };
}

export async function listUndownloaded(flags: ClientFlags): Promise<void> {
  const jobs = await clientFor(flags).undownloaded();
  printList(flags, jobs, "No result waits to be downloaded.", (job) => ({
    ID: shortId(job.JobID),
    NAME: job.Name,
    NAMESPACE: job.Namespace,
    RESULTS: job.Count,
    SIZE: formatBytes(job.Size),
  }));
}

export async function discardUndownloaded(id: string, flags: ClientFlags): Promise<void> {
  const discarded = await clientFor(flags).discardUndownloaded(id);
  const { Count, Name, Size } = discarded;
  const what = `${plural(Count, "undownloaded result")} of ${Name}`;
  printOutput(flags, discarded, `Discarded ${what} (${formatBytes(Size)}).`);
}

export async function rerunJob(
  id: string,
  flags: SubmitFlags & { failed?: boolean },
): Promise<void> {
  const client = clientFor(flags);
  await followSubmission(client, await client.rerun(id, flags.failed ?? false), flags);
}
