import type { ComponentChildren, JSX } from "preact";
import type { ApiError } from "../state/api-error.ts";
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

/** Renders the commands that a hint has in backticks as code. */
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
  of: ApiError | undefined;
  children?: ComponentChildren;
}): JSX.Element | null {
  return of ? (
    <Notice tone="bad" title={of.message} hint={of.body.Hint}>
      {children}
    </Notice>
  ) : null;
}

/** The placeholder for a page that is loading, or that failed to load. */
export function Pending({ problem }: { problem: ApiError | undefined }): JSX.Element {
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
