import type { JSX } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { formatBytes } from "../../../../core/base/units.ts";
import { Heading } from "../parts/layout.tsx";
import { Notice, Pending, Problem } from "../parts/notice.tsx";
import { SteadyButton } from "../parts/steady-button.tsx";
import { useCell } from "../state/cell.ts";
import {
  type Draft,
  discardDraft,
  drafts,
  newDraft,
  openDraft,
  revised,
  saveDraft,
} from "../state/draft.ts";
import { useLibraries } from "../state/libraries.ts";
import { may } from "../state/session.ts";
import { type RequestState, useRequest } from "../state/use-request.ts";
import { type Check, checkDraft } from "./check.ts";
import { CheckResult, UnusedFile } from "./check-result.tsx";
import { DraftChanges } from "./draft-changes.tsx";
import { DryRun } from "./dry-run.tsx";
import { Editor } from "./editor.tsx";
import { jobNameIn } from "./file-slots.ts";
import { addFiles } from "./files.ts";
import { exampleJob } from "./templates.ts";
import { useDrop } from "./use-drop.ts";
import { useSubmit } from "./use-submit.ts";

const CHECK_PAUSE_MS = 300;

export function SubmitPage(): JSX.Element {
  const { isLoaded, problem } = useLibraries();
  return isLoaded ? <SubmitForm /> : <Pending problem={problem} />;
}

function SubmitForm(): JSX.Element {
  const { current, earlier } = useCell(drafts);
  const example = useMemo(() => newDraft(exampleJob()), []);
  const draft = current ?? example;
  const [dropped, setDropped] = useState<string>();
  const take = async (files: File[]): Promise<void> => {
    await addFiles(files, draft);
    setDropped(drafts.value.current?.revision);
  };
  const isDragging = useDrop(take);
  const check = useRequest(
    draft.revision,
    CHECK_PAUSE_MS,
    may("submit") ? (signal) => checkDraft(draft, signal) : undefined,
  );
  const { submit, isBusy, problem } = useSubmit(draft);
  // A dry run that ignored an attached file would describe a different job than the user intends.
  const isValid = !check.isStale && check.value?.unused.length === 0;

  return (
    <>
      <Heading
        title="Submit a job"
        below="Drop a script, a .wasm module or a job file, or write the job here"
      />
      {!may("submit") && (
        <Notice
          tone="warn"
          title="This token may only read"
          hint="Checking and submitting a job need the role submit."
        />
      )}
      {earlier.map((each) => (
        <EarlierDraft key={each.revision} draft={each} />
      ))}
      <div class="columns wide-side">
        <section class={isDragging ? "card dragging" : "card"} aria-label="Job">
          <Files draft={draft} onChoose={take} />
          <Editor
            text={draft.text}
            problem={check.problem}
            isStale={check.isStale}
            isLocked={isBusy}
            onChange={(text) => saveDraft(revised(draft, { text, isTyped: true }))}
            onCheckAgain={() => saveDraft(revised(draft, {}))}
          />
        </section>
        <div class="stack beside-editor">
          <div class={check.isStale ? "stack stale" : "stack"} inert={check.isStale}>
            {check.value && <CheckResult check={check.value} draft={draft} />}
            {check.value?.unused.map((file) => (
              <UnusedFile key={file.name} file={file} draft={draft} />
            ))}
          </div>
          {!check.isStale && !check.value?.conflict && <Problem of={problem} />}
          <SteadyButton
            label="Submit"
            variant="primary"
            disabledReason={disabledReasonOf(check)}
            isBusy={isBusy}
            onPress={() => check.value && submit(check.value)}
          />
          {check.value?.Replaces && <DraftChanges draft={draft} isValid={isValid} />}
          <DryRun draft={draft} isValid={isValid} wanted={dropped} />
        </div>
      </div>
    </>
  );
}

/** Why the draft can't be submitted, if it can't. */
function disabledReasonOf({ value, problem, isStale }: RequestState<Check>): string | undefined {
  if (!may("submit")) return "This needs the role submit";
  if (isStale) return "The job is being checked";
  if (problem) return problem.message;
  if (value?.conflict) return "The draft would overwrite a newer version";
  return value?.unused[0] && `The job does not use ${value.unused[0].name}`;
}

function Files({ draft, onChoose }: { draft: Draft; onChoose(files: File[]): void }): JSX.Element {
  const picker = useRef<HTMLInputElement>(null);
  const remove = (file: File): void =>
    saveDraft(revised(draft, { files: draft.files.filter((each) => each !== file) }));
  return (
    <div class="drop">
      <span>Drop files here, or</span>
      <button type="button" onClick={() => picker.current?.click()}>
        Choose files
      </button>
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ currentTarget }) => {
          onChoose([...(currentTarget.files ?? [])]);
          currentTarget.value = "";
        }}
      />
      {draft.files.map((file) => (
        <button
          key={file.name}
          type="button"
          class="chip"
          aria-label={`Remove ${file.name}`}
          onClick={() => remove(file)}
        >
          {file.name} <span class="muted">{formatBytes(file.size)} ×</span>
        </button>
      ))}
    </div>
  );
}

/** Offers to restore a draft that was replaced in the editor. */
function EarlierDraft({ draft }: { draft: Draft }): JSX.Element {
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
