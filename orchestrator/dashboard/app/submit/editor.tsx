import type { JSX } from "preact";

interface EditorProps {
  text: string;
  faultyLine: number | undefined;
  onChange(text: string): void;
}

/** It grows with its text, so the numbers stay beside their lines. Tab leaves it, as in any form. */
export function Editor({ text, faultyLine, onChange }: EditorProps): JSX.Element {
  const lineCount = text.split("\n").length;
  return (
    <div class="editor">
      <pre aria-hidden="true">
        {Array.from({ length: lineCount }, (_, index) => index + 1).join("\n")}
      </pre>
      {faultyLine !== undefined && <mark style={{ "--line": faultyLine - 1 }} />}
      <textarea
        aria-label="The job, in YAML or JSON"
        rows={lineCount + 1}
        wrap="off"
        spellcheck={false}
        autocapitalize="off"
        value={text}
        onInput={(event) => onChange(event.currentTarget.value)}
      />
    </div>
  );
}
