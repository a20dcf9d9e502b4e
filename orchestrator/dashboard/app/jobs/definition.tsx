import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { JobView } from "../../../api/replies/index.ts";
import { Card } from "../parts/layout.tsx";
import { editJob, yamlOf } from "../state/edit-job.ts";
import { goTo } from "../state/location.ts";

export function Definition({ job }: { job: JobView }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const edit = (): void => {
    editJob(job);
    goTo("/submit");
  };
  return (
    <Card
      title="Definition"
      aside={
        <>
          <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            {isOpen ? "Hide" : "Show"}
          </button>
          <button type="button" onClick={edit}>
            Edit
          </button>
        </>
      }
    >
      {isOpen && <pre class="source">{yamlOf(job)}</pre>}
    </Card>
  );
}
