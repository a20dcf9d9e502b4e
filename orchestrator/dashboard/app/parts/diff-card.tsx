import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { diffLines } from "../../../../core/api/diff-lines.ts";
import type { DiffItem } from "../../../../core/api/replies/index.ts";
import { useRequest } from "../state/use-request.ts";
import { Card } from "./layout.tsx";
import { Problem } from "./notice.tsx";

const CLASSES_BY_SIGN: Record<string, string> = {
  "+": "added",
  "-": "removed",
  "~": "subject",
  "@": "muted",
  "\\": "muted",
};

interface DiffCardProps {
  title: string;
  /** The diff is loaded again when this changes. */
  revision: string;
  /** Absent while there is nothing to compare. */
  load?(signal: AbortSignal): Promise<{ Items: DiffItem[] }>;
}

/** A diff reads the job's files, so it is loaded only while the user has it open. */
export function DiffCard({ title, revision, load }: DiffCardProps): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const isShown = isOpen && load !== undefined;
  const { value, problem, isStale } = useRequest(
    `${revision} ${isShown}`,
    0,
    isShown ? load : undefined,
  );
  const lines = isShown && !isStale && value ? diffLines(value.Items) : undefined;
  return (
    <Card
      title={title}
      aside={
        <button
          type="button"
          aria-expanded={isOpen}
          aria-busy={isShown && isStale}
          onClick={() => setOpen(!isOpen)}
        >
          {isOpen ? "Close" : "Compare"}
        </button>
      }
    >
      {isShown && !isStale && <Problem of={problem} />}
      {lines && (
        <pre class="source diff">
          {lines.length === 0 && "Nothing differs."}
          {lines.map((line, index) => (
            <span key={index} class={CLASSES_BY_SIGN[line.charAt(0)]}>
              {line}
            </span>
          ))}
        </pre>
      )}
    </Card>
  );
}
