import type { JSX } from "preact";
import type { ApiError } from "../state/api-error.ts";
import { type Children, Empty } from "./layout.tsx";

interface NoticeProps extends Children {
  tone: string;
  title: string;
  hint?: string;
}

export function Notice({ tone, title, hint, children }: NoticeProps): JSX.Element {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <div>
        <strong>{title}</strong>
        {hint && <Hint text={hint} />}
      </div>
      {children && <div class="row">{children}</div>}
    </div>
  );
}

/** Renders the commands that a hint has in backticks as code. */
function Hint({ text }: { text: string }): JSX.Element {
  const parts = text.split(/`([^`]+)`/);
  return <p>{parts.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</p>;
}

export function Warnings({ of = [] }: { of?: string[] }): JSX.Element[] {
  return of.map((warning) => <Notice key={warning} tone="warn" title={warning} />);
}

export function Problem({ of, children }: Children & { of?: ApiError }): JSX.Element | null {
  return of ? (
    <Notice tone="bad" title={of.message} hint={of.body.Hint}>
      {children}
    </Notice>
  ) : null;
}

/** The placeholder for a page that is loading, or that failed to load. */
export function Pending({ problem }: { problem?: ApiError }): JSX.Element {
  if (!problem)
    return (
      <p class="loading" role="status">
        Loading…
      </p>
    );
  return (
    <div class="card" role="alert">
      <Empty title={problem.message}>
        <Hint text={problem.body.Hint ?? ""} />
        <p>
          See the <a href="/">fleet</a> or the <a href="/jobs">jobs</a>.
        </p>
      </Empty>
    </div>
  );
}
