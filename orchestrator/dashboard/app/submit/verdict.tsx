import type { JSX } from "preact";
import type { JobReply, JobView, ValidationReply } from "../../../api/replies/index.ts";
import { jobTitle } from "../parts/job-title.ts";
import { Notice, Problem } from "../parts/notice.tsx";
import { call } from "../state/api.ts";
import { jobPath } from "../state/location.ts";
import { Refusal } from "../state/refusal.ts";
import type { Answer } from "./use-answer.ts";

export interface Check extends ValidationReply {
  /** The stored job that this one would replace. */
  namesake?: JobView;
}

/** The API checks the job and not its files, so a wrong one would show only on a node. */
export async function requireModules(files: File[]): Promise<void> {
  for (const file of files.filter(({ name }) => /\.wasm$/i.test(name))) {
    if ((await file.slice(0, 4).text()) !== "\0asm")
      throw new Refusal({
        Message: `${file.name} is not a WebAssembly module`,
        Hint: "Remove it, or drop the right file.",
      });
  }
}

export async function withNamesake(reply: ValidationReply, signal: AbortSignal): Promise<Check> {
  const { Name, Namespace } = reply.Job;
  if (!Name) return reply;
  const found = await call<Partial<JobReply>>(`jobs/${encodeURIComponent(Name)}`, {
    query: { namespace: Namespace },
    signal,
  }).catch(() => undefined);
  // The same route also finds a job by the start of its ID.
  return found?.Job?.Name === Name ? { ...reply, namesake: found.Job } : reply;
}

interface VerdictProps {
  check: Answer<Check>;
  unused: File[];
  onUse(module: File): void;
}

export function Verdict({
  check: { value, problem, isStale },
  unused,
  onUse,
}: VerdictProps): JSX.Element {
  return (
    <div class={isStale ? "stack stale" : "stack"}>
      <Problem of={problem} />
      {value && (
        <Notice
          tone="good"
          title="The job is valid"
          hint={`It is of the type ${value.Job.Type}, in the namespace ${value.Job.Namespace}.`}
        />
      )}
      {value?.namesake && (
        <Notice
          tone="warn"
          title={`It replaces version ${value.namesake.Version} of ${jobTitle(value.namesake.ID, value.namesake.Name)}`}
          hint="To make a separate job, change its Name."
        >
          <a href={jobPath(value.namesake.ID)}>See that job</a>
        </Notice>
      )}
      {value?.Warnings.map((warning) => (
        <Notice key={warning} tone="warn" title={warning} />
      ))}
      {unused.map((file) => (
        <Notice key={file.name} tone="warn" title={`The job does not name ${file.name}`}>
          {/\.wasm$/i.test(file.name) && (
            <button type="button" onClick={() => onUse(file)}>
              Replace the job with one for it
            </button>
          )}
        </Notice>
      ))}
    </div>
  );
}
