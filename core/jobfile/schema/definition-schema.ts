import type * as z from "zod";
import { invalid } from "../../base/errors.ts";
import { intendedWord, quote } from "../../base/messages.ts";
import { wrongField } from "../../base/problems.ts";
import { JOB_TYPES } from "../../model/job-spec.ts";
import { DEFAULT_QUEUE_SETTINGS } from "../../model/queue.ts";
import type { Resources } from "../../model/resources.ts";
import { fields, isMap, matching, validate } from "./fields.ts";
import { queueNameSchema } from "./job-schema.ts";
import { QUEUE_FIELDS } from "./queue-schema.ts";

/** The documents that `dunlin apply` takes: jobs, queues, and the name of the apply set. */

export type DefinitionKind = "job" | "queue" | "apply-set";

const TYPES: readonly string[] = [...JOB_TYPES, "queue", "apply-set"];

/** A queue's file gives all of its settings, so a field that it leaves out has its default. */
export interface QueueDefinition {
  Name: string;
  Weight: number;
  Quota: Partial<Resources>;
  Namespaces: string[];
}

export const applySetNameSchema: z.ZodType<string> = matching(
  /^[A-Za-z0-9][\w.-]{0,127}$/,
  "a name for an apply set",
  "Use up to 128 letters, digits, dots, dashes and underscores.",
);

const queueFields = fields({ Name: queueNameSchema, ...QUEUE_FIELDS }, ["Type"]);
const applySetFields = fields({ Name: applySetNameSchema }, ["Type"]);

export function readQueue(document: unknown): QueueDefinition {
  const {
    Name,
    Weight,
    Quota = {},
    Namespaces = [],
  } = validate(queueFields, document, "The queue");
  return { Name, Weight: Weight ?? DEFAULT_QUEUE_SETTINGS.weight, Quota, Namespaces };
}

export function readApplySetName(document: unknown): string {
  return validate(applySetFields, document, "The apply set").Name;
}

/**
 * What a document is meant to be, or nothing for other YAML and JSON, such as a `package.json`.
 * A job with a mistake must still count as one, or `--prune` would take it for deleted.
 */
export function kindOf(document: unknown): DefinitionKind | undefined {
  if (!isMap(document)) return holdsDefinition(document) ? "job" : undefined;
  const field = (name: string): unknown =>
    Object.entries(document).find(([key]) => key.toLowerCase() === name)?.[1];
  const typed = field("type");
  const type = typeof typed === "string" ? typed.toLowerCase() : "";
  if (type === "queue" || type === "apply-set") return type;
  const isJob =
    TYPES.includes(type) ||
    ["Type", "Tasks", "Steps"].some((key) => key in document) ||
    (typed !== undefined && (field("tasks") ?? field("steps")) !== undefined) ||
    /"engine":\{/i.test(JSON.stringify(field("tasks") ?? field("steps") ?? "")) ||
    kindOf(field("job")) !== undefined ||
    holdsDefinition(document);
  return isJob ? "job" : undefined;
}

/** Whether a job or a queue lies anywhere in a document, such as in a list or under `jobs:`. */
function holdsDefinition(document: unknown): boolean {
  const text = JSON.stringify(document ?? null);
  const hasTask = /"tasks":\[/i.test(text) && /"engine":\{/i.test(text);
  return hasTask || /"Type":"(queue|apply-set)"/.test(text);
}

/** Explains the mistakes for which a job's own errors would mislead. */
export function checkIsOneJob(document: unknown): void {
  if (Array.isArray(document))
    throw invalid(
      "The document is a list",
      "Make each job and queue a document of its own, with a line of --- between them.",
    );
  const type = isMap(document) ? document.Type : undefined;
  if (typeof type !== "string") return;
  const meant = intendedWord(type, ["queue", "apply-set"]);
  if (meant)
    throw wrongField(["Type"], `${quote(type)} is not a known value`, `Did you mean ${meant}?`);
}

/** Whether a text that can't be parsed has the words of a definition. */
export function resemblesDefinition(text: string): boolean {
  const knownType = new RegExp(`\\btype["']? {0,8}:? {0,8}["']?(${TYPES.join("|")})\\b`, "i");
  // Other tools' files have `Type` and `Engine` too, but below the top level.
  return /(^(Type|Engine)|\b(Tasks|Steps))["']? {0,8}:/m.test(text) || knownType.test(text);
}
