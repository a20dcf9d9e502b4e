import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import { Problem } from "../parts/notice.tsx";
import type { ApiError } from "../state/api-error.ts";

interface EditorProps {
  text: string;
  /** The validation error, which stays on the screen however long the text is. */
  problem: ApiError | undefined;
  /** The text has changed since the problem was found. */
  isStale: boolean;
  isLocked: boolean;
  onChange(text: string): void;
  /** Repeats the check, because the cause may lie outside the text, as a missing secret does. */
  onCheckAgain(): void;
}

/** The editor grows with its text, so the line numbers stay aligned. Tab moves the focus, as in any form. */
export function Editor(props: EditorProps): JSX.Element {
  const { text, problem, isStale, isLocked, onChange, onCheckAgain } = props;
  const [area, mark] = [useRef<HTMLTextAreaElement>(null), useRef<HTMLElement>(null)];
  const lines = text.split("\n");
  const faultyLine = problem?.body.Line;
  const goToLine = (line: number): void => {
    const start = lines.slice(0, line - 1).reduce((sum, { length }) => sum + length + 1, 0);
    area.current?.setSelectionRange(start, start);
    area.current?.focus({ preventScroll: true });
    mark.current?.scrollIntoView({ block: "center" });
  };
  return (
    <>
      <div class="editor">
        <pre aria-hidden="true">{lines.map((_, index) => index + 1).join("\n")}</pre>
        {faultyLine !== undefined && !isStale && (
          <mark ref={mark} style={{ "--line": faultyLine - 1 }} />
        )}
        <textarea
          ref={area}
          aria-label="The job, in YAML or JSON"
          rows={lines.length + 1}
          wrap="off"
          spellcheck={false}
          autocapitalize="off"
          readOnly={isLocked}
          value={text}
          onInput={(event) => onChange(event.currentTarget.value)}
        />
      </div>
      {problem && (
        <div class="editor-problem">
          <div class={isStale ? "stale" : undefined}>
            <Problem of={problem}>
              {faultyLine !== undefined && (
                <button type="button" disabled={isStale} onClick={() => goToLine(faultyLine)}>
                  Go to line {faultyLine}
                </button>
              )}
              <button type="button" disabled={isStale} onClick={onCheckAgain}>
                Check again
              </button>
            </Problem>
          </div>
        </div>
      )}
    </>
  );
}
