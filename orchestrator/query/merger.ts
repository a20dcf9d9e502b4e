import { appendFileSync, createWriteStream } from "node:fs";
import { mkdir, open, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { DunlinError } from "../../core/base/errors.ts";
import { type Failure, RunError } from "../../core/base/failure.ts";
import type { Chunks } from "../../core/base/frames.ts";
import { formatBytes, GiB, MiB } from "../../core/base/units.ts";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import type { ResultsOfNode, SqlParams } from "../../core/model/task/engines/sql.ts";
import { readRange } from "../../core/platform/files.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { whenAborted } from "../../core/platform/promises.ts";
import { Semaphore } from "../../core/platform/turns.ts";
import type { DiskBudget } from "../blobs/disk-budget.ts";
import { NEWLINE, OutputOutline } from "./output-outline.ts";
import type { OpenSqlSandbox, SqlRun, SqlSandbox } from "./sql-sandbox.ts";

const QUERIES_DIRECTORY = "queries";
const QUERIES_MAX = 64;
const MERGES_AT_ONCE_MAX = 2;
const MERGE_MEMORY = "256MiB";
const MERGE_TIMEOUT = "2m";
const INPUT_BYTES_MAX = GiB;
const ANSWER_BYTES_MAX = 64 * MiB;
const RESULTS_PATH = "/results";
const COMMA = 0x2c;

export const FEWER_ROWS_HINT = "Filter or aggregate the rows, or add a LIMIT";

/** A node's whole output. */
export interface NodeRows extends ResultsOfNode {
  size: number;
  read(): Chunks;
}

export interface Merged {
  columns: string[];
  /** The rows in JSON, with commas between them. They can be read until the query's signal aborts. */
  rows: Chunks;
}

interface MergerOptions extends Platform {
  directory: string;
  budget: Pick<DiskBudget, "require">;
  openSqlSandbox: OpenSqlSandbox;
}

/**
 * Runs statements over the nodes' rows in a sandbox, which starts with the first query. The rows go
 * in and out through files, so this process neither parses them nor holds them in memory.
 */
export class Merger {
  readonly #options: MergerOptions;
  readonly #directory: string;
  readonly #turns = new Semaphore(MERGES_AT_ONCE_MAX);
  #sandbox: Promise<SqlSandbox> | undefined;
  #queries = 0;
  #isClosed = false;

  private constructor(options: MergerOptions) {
    this.#options = options;
    // The sandbox has another working directory.
    this.#directory = resolve(options.directory, QUERIES_DIRECTORY);
  }

  /** Removes the files that a crash has left. */
  static async open(options: MergerOptions): Promise<Merger> {
    const merger = new Merger(options);
    await rm(merger.#directory, { recursive: true, force: true });
    return merger;
  }

  /** Counts a query as under way until its signal aborts. @throws if there are too many. */
  admit(signal: AbortSignal): void {
    if (this.#queries >= QUERIES_MAX)
      throw new DunlinError(
        "ResourceExhausted",
        `${QUERIES_MAX} queries are already under way`,
        "Try again once some have ended.",
      );
    this.#queries++;
    whenAborted(signal, () => this.#queries--);
  }

  /**
   * Compiles a statement without running it, and returns its mistake. Without the columns of
   * `results`, a table that is not found is no mistake.
   */
  async findMistake(
    statement: string,
    columns: string[] | undefined,
    signal: AbortSignal,
  ): Promise<Failure | undefined> {
    const end = { Rows: 0, Unreadable: { Count: 0, Examples: [] } };
    const output = Buffer.from(`${JSON.stringify({ Columns: columns })}\n${JSON.stringify(end)}\n`);
    const nodes = columns && [{ Node: "", Labels: {}, size: output.length, read: () => [output] }];
    try {
      await this.#run({ Query: statement, CompileOnly: true }, nodes, { write() {}, signal });
    } catch (error) {
      if (!(error instanceof RunError)) throw error;
      const isUnknown = !columns && /no such table/i.test(error.message);
      if (error.failure.code === "InvalidQuery" && !isUnknown) return error.failure;
    }
    return undefined;
  }

  /** @throws a `RunError` if the statement fails. */
  async merge(
    params: Omit<SqlParams, "Tables">,
    nodes: NodeRows[],
    signal: AbortSignal,
  ): Promise<Merged> {
    const path = await this.#newPath();
    const file = await open(path, "w");
    const outline = new OutputOutline();
    const write = (bytes: Uint8Array): void => {
      outline.push(bytes);
      if (outline.size > ANSWER_BYTES_MAX) throw tooLarge("The answer's rows", ANSWER_BYTES_MAX);
      // The write is synchronous, so that the runner can't get ahead of the disk.
      appendFileSync(file.fd, bytes);
    };
    try {
      await this.#run(params, nodes, { write, signal });
    } finally {
      await file.close();
      // A file that can't be removed now is removed at the next start.
      whenAborted(signal, () => void rm(path).catch(() => {}));
    }
    if (!outline.columns || !outline.end) throw new Error("the merge's output is incomplete");
    return { columns: outline.columns, rows: rowsIn(path, outline) };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await (await this.#sandbox?.catch(() => undefined))?.close();
  }

  async #run(
    params: Omit<SqlParams, "Tables">,
    nodes: NodeRows[] | undefined,
    options: Omit<SqlRun, "task" | "inputs">,
  ): Promise<void> {
    const { signal } = options;
    const inputBytes = nodes?.reduce((sum, { size }) => sum + size, 0) ?? 0;
    if (inputBytes > INPUT_BYTES_MAX) throw tooLarge("The nodes' rows", INPUT_BYTES_MAX);
    const task = taskFor(params, nodes !== undefined);
    await this.#turns.take(signal, async () => {
      const sandbox = await this.#openSandbox();
      if (!nodes) return sandbox.run({ ...options, task, inputs: [] });
      await this.#options.budget.require(inputBytes);
      const hostPath = await this.#newPath();
      try {
        await pipeline(resultsFile(nodes), createWriteStream(hostPath), { signal });
        await sandbox.run({ ...options, task, inputs: [{ hostPath, guestPath: RESULTS_PATH }] });
      } finally {
        await rm(hostPath, { force: true });
      }
    });
  }

  #openSandbox(): Promise<SqlSandbox> {
    if (this.#isClosed)
      throw new DunlinError("ServiceUnavailable", "The orchestrator is stopping", "Try again.");
    this.#sandbox ??= this.#options
      .openSqlSandbox(this.#options, this.#directory)
      .catch((error: unknown) => {
        this.#sandbox = undefined;
        throw error;
      });
    return this.#sandbox;
  }

  async #newPath(): Promise<string> {
    await mkdir(this.#directory, { recursive: true });
    return join(this.#directory, this.#options.random.uuid());
  }
}

function taskFor(
  { CompileOnly, ...params }: Omit<SqlParams, "Tables">,
  hasResults: boolean,
): SqlRun["task"] {
  const Tables = hasResults ? { results: { Path: RESULTS_PATH, Format: "results" } } : {};
  const task = {
    Name: "merge",
    Engine: { Type: "sql", Params: { ...params, Tables } },
    Resources: { Memory: MERGE_MEMORY },
    Timeouts: { ExecutionTimeout: MERGE_TIMEOUT },
  };
  const [checked] = readSubmission({ Type: "batch", Tasks: [task] }).spec.Tasks;
  Object.assign(checked.Engine.Params as SqlParams, { CompileOnly });
  return checked;
}

async function* resultsFile(nodes: NodeRows[]): AsyncGenerator<Uint8Array> {
  for (const { Node, Labels, read } of nodes) {
    yield Buffer.from(`${JSON.stringify({ Node, Labels })}\n`);
    yield* read();
  }
}

/** JSON has no line break inside a value, so each one is the end of a row. */
async function* rowsIn(
  path: string,
  { rowsStart, rowsEnd }: OutputOutline,
): AsyncGenerator<Uint8Array> {
  for await (const chunk of readRange(path, rowsStart, rowsEnd - rowsStart - 1, {
    isRetained: true,
  })) {
    for (let at = chunk.indexOf(NEWLINE); at >= 0; at = chunk.indexOf(NEWLINE, at))
      chunk[at] = COMMA;
    yield chunk;
  }
}

function tooLarge(what: string, bytesMax: number): DunlinError {
  return new DunlinError(
    "TooLarge",
    `${what} come to more than ${formatBytes(bytesMax)}`,
    `${FEWER_ROWS_HINT}.`,
  );
}
