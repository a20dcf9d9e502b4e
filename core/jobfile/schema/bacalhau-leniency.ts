import { formatPath, type Path } from "../../base/problems.ts";
import { prefixOf } from "../../model/task/storage.ts";
import { isMap } from "./fields.ts";

/**
 * Bacalhau ignores unknown fields, so its docs and examples have some that do nothing. Those fields
 * are dropped here with a warning, before validation. Any other unknown field is an error.
 */

type Warn = (warning: string) => void;
type Change = (value: unknown, path: Path, warn: Warn) => unknown;

/** A step is a key in any case, `*` for each entry of a list, or a test that a map must pass. */
type Step = string | ((map: Record<string, unknown>) => boolean);

const ENGINE_PARAMS: Step[] = ["Engine", hasType("docker", "wasm"), "Params"];

/** Each route starts at a task. */
const TASK_CHANGES: [route: Step[], change: Change][] = [
  [["Annotations"], drop("Put notes in the task's Meta.")],
  [[...ENGINE_PARAMS, "Meta"], drop("Put notes in the task's Meta.")],
  [
    ["Publisher", hasType("local"), "Params", "TargetPath"],
    drop("Download the results with `dunlin job get`."),
  ],
  [
    ["InputSources", "*", "Source", hasType("s3"), "Params", namesOneObject, "Filter"],
    drop("The Key names one object. End it with / or * to filter the objects under it."),
  ],
  [[...ENGINE_PARAMS, "Entrypoint"], fillEmptyArguments],
  [[...ENGINE_PARAMS, "Parameters"], fillEmptyArguments],
  [[...ENGINE_PARAMS, "EnvironmentVariables", "*"], warnOfSpaces],
];

/** A copy of the job as Bacalhau would read it. Values of the wrong shape are left for the schemas. */
export function asBacalhauReads(job: unknown, warn: Warn): unknown {
  const changes = TASK_CHANGES.flatMap(([route, change]): typeof TASK_CHANGES => [
    [["Tasks", "*", ...route], change],
    [["Steps", "*", "Tasks", "*", ...route], change],
  ]);
  return changes.reduce(
    (value, [route, change]) => changeAt(value, route, (found, path) => change(found, path, warn)),
    job,
  );
}

function changeAt(
  value: unknown,
  [step, ...rest]: Step[],
  change: (value: unknown, path: Path) => unknown,
  path: Path = [],
): unknown {
  if (step === undefined) return change(value, path);
  if (step === "*")
    return Array.isArray(value)
      ? value.map((item, index) => changeAt(item, rest, change, [...path, index]))
      : value;
  if (!isMap(value)) return value;
  if (typeof step === "function") return step(value) ? changeAt(value, rest, change, path) : value;
  const key = keyIn(value, step);
  if (key === undefined) return value;
  const { [key]: entry, ...others } = value;
  const changed = changeAt(entry, rest, change, [...path, step]);
  return changed === undefined ? others : { ...value, [key]: changed };
}

function keyIn(map: Record<string, unknown>, name: string): string | undefined {
  return Object.keys(map).find((key) => key.toLowerCase() === name.toLowerCase());
}

function textIn(map: Record<string, unknown>, name: string): string {
  const value = map[keyIn(map, name) ?? name];
  return typeof value === "string" ? value : "";
}

function hasType(...types: string[]): Step {
  return (map) => types.includes(textIn(map, "Type").trim().toLowerCase());
}

function namesOneObject(params: Record<string, unknown>): boolean {
  return prefixOf(textIn(params, "Key")) === undefined;
}

function drop(hint: string): Change {
  return (value, path, warn) => {
    // Bacalhau's clients send an empty value for a field that is not set.
    if (value) warn(`${formatPath(path)} has no effect, and was dropped. ${hint}`);
    return undefined;
  };
}

function fillEmptyArguments(list: unknown, path: Path, warn: Warn): unknown {
  if (!Array.isArray(list) || !list.includes(null)) return list;
  warn(
    `${formatPath([...path, list.indexOf(null)])} has no value, so the task gets an empty argument. Write "" if you mean that, and put null, ~ or text that starts with # in quotes.`,
  );
  return list.map((item) => item ?? "");
}

function warnOfSpaces(pair: unknown, path: Path, warn: Warn): unknown {
  if (typeof pair === "string" && /^[^=]* =/.test(pair))
    warn(
      `${formatPath(path)} has a space before its =, which becomes part of the variable's name. Write NAME=value.`,
    );
  return pair;
}
