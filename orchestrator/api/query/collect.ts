import { setImmediate } from "node:timers/promises";
import type { NodeOutcome, QueryReply } from "../../../core/api/replies/index.ts";
import { codeOf } from "../../../core/base/errors.ts";
import type { Failure } from "../../../core/base/failure.ts";
import { bytesOf, type Chunks, STDOUT } from "../../../core/base/frames.ts";
import { groupBy } from "../../../core/base/group-by.ts";
import { listSome, quote } from "../../../core/base/messages.ts";
import type { Execution } from "../../../core/model/execution.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import { nameKey, type SqlEnd } from "../../../core/model/task/engines/sql.ts";
import type { NodeRows } from "../../query/merger.ts";
import { OutputOutline } from "../../query/output-outline.ts";
import { explainWaiting } from "../../scheduler/queries/explain.ts";
import type { Services } from "../framework/context.ts";
import { readLog } from "../logs/log-reader.ts";
import { nodeOutcomes } from "../views/node-outcomes.ts";

/** A short output is in memory, so reading many would otherwise hold up every other request. */
const NODES_PER_TURN = 200;
const EXAMPLES_MAX = 10;
const COLUMNS_NAMED_MAX = 12;

export interface Answered extends NodeRows, Pick<SqlEnd, "Unreadable" | "Types"> {
  columns: string[];
}

export interface Missing {
  Node: string;
  Reason: string;
  failure?: Failure;
}

export interface Outcomes {
  answered: Answered[];
  missing: Missing[];
}

/** Sorts every node that the job was for into those with whole rows, and the others. */
export async function collect(
  services: Services,
  job: Job,
  signal: AbortSignal,
): Promise<Outcomes> {
  const { records, writer, now } = services;
  const executions = await records.executionsOf(job);
  const byId = new Map(executions.map((each) => [each.id, each]));
  const outcomes = nodeOutcomes(
    job,
    executions,
    (nodeId) => writer.state.presence(nodeId).connected,
    explainWaiting(writer.state, job.id, now()),
  );
  const all: Answered[] = [];
  const missing: Missing[] = [];
  for (const [index, outcome] of outcomes.entries()) {
    if (index % NODES_PER_TURN === 0) await setImmediate(undefined, { signal });
    const execution = byId.get(outcome.ExecutionID ?? "");
    const rows = execution?.state === "Completed" && (await rowsOf(services, execution));
    if (rows) all.push(rows);
    else
      missing.push({
        Node: outcome.NodeID,
        Reason: reasonOf(job, outcome, execution),
        failure: execution?.failure,
      });
  }
  return { answered: all, missing };
}

/** The nodes' files may differ, and `SELECT *` then gives different columns. The commonest are used. */
export function withSameColumns({ answered: all, missing: before }: Outcomes): Outcomes {
  const missing = [...before];
  const groups = groupBy(all, ({ columns }) => JSON.stringify(columns.map(nameKey).sort()));
  const [answered = [], ...others] = [...groups.values()].sort((a, b) => b.length - a.length);
  const named = (columns: string[] = []): string => listSome(columns.map(quote), COLUMNS_NAMED_MAX);
  for (const { Node, columns } of others.flat()) {
    const Reason = `has the columns ${named(columns)}, and the answer has ${named(answered[0]?.columns)}. Name the columns in place of *.`;
    missing.push({ Node, Reason });
  }
  return { answered, missing };
}

export function unreadableIn(answered: Answered[]): QueryReply["Unreadable"] {
  const affected = answered.filter(({ Unreadable }) => Unreadable.Count > 0);
  const examplesPerNode = Math.ceil(EXAMPLES_MAX / affected.length);
  return {
    Count: affected.reduce((sum, { Unreadable }) => sum + Unreadable.Count, 0),
    Examples: affected
      .flatMap(({ Node, Unreadable }) =>
        Unreadable.Examples.slice(0, examplesPerNode).map((example) => ({ Node, ...example })),
      )
      .slice(0, EXAMPLES_MAX),
  };
}

/** Returns nothing unless the output is whole, so that one node can neither spoil a merge nor speak for another. */
async function rowsOf(services: Services, execution: Execution): Promise<Answered | undefined> {
  const read = (): Chunks => bytesOf(readLog(services, execution), STDOUT);
  const outline = new OutputOutline();
  try {
    for await (const chunk of read()) outline.push(chunk);
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
  const { columns, end, size } = outline;
  if (!columns || !end) return undefined;
  const Labels = services.writer.state.node(execution.nodeId)?.info.labels ?? {};
  const { Unreadable, Types } = end;
  return { Node: execution.nodeId, Labels, size, read, columns, Unreadable, Types };
}

function reasonOf(job: Job, { State, Reason }: NodeOutcome, execution?: Execution): string {
  const { failure } = execution ?? {};
  if (failure?.code === "ExecutionTimeout")
    return `timed out after ${job.spec.Tasks[0].Timeouts.ExecutionTimeout}s`;
  if (failure) return `failed: ${failure.message.replace(/[^.?]$/, "$&.")} ${failure.hint}`;
  if (State === "Completed") return "sent rows that are incomplete or damaged";
  if (State === "Offline") return "was disconnected while it ran the query";
  if (Reason) return Reason;
  if (job.state === "Stopped") return "had not answered when the query's job was stopped";
  const isLate = !hasEnded(job.state) || job.failure?.code === "TotalTimeout";
  return isLate ? "did not answer in time" : "has left the fleet";
}
