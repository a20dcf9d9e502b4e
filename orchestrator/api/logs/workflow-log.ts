import { STDERR, STDOUT } from "../../../core/base/frames.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import { SOURCE } from "../../../core/model/log-places.ts";
import { isLastStep, nameOfRun, partsOfRuns } from "../../../core/model/workflow.ts";
import type { Services } from "../framework/context.ts";
import { type LogPiece, type LogQuery, readJobLog } from "./log-reader.ts";

export interface StepSelection {
  step?: string;
  /** Leaves out the stdout of the steps that others depend on, so that the rest can be piped. */
  isFinalOutput?: boolean;
}

type Sources = Pick<Services, "records" | "blobs" | "watchers">;

/** Reads the output of a workflow's steps, one run after another. A line on stderr names each run. */
export async function* readWorkflowLog(
  sources: Sources,
  query: LogQuery,
  { step, isFinalOutput }: StepSelection,
): AsyncGenerator<LogPiece> {
  const { records, watchers } = sources;
  const { id: jobId, version, spec, stepRuns = [] } = query.job;
  const chosen = [...stepRuns.entries()].filter(([, run]) => run.step === (step ?? run.step));
  const watch = watchers.watch(jobId, query.signal);
  const whenStarted = async (index: number): Promise<Job["stepRuns"]> => {
    for (;;) {
      const job = await records.jobAt({ jobId, version });
      const waits = job && !hasEnded(job.state) && job.stepRuns?.[index]?.state === "Waiting";
      if (!waits || !(await watch.changed())) return job?.stepRuns?.slice(index, index + 1);
    }
  };
  try {
    for (const [index, first] of chosen) {
      const isNew = first.state === "Waiting";
      const runs = isNew && query.follow ? ((await whenStarted(index)) ?? []) : [first];
      const isLast = isLastStep(spec, first.step);
      for (const part of partsOfRuns(runs)) {
        const job = await records.jobAt(part);
        if (!job) continue;
        const source = `${job.id.slice(2, 10)}.step`;
        let needsHeading = chosen.length > 1 && query.from.at(source, STDERR) === 0;
        for await (const piece of readJobLog(sources, {
          ...query,
          job,
          isCompletedOnly: part.jobId !== runs[0]?.job?.jobId,
          tail: query.tail && !isNew,
        })) {
          if (isFinalOutput && !isLast && piece.type === STDOUT) continue;
          const isOwnOutput = isFinalOutput && piece.type === STDOUT && !first.values;
          if (needsHeading && piece.type !== SOURCE && piece.bytes.length > 0 && !isOwnOutput) {
            needsHeading = false;
            yield { source, type: STDERR, bytes: Buffer.from(`--- ${nameOfRun(first)} ---\n`) };
          }
          yield piece;
        }
      }
    }
  } finally {
    watch.close();
  }
}
