import { quote, suggest } from "../../core/base/messages.ts";
import type { Path, Problem } from "../../core/base/problems.ts";
import { KNOWN_TYPES } from "../../core/jobfile/schema/spec-schema.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import { hasLifecycleTasks } from "../../core/model/task/lifecycle.ts";
import { type Spec, sourcesOf } from "../../core/model/task/task.ts";

type Kind = keyof typeof KNOWN_TYPES;

/**
 * Reports a job's engines, sources and publishers that are neither in this version nor in `offered`.
 * The schemas accept them, because a newer agent may have them.
 */
export function unknownTypesIn(
  { Tasks, Steps }: JobSpec,
  offered?: Record<Kind, readonly string[]>,
): Problem[] {
  if (Steps)
    return Steps.flatMap((step, index) =>
      unknownTypesIn(step, offered).map(({ path = [], ...problem }) => ({
        ...problem,
        path: ["Steps", index, ...path],
      })),
    );
  return Tasks.flatMap((task, index) => {
    const check = (kind: Kind, { Type }: Spec, field: Path): Problem[] => {
      const known = [...new Set([...KNOWN_TYPES[kind], ...(offered?.[kind] ?? [])])];
      if (known.includes(Type)) return [];
      const message = `This version of Dunlin has no ${kind} ${quote(Type)}${offered ? ", and no node offers it" : ""}`;
      // A spec has its main task first, so an index would not be the job file's.
      const path = hasLifecycleTasks({ Tasks }) ? ["Tasks"] : ["Tasks", index, ...field, "Type"];
      return [{ message, hint: suggest(Type, known), path }];
    };
    return [
      ...check("engine", task.Engine, ["Engine"]),
      // The sources of a Wasm task's modules come after those of its inputs.
      ...sourcesOf(task).flatMap((source, at) =>
        check(
          "source",
          source,
          at < task.InputSources.length
            ? ["InputSources", at, "Source"]
            : source === task.Stdin?.Source
              ? ["Stdin", "Source"]
              : ["Engine", "Params"],
        ),
      ),
      ...check("publisher", task.Publisher, ["Publisher"]),
    ];
  });
}
