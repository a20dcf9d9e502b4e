import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { Notice } from "../parts/notice.tsx";
import { SteadyButton } from "../parts/steady-button.tsx";
import { type Draft, discardDraft, openDraft } from "../state/draft.ts";
import { jobNameIn } from "./file-slots.ts";

/** Offers to restore a draft that was replaced in the editor. */
export function EarlierDraft({ draft }: { draft: Draft }): JSX.Element {
  const name = useMemo(() => jobNameIn(draft.text), [draft]);
  return (
    <Notice tone="quiet" title={`Your earlier draft ${name ? `of ${name} ` : ""}is kept`}>
      <button type="button" onClick={() => openDraft(draft)}>
        Restore
      </button>
      <SteadyButton label="Discard" variant="danger" onPress={() => discardDraft(draft)} />
    </Notice>
  );
}
