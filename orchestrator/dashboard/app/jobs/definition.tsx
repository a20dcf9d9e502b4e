import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { JobView } from "../../../../core/api/replies/index.ts";
import { Card } from "../parts/layout.tsx";
import { Problem } from "../parts/notice.tsx";
import { type ApiError, toApiError } from "../state/api-error.ts";
import { editJob, yamlOf } from "../state/edit-job.ts";
import { loadLibraries } from "../state/libraries.ts";
import { currentUrl, goTo } from "../state/location.ts";

export function Definition({ job }: { job: JobView }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const [isBusy, setBusy] = useState(false);
  const [problem, setProblem] = useState<ApiError>();
  const withYaml = async (action: () => void): Promise<void> => {
    if (isBusy) return;
    const startedAt = currentUrl.value.pathname;
    setBusy(true);
    const failure = await loadLibraries().then(() => undefined, toApiError);
    setBusy(false);
    setProblem(failure);
    // On a slow link, the user may have left the page meanwhile.
    if (!failure && currentUrl.value.pathname === startedAt) action();
  };
  const edit = (): void => {
    editJob(job);
    goTo("/submit");
  };
  return (
    <Card
      title="Definition"
      aside={
        <>
          <button
            type="button"
            aria-expanded={isOpen}
            aria-busy={isBusy}
            onClick={() => withYaml(() => setOpen(!isOpen))}
          >
            {isOpen ? "Hide" : "Show"}
          </button>
          <button type="button" aria-busy={isBusy} onClick={() => withYaml(edit)}>
            Edit
          </button>
        </>
      }
    >
      <Problem of={problem} />
      {isOpen && <pre class="source">{yamlOf(job)}</pre>}
    </Card>
  );
}
