import { DunlinError } from "../../core/base/errors.ts";
import { plural, quote } from "../../core/base/messages.ts";
import { hasEnded, JOB_STATES, type JobState, shortId, statusLine } from "../../core/model/job.ts";
import { DEFAULT_NAMESPACE } from "../../core/model/job-spec.ts";
import { isReplaced } from "../../core/model/status-messages.ts";
import type { JobSetStop } from "../client/inputs.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printOutput } from "../terminal/output.ts";
import { print, printStderr } from "../terminal/print.ts";
import { bar, clearStatus, showStatus } from "../terminal/status-line.ts";
import { clientFor } from "./connect.ts";

interface JobStatus {
  JobID: string;
  JobName: string;
  JobVersion: number;
  State: JobState;
  Message: string;
}

export async function stopJobSet(name: string, flags: ClientFlags & JobSetStop): Promise<void> {
  const client = clientFor(flags);
  const reply = await client.stopJobSet(name, { state: flags.state, reason: flags.reason });
  const scope = scopeOf(name, flags);
  // A misspelt name must not look like a set that has already ended.
  if (reply.JobIDs.length === 0 && (await client.jobs(scope, 1)).length === 0) throw noSet(scope);
  printOutput(flags, reply, `Stopped ${plural(reply.JobIDs.length, "job")} of ${name}.`);
}

/** Prints each job as it ends. Jobs that join the set meanwhile are waited for too. */
export async function watchJobSet(name: string, flags: ClientFlags): Promise<void> {
  const [client, scope] = [clientFor(flags), scopeOf(name, flags)];
  // Ended jobs are remembered, since one with a TTLAfterFinished may be deleted before the set ends.
  const ended = new Map<string, JobStatus>();
  const live = new Set<string>();

  function record(job: JobStatus): void {
    const { JobID, JobName, JobVersion, State, Message } = job;
    // An event may be older than the list that was read meanwhile.
    if (JobVersion <= (ended.get(JobID)?.JobVersion ?? 0)) return;
    if (!hasEnded(State)) {
      live.add(JobID);
      ended.delete(JobID);
      return;
    }
    if (flags.output === "table" && !isReplaced(Message))
      print(`${JobName === JobID ? shortId(JobID) : JobName}  ${statusLine(State, Message)}`);
    live.delete(JobID);
    ended.set(JobID, job);
  }

  async function readAll(): Promise<void> {
    const jobs = await client.jobs(scope);
    live.clear();
    for (const { ID, Name, Version, State } of jobs)
      record({
        JobID: ID,
        JobName: Name,
        JobVersion: Version,
        State: State.StateType,
        Message: State.Message,
      });
    if (live.size + ended.size === 0) throw noSet(scope);
  }

  // The stream opens before the list is read, so that no job can end unseen between the two.
  for await (const item of client.events({ ...scope, kind: "job" })) {
    if (item.type === "lost") printStderr("Lost the orchestrator; waiting for it.");
    else if (item.type !== "event") await readAll();
    else {
      const { JobID = "", JobName = JobID, JobVersion = 0, State, Message } = item.event;
      const state = JOB_STATES.find((each) => each === State);
      if (state) record({ JobID, JobName, JobVersion, State: state, Message });
      // A version may have ended only because the next one replaces it.
      if (live.size === 0) await readAll();
    }
    if (live.size === 0) break;
    const total = live.size + ended.size;
    showStatus(`${bar(ended.size, total)} ${ended.size} of ${plural(total, "job")} ended`);
  }
  clearStatus();

  const all = [...ended.values()];
  const counts = JOB_STATES.flatMap((state) => {
    const { length } = all.filter(({ State }) => State === state);
    return length > 0 ? [`${length} ${state.toLowerCase()}`] : [];
  });
  printOutput(flags, all, `${name} has ended: ${counts.join(", ")}.`);
  if (all.some(({ State }) => State !== "Completed")) process.exitCode = 1;
}

type Scope = { job_set: string; namespace: string };

/** A set's name is unique only within a namespace. */
function scopeOf(name: string, { namespace = DEFAULT_NAMESPACE }: ClientFlags): Scope {
  // The API ignores an empty filter, which would select every job.
  if (name === "") throw noSet({ job_set: name, namespace });
  return { job_set: name, namespace };
}

function noSet({ job_set, namespace }: Scope): DunlinError {
  return new DunlinError(
    "NotFound",
    `No job of the namespace ${namespace} is in the set ${quote(job_set)}`,
    "A job joins one with JobSet in its file, or with `dunlin run --job-set`.",
  );
}
