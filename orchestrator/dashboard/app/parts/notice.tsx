import type { ComponentChildren, JSX } from "preact";
import type { Refusal } from "../state/refusal.ts";
import { Empty } from "./layout.tsx";

interface NoticeProps {
  tone: string;
  title: string;
  hint?: string;
  children?: ComponentChildren;
}

export function Notice({ tone, title, hint, children }: NoticeProps): JSX.Element {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <div>
        <strong>{title}</strong>
        {hint && (
          <p>
            <Hint text={hint} />
          </p>
        )}
      </div>
      {children && <div class="row">{children}</div>}
    </div>
  );
}

/** Hints have their commands in backticks. */
function Hint({ text }: { text: string }): JSX.Element {
  return (
    <>
      {text
        .split(/`([^`]+)`/)
        .map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}
    </>
  );
}

export function Problem({
  of,
  children,
}: {
  of: Refusal | undefined;
  children?: ComponentChildren;
}): JSX.Element | null {
  return of ? (
    <Notice tone="bad" title={of.message} hint={of.body.Hint}>
      {children}
    </Notice>
  ) : null;
}

/** Stands in for a page that has nothing to show yet. */
export function Pending({ problem }: { problem: Refusal | undefined }): JSX.Element {
  if (!problem)
    return (
      <p class="loading" role="status">
        Loading…
      </p>
    );
  return (
    <div class="card" role="alert">
      <Empty title={problem.message}>
        <p>
          <Hint text={problem.body.Hint ?? ""} />
        </p>
        <p>
          See the <a href="/">fleet</a> or the <a href="/jobs">jobs</a>.
        </p>
      </Empty>
    </div>
  );
}
