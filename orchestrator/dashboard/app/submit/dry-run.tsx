import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { PlanReply } from "../../../../core/api/replies/index.ts";
import { Card } from "../parts/layout.tsx";
import { Summary } from "../parts/summary.tsx";
import type { Draft } from "../state/draft.ts";
import { useRequest } from "../state/use-request.ts";
import { postJob } from "./check.ts";
import { copiesOf } from "./files.ts";

interface DryRunProps {
  draft: Draft;
  isValid: boolean;
  /** The revision whose dry run starts without a click. */
  wanted: string | undefined;
}

/** A dry run queries the devices, whose traffic may be metered, so typing does not start one. */
export function DryRun({ draft, isValid, wanted }: DryRunProps): JSX.Element {
  // The fleet changes, so the same job may be tried again.
  const [asked, setAsked] = useState({ revision: "", round: 0 });
  const { text, files, revision } = draft;
  const isAsked = isValid && (revision === wanted || revision === asked.revision);
  const { value, problem, isStale } = useRequest(
    `${revision} ${asked.round}`,
    0,
    isAsked
      ? async (signal) => postJob<PlanReply>("jobs/plan", text, await copiesOf(files), { signal })
      : undefined,
  );
  return (
    <Card
      title="Dry run"
      aside={
        <button
          type="button"
          disabled={!isValid}
          aria-busy={isAsked && isStale}
          onClick={() => setAsked({ revision, round: asked.round + 1 })}
        >
          Ask the fleet
        </button>
      }
    >
      <div class={isStale && (value || problem) ? "stale" : undefined}>
        <p class={value ? "lead" : "lead muted"}>
          {value?.Message ??
            problem?.message ??
            "See which nodes would run it, and why the others would not. Nothing is started."}
        </p>
        {value && <Summary groups={value.Summary} />}
      </div>
    </Card>
  );
}
