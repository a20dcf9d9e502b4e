import { bytesOf, STDOUT } from "../../../core/base/frames.ts";
import { type Execution, isPlaced } from "../../../core/model/execution.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import type { Submitted } from "../../jobs/jobs.ts";
import { OutputOutline } from "../../query/output-outline.ts";
import type { Services } from "../framework/context.ts";
import { readLog } from "../logs/log-reader.ts";

const LOOK_INTERVAL_MS = 500;
/** How long a query waits for nodes that are busy or have lost their link, once no other node works on it. */
const IDLE_MS_MAX = 10_000;

/**
 * Returns the query's job once it has ended, or once it only waits for nodes that can't work on it.
 * If it takes a while, `onColumns` gets the columns of the first node that reports them.
 */
export async function waitForNodes(
  services: Services,
  submitted: Submitted,
  onColumns: ((columns: string[]) => Promise<void>) | undefined,
  signal: AbortSignal,
): Promise<Job> {
  const { jobs, writer, clock } = services;
  const startMs = clock.monotonicMs();
  let workedMs = startMs;
  let wantsColumns = onColumns !== undefined;
  for (;;) {
    const job = await jobs.waitForEnd(submitted, LOOK_INTERVAL_MS, signal);
    signal.throwIfAborted();
    if (hasEnded(job.state)) return job;

    const nowMs = clock.monotonicMs();
    const executions = [...writer.state.executionsOf(job.id)];
    if (executions.some((each) => isPlaced(each) && writer.state.presence(each.nodeId).connected))
      workedMs = nowMs;
    const queueMs = job.spec.Tasks[0].Timeouts.QueueTimeout * 1000;
    if (nowMs >= Math.max(startMs + queueMs, workedMs + IDLE_MS_MAX)) return job;

    const columns = wantsColumns && (await firstColumns(services, executions));
    if (!columns) continue;
    wantsColumns = false;
    await onColumns?.(columns);
  }
}

async function firstColumns(
  services: Services,
  executions: Execution[],
): Promise<string[] | undefined> {
  const execution =
    executions.find(({ state }) => state === "Completed") ??
    executions.find(({ state }) => state === "Running");
  const outline = new OutputOutline();
  for await (const chunk of execution ? bytesOf(readLog(services, execution), STDOUT) : []) {
    outline.push(chunk);
    if (outline.columns) break;
  }
  return outline.columns;
}
