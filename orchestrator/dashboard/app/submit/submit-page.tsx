import type { JSX } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { formatBytes } from "../../../../core/model/resources.ts";
import type { PlanReply, SubmitReply, ValidationReply } from "../../../api/replies/index.ts";
import { Action } from "../parts/action.tsx";
import { Card, Heading } from "../parts/layout.tsx";
import { Notice } from "../parts/notice.tsx";
import { Summary } from "../parts/summary.tsx";
import { type Call, call } from "../state/api.ts";
import { useCell } from "../state/cell.ts";
import { discardDraft, draftFiles, saveDraft, savedDraft } from "../state/draft.ts";
import { goTo, jobPath } from "../state/location.ts";
import { may } from "../state/session.ts";
import { Editor } from "./editor.tsx";
import { findJobFile } from "./job-file.ts";
import { exampleJob, jobFor } from "./templates.ts";
import { useAnswer } from "./use-answer.ts";
import { useDrop } from "./use-drop.ts";
import { requireModules, Verdict, withNamesake } from "./verdict.tsx";

const CHECK_PAUSE_MS = 300;

export function SubmitPage(): JSX.Element {
  const [text, setText] = useState(savedDraft() ?? exampleJob());
  const files = useCell(draftFiles);
  const isDragging = useDrop(take);
  const picker = useRef<HTMLInputElement>(null);
  /** New with each change. It is also the key that keeps a second click from making a second job. */
  const revision = useMemo(
    () => crypto.getRandomValues(new Uint32Array(4)).join("-"),
    [text, files],
  );
  // A dry run asks the devices, which may pay for each byte, so typing does not start one.
  const [tried, setTried] = useState<string | "next">();
  if (tried === "next") setTried(revision);
  // The fleet changes, so the same job may be tried again.
  const [round, setRound] = useState(0);

  const post = <T,>(path: string, sent: File[], more: Call): Promise<T> =>
    call(path, { method: "POST", body: formOf(text, sent), ...more });
  // The check needs only the files' names.
  const standIns = files.map(({ name }) => new File([], name));
  const check = useAnswer(
    revision,
    CHECK_PAUSE_MS,
    may("submit")
      ? async (signal) => {
          await requireModules(files);
          const reply = await post<ValidationReply>("jobs/validate", standIns, { signal });
          return withNamesake(reply, signal);
        }
      : undefined,
  );
  const isValid = check.value !== undefined && !check.isStale;
  const plan = useAnswer(
    `${revision} ${round}`,
    0,
    isValid && tried === revision
      ? (signal) => post<PlanReply>("jobs/plan", files, { signal })
      : undefined,
  );

  const edit = (next: string): void => {
    setText(next);
    saveDraft(next);
  };
  async function take(given: File[]): Promise<void> {
    const job = await findJobFile(given, text);
    const added = given.filter((file) => file !== job?.file);
    const module = added.find(({ name }) => /\.wasm$/i.test(name));
    if (job) edit(job.text);
    else if (module && (text === exampleJob() || text.trim() === "")) edit(jobFor(module.name));
    draftFiles.set([
      ...files.filter((file) => !added.some(({ name }) => name === file.name)),
      ...added,
    ]);
    setTried("next");
  }
  async function submit(): Promise<void> {
    const { JobID } = await post<SubmitReply>("jobs", files, {
      headers: { "Idempotency-Key": revision },
    });
    discardDraft();
    goTo(jobPath(JobID));
  }

  return (
    <>
      <Heading
        title="Submit a job"
        below="Drop a .wasm module or a job file, or write the job here"
      >
        <Action label="Submit" needs="submit" look="primary" run={submit} />
      </Heading>
      {!may("submit") && (
        <Notice
          tone="warn"
          title="This token may only read"
          hint="Checking and submitting a job need the role submit."
        />
      )}
      <div class="columns wide-side">
        <section class={isDragging ? "card dragging" : "card"} aria-label="Job">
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
                void take([...(currentTarget.files ?? [])]);
                currentTarget.value = "";
              }}
            />
            {files.map((file) => (
              <button
                key={file.name}
                type="button"
                class="chip"
                aria-label={`Remove ${file.name}`}
                onClick={() => draftFiles.set(files.filter((each) => each !== file))}
              >
                {file.name} <span class="muted">{formatBytes(file.size)} ×</span>
              </button>
            ))}
          </div>
          <Editor
            text={text}
            faultyLine={check.isStale ? undefined : check.problem?.body.Line}
            onChange={edit}
          />
        </section>
        <div class="stack">
          <Verdict
            check={check}
            unused={files.filter(({ name }) => !text.includes(name))}
            onUse={({ name }) => {
              edit(jobFor(name));
              setTried("next");
            }}
          />
          <Card
            title="Dry run"
            aside={
              <button
                type="button"
                disabled={!isValid}
                aria-busy={isValid && tried === revision && plan.isStale}
                onClick={() => {
                  setTried(revision);
                  setRound(round + 1);
                }}
              >
                Ask the fleet
              </button>
            }
          >
            <div class={plan.isStale && (plan.value || plan.problem) ? "stale" : undefined}>
              <p class={plan.value ? "lead" : "lead muted"}>
                {plan.value?.Message ??
                  plan.problem?.message ??
                  "See who would run it, and why the others would not. Nothing is started."}
              </p>
              {plan.value && <Summary groups={plan.value.Summary} />}
            </div>
          </Card>
        </div>
      </div>
    </>
  );
}

function formOf(text: string, files: File[]): FormData {
  const form = new FormData();
  form.append("job", new Blob([text]), "job");
  for (const file of files) form.append("file", file);
  return form;
}
