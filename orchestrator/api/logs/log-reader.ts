import {
  type Frame,
  GAP,
  type LogChunk,
  LogDecoder,
  STDERR,
  unpackLog,
} from "../../../core/base/frames.ts";
import { MiB } from "../../../core/base/units.ts";
import { type Execution, type ExecutionRef, isLive, refOf } from "../../../core/model/execution.ts";
import { memberNameAt, specFor } from "../../../core/model/gang.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import { runTraitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning, type JobSpec, onlyNodeOf } from "../../../core/model/job-spec.ts";
import { LogPlaces, SKIPPED_TO, SOURCE, segmentSource } from "../../../core/model/log-places.ts";
import { releaseOf } from "../../../core/model/rollout.ts";
import { countedRuns, slotOf } from "../../../core/model/slots.ts";
import type { UploadRef } from "../../../core/protocol/transfers.ts";
import type { Watch } from "../../state/watchers.ts";
import type { Services } from "../framework/context.ts";
import { LinePrefixer } from "./log-lines.ts";

/** How long a follower waits for the final output of a stopped execution. */
const FINAL_OUTPUT_WAIT_MS = 2000;
/** The agent and the orchestrator both reread a rotated log at its end, so a long log gets more time. */
const FINAL_OUTPUT_WAIT_MS_PER_BYTE = 500 / MiB;

export interface LogQuery {
  job: Job;
  /** One execution, rather than the latest run of each partition. */
  execution?: ExecutionRef;
  /** The name of the task to read, rather than the main task or every role of a gang. */
  task?: string;
  /** Leaves out the runs that did not complete, because a later job has repeated them. */
  isCompletedOnly?: boolean;
  follow: boolean;
  /** Skips what was written before the request. */
  tail: boolean;
  /** The positions that an earlier request reached. Output before them is skipped. */
  from: LogPlaces;
  /** Adds a piece that says how far `tail` has skipped, so that the reader can resume from there. */
  isResumable?: boolean;
  /** Called where rotation has dropped output, before the notice about the gap. */
  onGap?(): void;
  signal: AbortSignal;
}

export interface LogPiece extends Frame {
  source: string;
}

const END_OF_OLD_OUTPUT: LogPiece = { source: "", type: SOURCE, bytes: new Uint8Array() };

type Sources = Pick<Services, "records" | "blobs" | "watchers">;

/** Reads a run's stored log: the finished log, or the part that its node has uploaded so far. */
export async function* readLog(
  { blobs }: Pick<Services, "blobs">,
  execution: Execution,
  offset = 0,
): AsyncGenerator<Uint8Array> {
  const { output } = execution;
  if (!output) yield* blobs.readUpload(uploadOf(execution), offset);
  else if (output.blob) yield* blobs.read(output.blob, offset);
  else yield Buffer.from(output.head, "base64").subarray(offset);
}

function uploadOf(execution: Execution): UploadRef {
  return { ...refOf(execution), run: execution.run, kind: "log" };
}

/**
 * Reads a job's output. A batch job's output is unchanged, one partition after another, and so is
 * that of an ops job for one named node. Other jobs run on many nodes at once or never end, so
 * each of their lines starts with the node's or member's name.
 */
export async function* readJobLog(sources: Sources, query: LogQuery): AsyncGenerator<LogPiece> {
  const watch = sources.watchers.watch(query.job.id, query.signal);
  try {
    const tracker = new RunTracker(sources, query, watch);
    await tracker.refresh();
    const { Count } = query.job.spec;
    const isSerial = !hasInterleavedOutput(query.job.spec) && !query.execution;
    const passed = new LogPlaces();
    for (let index = 0; index < (isSerial ? Count : 1); index++) {
      for await (const piece of readRuns(sources, query, tracker, isSerial ? index : undefined)) {
        if (piece === END_OF_OLD_OUTPUT) {
          if (query.isResumable) yield { ...piece, bytes: Buffer.from(SKIPPED_TO + passed) };
          continue;
        }
        const skip = query.from.at(piece.source, piece.type) - passed.at(piece.source, piece.type);
        passed.advance(piece.source, piece);
        if (!tracker.isSkipping) yield { ...piece, bytes: piece.bytes.subarray(Math.max(skip, 0)) };
      }
    }
  } finally {
    watch.close();
  }
}

function hasInterleavedOutput(spec: JobSpec): boolean {
  const { isPartitioned, isAllOrNothing } = runTraitsOf(spec);
  return isAllOrNothing === true || (!isPartitioned && onlyNodeOf(spec) === undefined);
}

async function* readRuns(
  sources: Sources,
  query: LogQuery,
  tracker: RunTracker,
  partition?: number,
): AsyncGenerator<LogPiece> {
  const { spec } = query.job;
  const isByLine = hasInterleavedOutput(spec) && !query.execution;
  const nameOf = (each: Execution): string => memberNameAt(spec, each.partition) ?? each.nodeId;
  const readers = new Map<string, RunReader>();
  let runs: Execution[];
  let isComplete: boolean;
  do {
    runs = tracker.runs.filter((each) => (partition ?? each.partition) === each.partition);
    for (const execution of runs) {
      let reader = readers.get(execution.id);
      if (reader?.run !== execution.run) {
        if (reader) yield* reader.flush();
        const task = await taskIndexIn(sources, query, execution);
        if (task < 0) continue;
        const isAnother = !isByLine && readers.size > 0;
        reader = new RunReader(execution, task, query, isByLine ? nameOf(execution) : undefined);
        if (tracker.isSkipping) reader.skipToNewestSegment(sources, execution);
        readers.set(execution.id, reader);
        // A batch job's last run has all of its output, so only a follower can have seen an earlier run.
        if (execution.run > 1 && (query.follow || isLongRunning(query.job.spec)))
          yield reader.notice(
            "again",
            `started again after a restart of ${execution.nodeId}; output that it had not sent is lost`,
          );
        else if (isAnother) yield reader.notice("again", `started again on ${execution.nodeId}`);
      }
      yield* reader.read(sources, execution);
      // Only a failed run is marked now, because a stopped run may still send its final output.
      if (execution.state === "Failed") yield* reader.markGap(execution);
    }
    isComplete = partition !== undefined && runs.some(({ state }) => state === "Completed");
    if (tracker.isSkipping && query.follow && !isComplete) yield END_OF_OLD_OUTPUT;
  } while (!isComplete && (await tracker.waitForMore()));

  for (const execution of runs) {
    const reader = readers.get(execution.id);
    if (reader) yield* [...reader.flush(), ...reader.markGap(execution)];
  }
}

/** The task's position in the version that the execution runs, or -1 if it does not run that task. */
async function taskIndexIn(
  { records }: Sources,
  { job, task }: LogQuery,
  execution: Execution,
): Promise<number> {
  if (task === undefined) return 0;
  const version = releaseOf(job, execution.jobVersion) ?? (await records.jobOf(refOf(execution)));
  if (!version) return -1;
  return specFor(version.spec, execution).Tasks.findIndex(({ Name }) => Name === task);
}

const sourceOf = ({ id }: Execution): string => id.slice(2, 10);

/** Reads one run's log, a part at a time as it arrives. */
class RunReader {
  readonly run: number;
  readonly #name: string;
  readonly #task: number;
  readonly #query: LogQuery;
  readonly #lines: LinePrefixer | undefined;
  #decoder: LogDecoder;
  #source: string;
  #isDone = false;
  #hasMarkedGap = false;

  constructor(execution: Execution, task: number, query: LogQuery, linePrefix: string | undefined) {
    this.#task = task;
    this.run = execution.run;
    this.#name = `${sourceOf(execution)}.${execution.run}`;
    this.#query = query;
    this.#decoder = new LogDecoder(query.from.segmentIn(this.#name), task);
    this.#source = segmentSource(this.#name, this.#decoder.segment);
    this.#lines = linePrefix === undefined ? undefined : new LinePrefixer(linePrefix);
  }

  /** A reader that wants only new output need not decode the older segments. */
  skipToNewestSegment({ blobs }: Sources, execution: Execution): void {
    const newest = blobs.logs.startsOf(uploadOf(execution)).at(-1);
    if (newest !== undefined) this.#decoder = new LogDecoder(newest, this.#task);
  }

  async *read(sources: Sources, execution: Execution): AsyncGenerator<LogPiece> {
    if (this.#isDone) return;
    for await (const chunk of this.#unread(sources, execution)) {
      const frames = [...this.#decoder.push(chunk)];
      const source = segmentSource(this.#name, this.#decoder.segment);
      // A segment may be read without the one before it, so no line spans the two.
      if (source !== this.#source) yield* this.flush();
      this.#source = source;
      for (const frame of frames) {
        if (frame !== GAP) yield { ...(this.#lines?.push(frame) ?? frame), source };
        else {
          this.#query.onGap?.();
          yield { ...(this.#lines?.push(GAP) ?? GAP), source: `${source}.gap` };
        }
      }
    }
    this.#isDone = execution.output !== undefined;
    if (this.#isDone) yield* this.flush();
  }

  async *#unread(sources: Sources, execution: Execution): AsyncGenerator<LogChunk> {
    const { logs } = sources.blobs;
    const upload = uploadOf(execution);
    if (!execution.output && logs.startsOf(upload).length > 0)
      yield* logs.read(upload, this.#decoder);
    else if (execution.output && (isLongRunning(this.#query.job.spec) || !execution.output.blob))
      yield* unpackLog(readLog(sources, execution));
    else {
      let { offset } = this.#decoder;
      for await (const bytes of readLog(sources, execution, offset)) {
        yield { segment: 0, offset, bytes };
        offset += bytes.length;
      }
    }
  }

  flush(): LogPiece[] {
    return (this.#lines?.flush() ?? []).map((frame) => ({ ...frame, source: this.#source }));
  }

  /** Returns a notice, once, if the run has ended and the end of its log has not arrived. */
  markGap(execution: Execution): LogPiece[] {
    if (isLive(execution) || execution.output || this.#hasMarkedGap) return [];
    this.#hasMarkedGap = true;
    return [this.notice("gap", `the rest of this log is missing from ${execution.nodeId}`)];
  }

  notice(kind: string, text: string): LogPiece {
    const bytes = Buffer.from(`--- ${text} ---\n`);
    return { source: `${this.#name}.${kind}`, type: STDERR, bytes };
  }
}

/** Tracks which of a job's runs to read, and reloads them whenever the job changes. */
class RunTracker {
  readonly #sources: Sources;
  readonly #query: LogQuery;
  readonly #watch: Watch;
  #hasEnded = false;
  #hasGivenUp = false;
  /** The IDs of executions that were superseded before the request began. */
  #superseded: Set<string> | undefined;
  /** The counted run of each slot. A follower also gets every run that began after the request. */
  runs: Execution[] = [];
  isSkipping: boolean;

  constructor(sources: Sources, query: LogQuery, watch: Watch) {
    this.#sources = sources;
    this.#query = query;
    this.#watch = watch;
    this.isSkipping = query.tail;
  }

  async refresh(): Promise<void> {
    const { records } = this.#sources;
    let { job, execution: ref } = this.#query;
    if (ref) {
      const execution = await records.execution(ref);
      this.runs = execution?.run ? [execution] : [];
      this.#hasEnded = !execution || !isLive(execution);
      return;
    }
    // The job is read first. If it has ended, the executions that are read after it are final too.
    const latest = await records.job(job.id);
    // A follower of a long-running job moves on to each new version.
    const movesOn = this.#query.follow && isLongRunning(job.spec) && !hasEnded(job.state);
    if (movesOn && latest && isLongRunning(latest.spec)) job = latest;
    const started = (await records.executionsOf(job)).filter(
      ({ run, state }) => run > 0 && (state === "Completed" || !this.#query.isCompletedOnly),
    );
    const counted = countedRuns(job.spec, started);
    this.#superseded ??= this.#findSuperseded(started, counted);
    const order = new Map(counted.map((each, index) => [slotOf(job.spec, each), index]));
    const rankOf = (each: Execution): number => order.get(slotOf(job.spec, each)) ?? 0;
    this.runs = this.#query.follow
      ? started.filter(({ id }) => !this.#superseded?.has(id)).sort((a, b) => rankOf(a) - rankOf(b))
      : counted;
    this.#hasEnded = latest?.version !== job.version || hasEnded(latest.state);
  }

  /** The executions of each slot that precede both its counted run and every run that `from` names. */
  #findSuperseded(started: Execution[], counted: Execution[]): Set<string> {
    const { job, from } = this.#query;
    const named = new Set(from.sources.map((source) => source.split(".")[0]));
    const firsts = new Set([...counted, ...started.filter((each) => named.has(sourceOf(each)))]);
    const reached = new Set<string | number>();
    const superseded = new Set<string>();
    for (const execution of started) {
      const slot = slotOf(job.spec, execution);
      if (firsts.has(execution)) reached.add(slot);
      if (!reached.has(slot)) superseded.add(execution.id);
    }
    return superseded;
  }

  async waitForMore(): Promise<boolean> {
    const stopped = this.runs.filter(({ state, output }) => state === "Cancelled" && !output);
    if (!this.#query.follow || (this.#hasEnded && (stopped.length === 0 || this.#hasGivenUp)))
      return false;

    this.isSkipping = false;
    const { logs } = this.#sources.blobs;
    const bytes = stopped.reduce((most, each) => Math.max(most, logs.bytesOf(uploadOf(each))), 0);
    const waitMs = this.#hasEnded
      ? FINAL_OUTPUT_WAIT_MS + bytes * FINAL_OUTPUT_WAIT_MS_PER_BYTE
      : undefined;
    this.#hasGivenUp = !(await this.#watch.changed(waitMs));
    if (!this.#hasGivenUp) await this.refresh();
    return !this.#hasGivenUp;
  }
}
