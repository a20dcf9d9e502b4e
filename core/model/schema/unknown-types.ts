import type { JobSpec } from "../job-spec.ts";
import type { NodeInfo } from "../node.ts";
import type { Problem } from "../problems.ts";
import { sourcesOf } from "../task.ts";
import { quote, suggest } from "../wording.ts";
import { KNOWN_TYPES } from "./spec-schema.ts";

/**
 * The engines, sources and publishers of a job that neither this version nor one of `nodes` has.
 * The schemas let them pass, because a newer agent may offer them.
 */
export function unknownTypesIn({ Tasks }: JobSpec, nodes: readonly NodeInfo[] = []): Problem[] {
  const used = {
    engine: Tasks.map(({ Engine }) => Engine),
    source: Tasks.flatMap(sourcesOf),
    publisher: Tasks.map(({ Publisher }) => Publisher),
  };
  return (["engine", "source", "publisher"] as const).flatMap((kind) =>
    [...new Set(used[kind].map(({ Type }) => Type))]
      .filter((type) => !KNOWN_TYPES[kind].includes(type))
      .filter((type) => !nodes.some((node) => node[`${kind}s`].includes(type)))
      .map((type) => ({
        message: `This version of Dunlin has no ${kind} ${quote(type)}`,
        hint: suggest(type, KNOWN_TYPES[kind]),
      })),
  );
}
