import { listSome, shortened } from "../base/messages.ts";
import { formatPath, type Path } from "../base/problems.ts";

/**
 * Go template syntax that refers to a variable, whether or not it is well formed.
 * Every repetition is bounded, because the orchestrator searches whole requests with this.
 */
export const VARIABLE_REFERENCE: RegExp =
  /\{\{-?\s{0,64}(?:[a-z]{1,16}\s{1,64})?(?:\(\s{0,64})?(?:index\s{1,64}\.\s|\$?\.[\p{L}_])[^{}\n]{0,256}\}{0,2}/u;

const SHOWN_MAX = 3;
/** Warnings are plain strings in the API, so this one ends with a code that programs can match. */
const CODE = "[UnfilledPlaceholder]";
const EXPLANATION =
  "The API fills no variables, so the job keeps these braces. Write the values in their place, or use `dunlin job run -V NAME=VALUE`.";

/** Warns of a template that was sent unfilled. That is no error, since the braces may be meant for the task. */
export function placeholderWarnings(job: object): string[] {
  const places = referencesIn(job, []);
  if (places.length === 0) return [];
  return [`The job has ${listSome(places, SHOWN_MAX)}. ${EXPLANATION} ${CODE}`];
}

/** The `dunlin` command refuses unfilled variables itself, so any braces that it sends are meant for the task. */
export function withoutPlaceholderWarning(warnings: string[]): string[] {
  return warnings.filter((warning) => !warning.endsWith(CODE));
}

/** The first reference in each key and each string, with its path. */
function referencesIn(value: unknown, path: Path): string[] {
  if (typeof value === "string") {
    const [reference] = VARIABLE_REFERENCE.exec(value) ?? [];
    return reference ? [`${shortened(reference, 80)} in ${formatPath(path)}`] : [];
  }
  if (typeof value !== "object" || value === null) return [];
  if (Array.isArray(value))
    return value.flatMap((item, index) => referencesIn(item, [...path, index]));
  return Object.entries(value).flatMap(([key, entry]) => [
    ...referencesIn(key, path),
    ...referencesIn(entry, [...path, key]),
  ]);
}
