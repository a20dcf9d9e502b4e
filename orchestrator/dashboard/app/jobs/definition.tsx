import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { stringify } from "yaml";
import type { JobView } from "../../../api/replies/index.ts";
import { Card } from "../parts/layout.tsx";
import { discardDraft, saveDraft } from "../state/draft.ts";
import { goTo } from "../state/location.ts";

export function Definition({ job }: { job: JobView }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const edit = (): void => {
    discardDraft();
    saveDraft(yamlOf(job));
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

/** Without what the orchestrator adds, and without empty lists and maps. */
function yamlOf(job: JobView): string {
  const { ID, State, Version, Revision, CreateTime, ModifyTime, Rollout, Warnings, Name, ...spec } =
    job;
  const unlessEmpty = (_key: unknown, value: unknown): unknown =>
    typeof value === "object" && Object.keys(value ?? {}).length === 0 ? undefined : value;
  return stringify({ Name, ...spec }, unlessEmpty, { lineWidth: 0 });
}
