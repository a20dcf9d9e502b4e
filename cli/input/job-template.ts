import { DunlinError } from "../../core/base/errors.ts";
import { quote, shellWord, shortened } from "../../core/base/messages.ts";
import { DocumentError, type Path, type Problem, placeAt } from "../../core/base/problems.ts";
import { parseText } from "../../core/jobfile/document.ts";
import type { Parsed } from "../../core/jobfile/syntax/parsed.ts";
import { parseYamlWithTabs } from "../../core/jobfile/syntax/tabs.ts";
import { type Placeholder, placeholdersIn } from "./placeholders.ts";

/** Unicode reserves these two characters for a program's internal use, and YAML reads them as plain text. */
const MARKER = /\ufdd0(\w+)\ufdd1/g;
const MARKER_RADIX = 36;

/** Finding a problem's line costs a pass over the text. */
const PROBLEMS_MAX = 100;

/**
 * Fills a job file's placeholders. The file is parsed first, with a marker in place of each one.
 * So a value can never change the file's structure, and a placeholder in a comment needs no value.
 */
export class JobTemplate {
  /** The variables that the parsed text refers to. */
  readonly usedVariables: Set<string> = new Set();
  readonly #variables: ReadonlyMap<string, string>;

  constructor(variables: ReadonlyMap<string, string>) {
    this.#variables = variables;
  }

  /** @throws a {@link DocumentError} that names each placeholder that can't be filled. */
  parse(text: string): Parsed[] {
    const placeholders = placeholdersIn(text);
    if (placeholders.length === 0) return parseText(text);
    const unfilled = new Set<Placeholder>();
    const fill = (marked: string): string =>
      marked.replace(MARKER, (marker, index: string) => {
        const placeholder = placeholders[Number.parseInt(index, MARKER_RADIX)];
        if (!placeholder) return marker;
        const value = this.#valueOf(placeholder);
        if (value === undefined) unfilled.add(placeholder);
        return value ?? marker;
      });
    const documents = parseMarked(text, placeholders).map((parsed) => ({
      ...parsed,
      value: mapText(parsed.value, fill, parsed),
    }));
    if (unfilled.size > 0) throw placeholderError(text, [...unfilled]);
    return documents;
  }

  #valueOf({ operands }: Placeholder): string | undefined {
    const values = operands.map((operand) => {
      if ("literal" in operand) return operand.literal;
      this.usedVariables.add(operand.variable);
      return this.#variables.get(operand.variable);
    });
    return values.find((value) => value) ?? values.at(-1);
  }
}

/** JSON is read as YAML here, because `"Count": {{.count}}` leaves a marker outside quotes. */
function parseMarked(text: string, placeholders: Placeholder[]): Parsed[] {
  let marked = "";
  let copied = 0;
  for (const [index, { offset, source }] of placeholders.entries()) {
    // A marker is as long as its placeholder, so that errors name the columns of the file.
    const digits = index.toString(MARKER_RADIX).padStart(source.length - 2, "0");
    marked += `${text.slice(copied, offset)}\ufdd0${digits}\ufdd1`;
    copied = offset + source.length;
  }
  try {
    return parseYamlWithTabs(marked + text.slice(copied));
  } catch (error) {
    // A line such as `{{if .debug}}` breaks the YAML, and is more useful to report than the YAML error.
    const unsupported = placeholders.filter(({ operands }) => operands.length === 0);
    throw error instanceof DunlinError && unsupported.length > 0
      ? placeholderError(text, unsupported)
      : error;
  }
}

/** Applies `fill` to every key and every text in a value. */
function mapText(
  value: unknown,
  fill: (text: string) => string,
  document: Parsed,
  path: Path = [],
): unknown {
  if (typeof value === "string") return fill(value);
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value))
    return value.map((item, index) => mapText(item, fill, document, [...path, index]));
  const entries = new Map<string, unknown>();
  for (const [typed, entry] of Object.entries(value)) {
    const key = fill(typed);
    if (entries.has(key)) {
      const message = `${quote(key)} is given twice once the variables are filled in`;
      const place = document.placeOf([...path, typed]);
      throw new DocumentError([{ message, hint: "Keep one of them.", place }]);
    }
    entries.set(key, mapText(entry, fill, document, [...path, typed]));
  }
  return Object.fromEntries(entries);
}

function placeholderError(text: string, placeholders: Placeholder[]): DocumentError {
  return new DocumentError(
    placeholders
      .sort((a, b) => a.offset - b.offset)
      .slice(0, PROBLEMS_MAX)
      .map((placeholder) => ({
        ...explain(placeholder),
        place: placeAt(text, placeholder.offset),
      })),
    { shownMax: PROBLEMS_MAX },
  );
}

function explain({ source, operands }: Placeholder): Problem {
  const last = operands.at(-1);
  return last && "variable" in last
    ? {
        message: `The variable ${shellWord(last.variable)} has no value`,
        hint: "Give each variable a value with -V NAME=VALUE, or from the environment with -E NAME. If the braces are meant for the task, add --no-template.",
      }
    : {
        message: `${shortened(source, 80)} is not a supported placeholder`,
        hint: 'Write {{.NAME}}, or {{or (index . "NAME") "default"}}. To keep braces as they are, write them like {{`{{.State.Status}}`}}, or add --no-template.',
      };
}
