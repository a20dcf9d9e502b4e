import { posix } from "node:path";
import type * as z from "zod";
import { parseDuration } from "../base/duration.ts";
import { quote } from "../base/messages.ts";
import { wrongField } from "../base/problems.ts";
import { parseSelector } from "../model/selectors.ts";
import { DEFAULT_MAX_ROWS, globBaseOf } from "../model/task/engines/sql.ts";
import { boundedList, duration, either, fields, integer, list, text } from "./schema/fields.ts";
import { NAMED_NODES_MAX, queueNameSchema } from "./schema/job-schema.ts";
import { sqlStatement, sqlTables } from "./schema/sql-schema.ts";

/** A query's job is kept for long enough to look at a node's failure. */
const JOB_TTL = "15m";
/** The time that nodes have beyond `Timeout`, to start the query and to send its rows. */
const TRANSFER_SECONDS = 60;

export const queryFields = fields({
  Query: sqlStatement.describe("The SELECT statement that each node runs"),
  Tables: sqlTables.describe("Each table's path on the nodes, or its options, by its name"),
  Merge: sqlStatement.optional().describe("A statement over `results`, which has all nodes' rows"),
  Selector: either(Array.isArray, list(text()), text())
    .optional()
    .describe("Label selectors, such as site=oslo"),
  Nodes: boundedList(text(256), 1, NAMED_NODES_MAX)
    .optional()
    .describe("The names of the only nodes to ask"),
  MaxRows: integer(1, 10_000_000)
    .default(DEFAULT_MAX_ROWS)
    .describe("The limit on the rows of each node, and of the answer"),
  Timeout: duration.default("5m").describe("How long the statement may run on a node"),
  QueueTimeout: duration.optional().describe("How long to wait for a node that is offline or busy"),
  Memory: text(64).optional().describe("The memory limit on each node; 128MiB by default"),
  Disk: text(64).optional().describe("The limit on each node's temporary files; 1GiB by default"),
  Queue: queueNameSchema.optional().describe("The queue that the query's job belongs to"),
});

export type QueryRequest = z.infer<typeof queryFields>;

/** The document of the ops job that runs a query on the nodes. It is validated like any other. */
export function queryJob(request: QueryRequest, Namespace: string): unknown {
  const { Query, Tables, MaxRows, Selector = [], Nodes, Queue, Memory, Disk } = request;
  const [ExecutionTimeout, QueueTimeout] = [
    secondsOf(request.Timeout),
    secondsOf(request.QueueTimeout),
  ];
  if (ExecutionTimeout === 0) throw wrongField(["Timeout"], "is zero", "Write it like 30s.");
  return {
    Namespace,
    Type: "ops",
    Labels: { query: "true" },
    Queue,
    Constraints: [Selector].flat().flatMap(parseSelector),
    Nodes,
    TTLAfterFinished: JOB_TTL,
    Tasks: [
      {
        Name: "query",
        Engine: { Type: "sql", Params: { Query, Tables, MaxRows } },
        InputSources: inputPathsOf(Tables).map((path) => ({
          Source: { Type: "localDirectory", Params: { SourcePath: path } },
          Target: path,
        })),
        Resources: { Memory, Disk },
        // The total limit also ends a job whose orchestrator was restarted, and so has no caller.
        Timeouts: {
          ExecutionTimeout,
          QueueTimeout,
          TotalTimeout: ExecutionTimeout + QueueTimeout + TRANSFER_SECONDS,
        },
      },
    ],
  };
}

function secondsOf(typed = "0"): number {
  return Math.ceil(parseDuration(typed) / 1000);
}

function inputPathsOf(tables: QueryRequest["Tables"]): string[] {
  const paths = Object.entries(tables).map(([name, { Path }]) => {
    if (Path.split("/").includes(".."))
      throw wrongField(["Tables", name], `${quote(Path)} contains ".."`, "Write the full path.");
    return posix.resolve(globBaseOf(Path));
  });
  return [...new Set(paths)];
}
