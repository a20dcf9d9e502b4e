import { DunlinError, invalid } from "../../../core/base/errors.ts";
import type { Failure } from "../../../core/base/failure.ts";
import { listSome } from "../../../core/base/messages.ts";
import { FEWER_ROWS_HINT } from "../../query/merger.ts";
import type { Missing } from "./collect.ts";

const MORE_ROWS_HINT = `${FEWER_ROWS_HINT}. MaxRows (--max-rows) raises the limit on their number.`;

/** @throws if the nodes' failures are the query's own, and so leave no answer worth giving. */
export function checkFailures(missing: Missing[], hasAnswers: boolean): void {
  const failed = missing.filter(({ failure }) => failure);
  const named = (nodes: Missing[]): string =>
    listSome(
      nodes.map(({ Node }) => Node),
      3,
    );
  // An answer without the nodes that have the most rows would mislead.
  const overfull = failed.filter(({ failure }) => failure?.code === "OutputLimit");
  if (overfull[0]?.failure)
    throw new DunlinError(
      "TooLarge",
      `Query, on ${named(overfull)}: ${overfull[0].failure.message}`,
      MORE_ROWS_HINT,
    );

  const mistaken = failed.filter(({ failure }) => failure?.code === "InvalidQuery");
  const first = mistaken[0]?.failure;
  if (!hasAnswers && first && mistaken.every(({ failure }) => failure?.message === first.message))
    throw invalid(`Query, on ${named(mistaken)}: ${first.message}`, first.hint);
}

/** The error for a statement that failed in the orchestrator's sandbox. */
export function statementError(
  subject: string,
  { code, type, message, hint }: Failure,
): DunlinError {
  const text = `${subject}: ${message}`;
  if (code === "OutputLimit") return new DunlinError("TooLarge", text, MORE_ROWS_HINT);
  if (type === "InvalidRequest") return invalid(text, hint);
  if (type !== "TaskError")
    return new DunlinError("ServiceUnavailable", text, "Check the orchestrator's memory and disk.");
  return new DunlinError(
    "TooLarge",
    text,
    "A merge has fixed limits. Do more of the work in the statement that the nodes run.",
  );
}
