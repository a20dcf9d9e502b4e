import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { JobView } from "../../../../core/api/replies/index.ts";
import { changeJob } from "../jobs/change-job.ts";
import { Action } from "../parts/action.tsx";
import { jobTitle } from "../parts/job-title.ts";

interface MoveProps {
  job: JobView;
  /** The other waiting jobs in the same queue and pool, in order. */
  others: JobView[];
}

export function MoveJob({ job, others }: MoveProps): JSX.Element {
  return (
    <Action
      label="Move"
      needs="submit"
      question={`Move ${jobTitle(job.ID, job.Name)}?`}
      run={(fields) => changeJob(job, "/move", Object.fromEntries(fields))}
    >
      <Destination job={job} others={others} />
    </Action>
  );
}

/** Only the visible field has a name, so the form's data can be sent as the request's body. */
function Destination({ job, others }: MoveProps): JSX.Element {
  const [how, setHow] = useState(others.length > 0 ? "AheadOf" : "Priority");
  return (
    <>
      {others.length > 0 && (
        <label class="field">
          Where
          <select value={how} onChange={(event) => setHow(event.currentTarget.value)}>
            <option value="AheadOf">Ahead of another job</option>
            <option value="Behind">Behind another job</option>
            <option value="Priority">To a new priority</option>
          </select>
        </label>
      )}
      {how === "Priority" ? (
        <label class="field">
          Priority; higher goes first
          <input name={how} type="number" required defaultValue={job.Priority} />
        </label>
      ) : (
        <label class="field">
          That job, whose priority it takes
          <select name={how}>
            {others.map(({ ID, Name, Position }) => (
              <option key={ID} value={ID}>
                {Position}. {jobTitle(ID, Name)}
              </option>
            ))}
          </select>
        </label>
      )}
    </>
  );
}
