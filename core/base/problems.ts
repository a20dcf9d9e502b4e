import { DunlinError, type Place } from "./errors.ts";
import { listSome } from "./messages.ts";

const PROBLEMS_SHOWN_MAX = 5;

export type Path = readonly PropertyKey[];

/** One problem in a document. The schema supplies its path, and the parser its position. */
export interface Problem {
  message: string;
  hint: string;
  path?: Path;
  place?: Place;
}

/** All the problems in a document. The message lists the first few. */
export class DocumentError extends DunlinError {
  readonly problems: readonly Problem[];

  /** `isTerse` leaves positions out of the message, for a document of only one line. */
  constructor(
    problems: readonly Problem[],
    { isTerse = false, shownMax = PROBLEMS_SHOWN_MAX } = {},
  ) {
    const messages = problems.map(({ message, place }) =>
      place && !isTerse ? `${message} (line ${place.line}, column ${place.column})` : message,
    );
    const hints = new Set(problems.slice(0, shownMax).map(({ hint }) => hint));
    super("ValidationError", listSome(messages, shownMax, "; "), [...hints].join(" "), {
      place: problems[0]?.place,
    });
    this.problems = problems;
  }
}

export function wrongField(path: Path, problem: string, hint: string): DocumentError {
  return new DocumentError([{ message: `${formatPath(path)}: ${problem}`, hint, path }]);
}

export function wrongText(place: Place, message: string, hint: string): DocumentError {
  return new DocumentError([{ message, hint, place }]);
}

export function placeAt(text: string, offset: number): Place {
  let [line, start] = [1, 0];
  for (let at = text.indexOf("\n"); at >= 0 && at < offset; at = text.indexOf("\n", at + 1)) {
    line++;
    start = at + 1;
  }
  return { line, column: offset - start + 1 };
}

export function formatPath(path: Path): string {
  return path
    .map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key).slice(0, 80)}`))
    .join("")
    .replace(/^\./, "");
}
