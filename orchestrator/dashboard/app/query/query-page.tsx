import type { JSX } from "preact";
import { Heading } from "../parts/layout.tsx";
import { Notice, Problem } from "../parts/notice.tsx";
import { useCell } from "../state/cell.ts";
import { defaultNamespace, may } from "../state/session.ts";
import { Answer } from "./answer.tsx";
import { type QueryDraft, queryDraft } from "./query-draft.ts";
import { useRunQuery } from "./use-run-query.ts";

export function QueryPage(): JSX.Element {
  const draft = useCell(queryDraft);
  const { reply, problem, isRunning, start, stop } = useRunQuery();
  const canRun = may("submit") && draft.Query.trim() !== "" && !isRunning;
  const run = (event: Event): void => {
    event.preventDefault();
    if (canRun) start(draft);
  };
  return (
    <>
      <Heading title="Query" below="Run SQL on the nodes' own files, and merge their rows" />
      {!may("submit") && (
        <Notice
          tone="warn"
          title="This token may only read"
          hint="A query needs the role submit."
        />
      )}
      <form
        class="card query-form"
        onSubmit={run}
        onKeyDown={(event) =>
          event.key === "Enter" && (event.ctrlKey || event.metaKey) && run(event)
        }
      >
        <div class="stack">
          <Field
            name="Query"
            label="Query, on each node"
            example="SELECT sensor, sum(value) AS total, count(*) AS n FROM readings GROUP BY sensor"
            rows={4}
          />
          <Field
            name="Merge"
            label="Merge, over the table results (optional)"
            example="SELECT sensor, 1.0 * sum(total) / sum(n) AS mean FROM results GROUP BY sensor"
            rows={4}
          />
        </div>
        <div class="stack">
          <Field
            name="Tables"
            label="Tables, one on each line"
            example={"readings=/var/lib/sensors/*.csv\nreadings.Decimal=,"}
            rows={4}
          />
          <div class="query-options">
            <Field name="Selector" label="Selector" example="site=oslo" />
            <Field name="QueueTimeout" label="Wait for offline nodes" example="0s" />
            <Field name="Namespace" label="Namespace" example={defaultNamespace() ?? "default"} />
          </div>
        </div>
        <div class="row">
          <button type="submit" class="primary" disabled={!canRun} aria-busy={isRunning}>
            Run
          </button>
          {isRunning && (
            <button type="button" onClick={stop}>
              Stop
            </button>
          )}
          <span class="muted" role="status">
            {isRunning ? "Waiting for the nodes…" : "or press Ctrl+Enter"}
          </span>
        </div>
      </form>
      <Problem of={problem} />
      {reply && <Answer key={reply.JobID} reply={reply} />}
    </>
  );
}

interface FieldProps {
  name: keyof QueryDraft;
  label: string;
  example: string;
  /** With this, the field has at least so many lines, and grows with its text. */
  rows?: number;
}

function Field({ name, label, example, rows }: FieldProps): JSX.Element {
  const value = useCell(queryDraft)[name];
  const common = {
    id: `query-${name}`,
    value,
    placeholder: example,
    spellcheck: false,
    autocapitalize: "off",
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) =>
      queryDraft.set({ ...queryDraft.value, [name]: currentTarget.value }),
  } as const;
  return (
    <div class="field">
      <label for={common.id}>{label}</label>
      {rows ? (
        <textarea {...common} rows={Math.max(rows, value.split("\n").length)} />
      ) : (
        <input {...common} />
      )}
    </div>
  );
}
