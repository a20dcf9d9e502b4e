import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { JobView } from "../../../../core/api/replies/index.ts";
import type { JobSpec } from "../../../../core/model/job-spec.ts";
import { jobTitle } from "../parts/job-title.ts";
import { Notice, Problem, Warnings } from "../parts/notice.tsx";
import { basedOn, type Draft, revised, saveDraft } from "../state/draft.ts";
import { editJob } from "../state/edit-job.ts";
import { jobPath } from "../state/location.ts";
import { useRequest } from "../state/use-request.ts";
import type { Check } from "./check.ts";
import { fill, fits, slotsIn } from "./file-slots.ts";
import { mayBeJob, openAsJob, readText } from "./files.ts";

/** Shows what submitting a valid job would do, and any conflict that prevents it. */
export function CheckResult({ check, draft }: { check: Check; draft: Draft }): JSX.Element {
  const { Job, Replaces, conflict, unused } = check;
  return (
    <>
      {!conflict && unused.length === 0 && (
        <Notice
          tone="good"
          title="The job is valid"
          hint={`It is of the type ${Job.Type}, in the namespace ${Job.Namespace}.`}
        />
      )}
      {conflict ? (
        <Conflict {...conflict} draft={draft} />
      ) : (
        Replaces && <Replacement job={Job} stored={Replaces} />
      )}
      <Warnings of={check.Warnings} />
    </>
  );
}

function Replacement({ job, stored }: { job: JobSpec; stored: JobView }): JSX.Element {
  const notes = [
    job.Type !== stored.Type && `Its type changes from ${stored.Type} to ${job.Type}.`,
    // A move in the queue changes the priority without making a version.
    job.Priority !== stored.Priority &&
      `Its priority changes from ${stored.Priority} to ${job.Priority}.`,
    stored.State.StateType === "Stopped" && "That job was stopped, and will start again.",
    "To make a separate job, change its Name.",
  ];
  return (
    <Notice
      tone="warn"
      title={`It replaces version ${stored.Version} of ${jobTitle(stored.ID, stored.Name)}`}
      hint={notes.filter(Boolean).join(" ")}
    >
      <a href={jobPath(stored.ID)}>See that job</a>
    </Notice>
  );
}

type ConflictProps = NonNullable<Check["conflict"]> & { draft: Draft };

function Conflict({ base, latest, draft }: ConflictProps): JSX.Element {
  const [name, version] = [jobTitle(latest.ID, latest.Name), `version ${latest.Version}`];
  return (
    <Notice
      tone="bad"
      title={
        base.ID === latest.ID
          ? `${name} is now at ${version}, and this draft is based on version ${base.Version}`
          : `Another job has taken the name ${name}`
      }
      hint={`Submitting this draft would overwrite ${version}. If you edit that version, the draft is kept.`}
    >
      <a href={jobPath(latest.ID)}>See that job</a>
      <button type="button" onClick={() => editJob(latest)}>
        Edit {version}
      </button>
      <button
        type="button"
        class="danger"
        onClick={() => saveDraft(basedOn(draft, latest, latest))}
      >
        Use this draft anyway
      </button>
    </Notice>
  );
}

/** The job would run without this file, so the user has to use the file in the job or remove it. */
export function UnusedFile({ file, draft }: { file: File; draft: Draft }): JSX.Element {
  const slots = useMemo(() => slotsIn(draft.text), [draft.text]);
  const { problem } = useRequest(file, 0, mayBeJob(file) ? () => readText(file) : undefined);
  return (
    <>
      <Notice
        tone="bad"
        title={`The job does not use ${file.name}`}
        hint={`Remove the file, or give it a place. The source of a new input is \`{Type: inline, Params: {File: ${JSON.stringify(file.name)}}}\`.`}
      >
        {slots
          .filter((slot) => fits(slot, file.name))
          .map((slot) => (
            <button
              key={slot.label}
              type="button"
              onClick={() =>
                saveDraft(revised(draft, { text: fill(draft.text, [slot], file.name) }))
              }
            >
              Use as {slot.label}
            </button>
          ))}
        {mayBeJob(file) && !problem && (
          <button
            type="button"
            // If the file can't be read, the next check says so.
            onClick={() => openAsJob(file, draft).catch(() => saveDraft(revised(draft, {})))}
          >
            Open as the job
          </button>
        )}
      </Notice>
      <Problem of={problem} />
    </>
  );
}
