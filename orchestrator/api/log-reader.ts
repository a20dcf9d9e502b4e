import { type Execution, type ExecutionRef, isLive, refOf } from "../../core/model/execution.ts";
import { type Frame, FrameDecoder, STDERR } from "../../core/model/frames.ts";
import { hasEnded, type Job } from "../../core/model/job.ts";
import { countedRuns } from "../../core/model/shares.ts";
import type { Watch } from "../state/watchers.ts";
import type { Services } from "./context.ts";
import { LinePrefixer } from "./log-lines.ts";

/** How long a follower waits for the last words of an execution that was stopped. */
const LAST_WORDS_MS = 2000;

export interface LogQuery {
  job: Job;
  /** One execution, rather than the latest run of each partition. */
  execution?: ExecutionRef;
  follow: boolean;
  /** Skips what was written before the request. */
  tail: boolean;
  signal: AbortSignal;
}

type Sources = Pick<Services, "records" | "blobs" | "watchers">;

/** A run's log from an offset: the finished one, or as much as its node has sent so far. */
export async function* readLog(
  { blobs }: Pick<Services, "blobs">,
  execution: Execution,
  offset = 0,
): AsyncGenerator<Uint8Array> {
  const { run, output } = execution;
  if (!output) yield* blobs.readUpload({ ...refOf(execution), run, kind: "log" }, offset);
  else if (output.blob) yield* blobs.read(output.blob, offset);
  else yield Buffer.from(output.head, "base64").subarray(offset);
}

/**
 * A job's output. A batch job's comes as it was written, one partition after another. Other jobs
 * run on many nodes at once, or for ever, so theirs comes line by line under each node's name.
 */
export async function* readJobLog(sources: Sources, query: LogQuery): AsyncGenerator<Frame> {
  const watch = sources.watchers.watch(query.job.id, query.signal);
  try {
    const progress = new Progress(sources, query, watch);
    await progress.refresh();
    const { Type, Count } = query.job.spec;
    if (query.execution) yield* readOneShare(sources, progress, () => true);
    else if (Type !== "batch") yield* readByLine(sources, progress);
    else {
      for (let index = 0; index < Count; index++) {
        yield* readOneShare(sources, progress, ({ partition }) => partition === index);
      }
    }
  } finally {
    watch.close();
  }
}

/** How far one run's log has been read. */
class Cursor {
  readonly #decoder = new FrameDecoder();
  #offset = 0;

  async *read(
    sources: Sources,
    execution: Execution,
    { isSkipping }: Progress,
  ): AsyncGenerator<Frame> {
    for await (const chunk of readLog(sources, execution, this.#offset)) {
      this.#offset += chunk.length;
      for (const frame of this.#decoder.push(chunk)) if (!isSkipping) yield frame;
    }
  }
}

const runKey = ({ id, run }: Execution): string => `${id} ${run}`;

async function* readOneShare(
  sources: Sources,
  progress: Progress,
  isOwn: (run: Execution) => boolean,
): AsyncGenerator<Frame> {
  let shown: { key: string; cursor: Cursor } | undefined;
  for (;;) {
    const execution = progress.runs.find(isOwn);
    if (execution) {
      if (shown?.key !== runKey(execution)) {
        if (shown)
          yield {
            type: STDERR,
            bytes: Buffer.from(`--- started again on ${execution.nodeId} ---\n`),
          };
        shown = { key: runKey(execution), cursor: new Cursor() };
      }
      yield* shown.cursor.read(sources, execution, progress);
    }
    if (execution?.state === "Completed" || !(await progress.waitForMore())) return;
  }
}

async function* readByLine(sources: Sources, progress: Progress): AsyncGenerator<Frame> {
  let readers = new Map<string, { cursor: Cursor; lines: LinePrefixer; isDone: boolean }>();
  do {
    const earlier = readers;
    readers = new Map();
    for (const execution of progress.runs) {
      const key = runKey(execution);
      const reader = earlier.get(key) ?? {
        cursor: new Cursor(),
        lines: new LinePrefixer(execution.nodeId),
        isDone: false,
      };
      readers.set(key, reader);
      if (reader.isDone) continue;
      for await (const frame of reader.cursor.read(sources, execution, progress))
        yield reader.lines.push(frame);
      reader.isDone = execution.output !== undefined;
      if (reader.isDone) yield* reader.lines.flush();
    }
  } while (await progress.waitForMore());
  for (const { lines } of readers.values()) yield* lines.flush();
}

/** Where the job stands, read again each time that it changes. */
class Progress {
  readonly #sources: Sources;
  readonly #query: LogQuery;
  readonly #watch: Watch;
  #hasEnded = false;
  #hasGivenUp = false;
  /** The run that counts, for each share that has started. */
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
    const { job, execution: ref } = this.#query;
    if (ref) {
      const execution = await records.execution(ref);
      this.runs = execution?.run ? [execution] : [];
      this.#hasEnded = !execution || !isLive(execution);
      return;
    }
    // The job first: if it has ended, the executions read after it are final too.
    const latest = await records.job(job.id);
    this.runs = countedRuns(job.spec, await records.executions(job.id, job.version));
    this.#hasEnded = latest?.version !== job.version || hasEnded(latest.state);
  }

  async waitForMore(): Promise<boolean> {
    const awaitsLastWords = this.runs.some(({ state, output }) => state === "Cancelled" && !output);
    if (!this.#query.follow || (this.#hasEnded && (!awaitsLastWords || this.#hasGivenUp)))
      return false;

    this.isSkipping = false;
    this.#hasGivenUp = !(await this.#watch.changed(this.#hasEnded ? LAST_WORDS_MS : undefined));
    if (!this.#hasGivenUp) await this.refresh();
    return !this.#hasGivenUp;
  }
}
