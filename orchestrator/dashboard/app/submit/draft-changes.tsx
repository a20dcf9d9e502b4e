import type { JSX } from "preact";
import type { ComparisonReply } from "../../../../core/api/replies/index.ts";
import { DiffCard } from "../parts/diff-card.tsx";
import type { Draft } from "../state/draft.ts";
import { postJob } from "./check.ts";
import { copiesOf } from "./files.ts";

/** How the draft differs from the stored job of its name. */
export function DraftChanges({ draft, isValid }: { draft: Draft; isValid: boolean }): JSX.Element {
  const { text, files, revision } = draft;
  const load = async (signal: AbortSignal): Promise<ComparisonReply> =>
    postJob("jobs/diff", text, await copiesOf(files), { signal });
  return <DiffCard title="Changes" revision={revision} load={isValid ? load : undefined} />;
}
