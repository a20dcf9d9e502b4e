import { z } from "zod";
import { parseDuration } from "../duration.ts";
import { invalid } from "../errors.ts";
import { DEFAULT_NAMESPACE, isEndless, isPerNode, JOB_TYPES, type JobSpec } from "../job.ts";
import { placeholdersIn } from "../key-template.ts";
import {
  CONSTRAINTS_MAX,
  type Constraint,
  checkConstraint,
  LABEL_KEY,
  LABEL_KEY_HINT,
  type Labels,
  OPERATORS,
} from "../selectors.ts";
import type { S3PublisherParams } from "../storage.ts";
import { hostAccessOf, type Task } from "../task.ts";
import {
  complain,
  fields,
  flag,
  integer,
  isMap,
  list,
  matching,
  oneOf,
  parsePart,
  reading,
  text,
  textMap,
  validate,
} from "./fields.ts";
import { nameSchema, taskSchema } from "./task-schema.ts";

const COUNT_MAX = 1000;

/** What the orchestrator adds to a job, ignored so that a fetched job can be posted back. */
const SERVER_FIELDS = ["ID", "State", "Version", "Revision", "CreateTime", "ModifyTime"];
const RESERVED_META_PREFIX = "bacalhau.org/";

export const labelsSchema: z.ZodType<Labels> = textMap(LABEL_KEY, LABEL_KEY_HINT, text(256));

export const namespaceSchema: z.ZodType<string> = matching(
  /^[A-Za-z0-9][\w.-]{0,127}$/,
  "a namespace",
  "Use up to 128 letters, digits, dots, dashes and underscores.",
);

const constraint: z.ZodType<Constraint> = fields({
  Key: matching(LABEL_KEY, "a label's key", LABEL_KEY_HINT),
  Operator: oneOf(OPERATORS),
  Values: list(text(256)),
}).transform(reading(checkConstraint));

function checkDuration(typed: string): string {
  parseDuration(typed);
  return typed.trim();
}

const jobType: z.ZodType<JobSpec["Type"]> = z
  .unknown()
  .transform((type, context) =>
    type === undefined
      ? complain(
          context,
          "is missing",
          "Write Type: batch to run it once, or ops, service or daemon.",
        )
      : parsePart(oneOf(JOB_TYPES), type, context),
  );

const jobFields = fields(
  {
    Name: nameSchema.optional(),
    Namespace: namespaceSchema.default(DEFAULT_NAMESPACE),
    Type: jobType,
    Count: integer(0, COUNT_MAX).default(1),
    Priority: integer(-(2 ** 31), 2 ** 31 - 1).default(0),
    Labels: labelsSchema,
    Meta: textMap(LABEL_KEY, LABEL_KEY_HINT),
    Constraints: list(constraint, CONSTRAINTS_MAX),
    Retry: fields({
      Attempts: integer(0, 100).default(0),
      Backoff: text(64).transform(reading(checkDuration)).default("5s"),
    }).prefault({}),
    Disconnect: fields({
      ReplaceAfter: text(64)
        .transform(reading((typed) => (/^never$/i.test(typed) ? "never" : checkDuration(typed))))
        .optional(),
    }).prefault({}),
    Tasks: z.array(z.unknown()).min(1).max(16).pipe(z.array(taskSchema)),
  },
  SERVER_FIELDS,
);

// Bacalhau's clients add the ignored fields to every write. Credential holds a secret.
const envelope = fields({ Job: z.unknown(), Force: flag.default(false) }, [
  "Namespace",
  "IdempotencyToken",
  "Credential",
  "Headers",
  "Executions",
  "History",
]);

export interface Submission {
  spec: JobSpec;
  /** Makes a new version even if nothing changed. */
  force: boolean;
  warnings: string[];
}

/** Validates a job, bare or wrapped in `Job`, and fills in its defaults. */
export function readSubmission(document: unknown): Submission {
  if (!isMap(document)) {
    throw invalid(
      document === undefined ? "The job is empty" : "The job is not a map of fields",
      "Send JSON or YAML with at least Type and Tasks.",
    );
  }
  const isWrapped = Object.keys(document).some((key) => key.toLowerCase() === "job");
  const { Job, Force } = isWrapped
    ? validate(envelope, document, "The request")
    : { Job: document, Force: false };
  const given = validate(jobFields, Job, "Job");

  const warnings: string[] = [];
  const [task, ...extraTasks] = given.Tasks as JobSpec["Tasks"];
  if (extraTasks.length > 0) warnings.push(`Only the first task, ${task.Name}, runs.`);
  const meta = Object.entries(given.Meta).filter(([key]) => !key.startsWith(RESERVED_META_PREFIX));
  if (meta.length < Object.keys(given.Meta).length) {
    warnings.push(`Meta keys under ${RESERVED_META_PREFIX} are reserved, and were dropped.`);
  }
  const spec: JobSpec = {
    ...given,
    Count: countOf(given, warnings),
    Meta: Object.fromEntries(meta),
    Disconnect: { ReplaceAfter: given.Disconnect.ReplaceAfter ?? defaultReplaceAfter(given, task) },
    Tasks: [isEndless(given) ? withoutTimeLimits(task, warnings) : task],
  };
  if (sharesOneKey(spec)) {
    warnings.push(
      "Its results may overwrite each other. Put {executionID} in the publisher's Key.",
    );
  }
  return { spec, force: Force, warnings };
}

function sharesOneKey(spec: JobSpec): boolean {
  const { Type, Params } = spec.Tasks[0].Publisher;
  if (Type !== "s3" || (spec.Count <= 1 && !isPerNode(spec))) return false;
  const { Key, Encoding } = Params as S3PublisherParams;
  const distinct = [
    "executionID",
    ...(isPerNode(spec) ? [] : ["partitionIndex"]),
    ...(spec.Type === "batch" ? [] : ["nodeID", "nodeName"]),
  ];
  return (
    !(Encoding === "gzip" && Key.endsWith("/")) &&
    !placeholdersIn(Key).some((name) => distinct.includes(name))
  );
}

function countOf({ Type, Count }: Pick<JobSpec, "Type" | "Count">, warnings: string[]): number {
  if (isPerNode({ Type }) && Count > 1) {
    throw invalid(
      `Count: ${Type} jobs run once on each matching node`,
      "Leave Count out, and choose nodes with Constraints.",
    );
  }
  if (Type === "batch" && Count === 0) warnings.push("Count 0 was taken as 1.");
  return Type === "service" ? Count : Count || 1;
}

function withoutTimeLimits(task: Task, warnings: string[]): Task {
  const { ExecutionTimeout, TotalTimeout } = task.Timeouts;
  if (ExecutionTimeout + TotalTimeout > 0) {
    warnings.push(
      "A service or a daemon runs until it is stopped, so ExecutionTimeout and TotalTimeout were dropped.",
    );
  }
  return { ...task, Timeouts: { ...task.Timeouts, ExecutionTimeout: 0, TotalTimeout: 0 } };
}

/** No other node can stand in for a per-node job, and a second copy that writes or drives a device could do harm. */
function defaultReplaceAfter(job: Pick<JobSpec, "Type">, task: Task): string {
  return isPerNode(job) || hostAccessOf(task) === "write" || task.Devices ? "never" : "5m";
}
