import {
  type Execution,
  type ExecutionRef,
  isLive,
  latestRuns,
  refOf,
} from "../../core/model/execution.ts";
import { type Frame, FrameDecoder, STDERR } from "../../core/model/frames.ts";
import { hasEnded, type Job } from "../../core/model/job.ts";
import type { Watch } from "../state/watchers.ts";
import type { Services } from "./context.ts";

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

/** A job's output, one partition after another. Following ends when the job does. */
export async function* readJobLog(sources: Sources, query: LogQuery): AsyncGenerator<Frame> {
  const watch = sources.watchers.watch(query.job.id, query.signal);
  try {
    const progress = new Progress(sources, query, watch);
    await progress.refresh();
    const count = query.execution ? 1 : query.job.spec.Count;
    for (let partition = 0; partition < count; partition++) {
      yield* readPartition(sources, progress, partition);
    }
  } finally {
    watch.close();
  }
}

async function* readPartition(
  sources: Sources,
  progress: Progress,
  partition: number,
): AsyncGenerator<Frame> {
  let shown: { id: string; run: number; offset: number; decoder: FrameDecoder } | undefined;
  do {
    const execution = progress.latestRun(partition);
    if (!execution) continue;
    const { id, run, nodeId } = execution;
    if (shown?.id !== id || shown.run !== run) {
      if (shown) yield { type: STDERR, bytes: Buffer.from(`--- started again on ${nodeId} ---\n`) };
      shown = { id, run, offset: 0, decoder: new FrameDecoder() };
    }
    for await (const chunk of readLog(sources, execution, shown.offset)) {
      shown.offset += chunk.length;
      for (const frame of shown.decoder.push(chunk)) if (!progress.isSkipping) yield frame;
    }
  } while (await progress.waitForMore(partition));
}

/** Where the job stands, read again each time that it changes. */
class Progress {
  readonly #sources: Sources;
  readonly #query: LogQuery;
  readonly #watch: Watch;
  #latestRuns = new Map<number, Execution>();
  #hasEnded = false;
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
      this.#latestRuns = new Map(execution?.run ? [[0, execution]] : []);
      this.#hasEnded = !execution || !isLive(execution);
      return;
    }
    // The job first: if it has ended, the executions read after it are final too.
    const latest = await records.job(job.id);
    const runs = latestRuns(await records.executions(job.id, job.version));
    this.#latestRuns = new Map(runs.map((execution) => [execution.partition, execution]));
    this.#hasEnded = latest?.version !== job.version || hasEnded(latest.state);
  }

  latestRun(partition: number): Execution | undefined {
    return this.#latestRuns.get(partition);
  }

  async waitForMore(partition: number): Promise<boolean> {
    const execution = this.latestRun(partition);
    if (!this.#query.follow || execution?.state === "Completed") return false;
    const awaitsLastWords = execution?.state === "Cancelled" && !execution.output;
    if (this.#hasEnded && !awaitsLastWords) return false;

    this.isSkipping = false;
    if (!(await this.#watch.changed(this.#hasEnded ? LAST_WORDS_MS : undefined))) return false;
    await this.refresh();
    return true;
  }
}
