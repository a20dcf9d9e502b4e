import * as z from "zod";
import { parseDuration } from "../../base/duration.ts";
import { invalid } from "../../base/errors.ts";
import { wrongField } from "../../base/problems.ts";
import { checkCron, checkTimeZone } from "../../model/cron.ts";
import type { UpdatePolicy, UpdateWindow } from "../../model/job-spec.ts";
import {
  DEFAULT_NAMESPACE,
  isLongRunning,
  isPerNode,
  JOB_TYPES,
  type JobSpec,
  NOTIFICATION_TYPES,
  PLACEMENTS,
} from "../../model/job-spec.ts";
import { DEFAULT_GRACE_PERIOD } from "../../model/queue.ts";
import { DEFAULT_UPDATE } from "../../model/rollout.ts";
import {
  CONSTRAINTS_MAX,
  type Constraint,
  checkConstraint,
  LABEL_KEY,
  LABEL_KEY_HINT,
  LABEL_VALUE_LENGTH_MAX,
  type Labels,
  OPERATORS,
  parseConstraint,
} from "../../model/selectors.ts";
import { TAINT_EFFECTS, type Toleration } from "../../model/taints.ts";
import { TASKS_MAX } from "../../model/task/lifecycle.ts";
import { hostAccessOf, type Task } from "../../model/task/task.ts";
import { asBacalhauReads } from "./bacalhau-leniency.ts";
import {
  addProblem,
  boundedList,
  checkDuration,
  duration,
  either,
  fields,
  flag,
  freeTextMap,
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
import { checkNoRoles, gangSchema, readGang } from "./gang-schema.ts";
import { outlined } from "./json-schema.ts";
import { withMainTaskFirst } from "./lifecycle-schema.ts";
import { checkDeletion, resultWarnings } from "./result-checks.ts";
import { webUrl } from "./storage-schema.ts";
import { nameSchema, taskSchema } from "./task-schema.ts";
import { checkTrigger, triggerSchema } from "./trigger-schema.ts";
import {
  checkWorkflowFields,
  linkSteps,
  readStep,
  STEP_FIELDS,
  STEPS_MAX,
} from "./workflow-schema.ts";

const COUNT_MAX = 1000;
export const NAMED_NODES_MAX = 256;
const GRACE_MS_MAX = 3_600_000;

/** What the orchestrator adds to a job, ignored so that a fetched job can be posted back. */
const SERVER_FIELDS = [
  "ID",
  "State",
  "Version",
  "Revision",
  "CreateTime",
  "ModifyTime",
  "Rollout",
  "Warnings",
  "Position",
  "StepRuns",
];
const RESERVED_META_PREFIX = "bacalhau.org/";

export const labelsSchema: z.ZodType<Labels> = textMap(
  LABEL_KEY,
  LABEL_KEY_HINT,
  text(LABEL_VALUE_LENGTH_MAX),
);

export const namespaceSchema: z.ZodType<string> = matching(
  /^[A-Za-z0-9][\w.-]{0,127}$/,
  "a namespace",
  "Use up to 128 letters, digits, dots, dashes and underscores.",
);

export const queueNameSchema: z.ZodType<string> = matching(
  /^[A-Za-z0-9][\w.-]{0,62}$/,
  "a name for a queue or a pool",
  "Use up to 63 letters, digits, dots, dashes and underscores.",
);

export const prioritySchema: z.ZodType<number> = integer(-(2 ** 31), 2 ** 31 - 1);

const constraintFields: z.ZodType<Constraint> = fields({
  Key: matching(LABEL_KEY, "a label's key", LABEL_KEY_HINT).describe("A node's label"),
  Operator: oneOf(OPERATORS).describe("How the label is compared with Values"),
  Values: list(text(LABEL_VALUE_LENGTH_MAX)).describe("What the label is compared with"),
}).transform(reading(checkConstraint));

const constraint: z.ZodType<Constraint> = either(
  (value) => typeof value === "string",
  z.string().transform(reading(parseConstraint)),
  constraintFields,
);

export const waveSizeSchema: z.ZodType<string> = matching(
  /^([1-9]\d{0,4}|([1-9]\d?|100)%)$/,
  "a number or a percentage",
  "Write it like 5 or 10%.",
);

/** A node looks at its clock about twice a minute, so it could miss a shorter window. */
const WINDOW_LENGTH = { min: "1m", max: "31d" };

const updateWindow: z.ZodType<UpdateWindow> = fields({
  Cron: text(256).transform(reading(checkCron)).describe("When each window opens"),
  Length: duration
    .transform((length, context) => {
      const { min, max } = WINDOW_LENGTH;
      const ms = parseDuration(length);
      if (ms >= parseDuration(min) && ms <= parseDuration(max)) return length;
      return addProblem(
        context,
        `is not from ${min} to ${max}`,
        "Write it with its unit, like 2h.",
      );
    })
    .describe("How long each window stays open, such as 2h"),
  TimeZone: text(64)
    .transform(reading(checkTimeZone))
    .default("UTC")
    .describe("An IANA name; UTC by default"),
});

const update: z.ZodType<UpdatePolicy> = fields({
  Canary: integer(0, COUNT_MAX)
    .default(DEFAULT_UPDATE.Canary)
    .describe("How many copies must be healthy before the first wave; 0 skips that step"),
  MaxParallel: waveSizeSchema
    .default(DEFAULT_UPDATE.MaxParallel)
    .describe("The size of a wave, such as 5 or 10%"),
  HealthyAfter: duration
    .default(DEFAULT_UPDATE.HealthyAfter)
    .describe("How long a task must stay up, or keep passing its HealthCheck"),
  AutoRevert: flag
    .default(DEFAULT_UPDATE.AutoRevert)
    .describe("If false, a failing version pauses the rollout"),
  MonitorFor: duration
    .optional()
    .describe(
      "How long after the last wave a failure still counts; by default ten times HealthyAfter, at most 1h",
    ),
  Window: updateWindow
    .optional()
    .describe("Nodes download a new version at once, and switch to it only at these times"),
});

const toleration: z.ZodType<Toleration> = fields({
  Key: matching(LABEL_KEY, "a taint's key", LABEL_KEY_HINT).describe("The taint's key"),
  Value: text(256).optional().describe("If absent, any value is tolerated"),
  Effect: oneOf(TAINT_EFFECTS).optional().describe("If absent, any effect is tolerated"),
});

const knownJobType: z.ZodType<JobSpec["Type"]> = oneOf(JOB_TYPES);

const jobType: z.ZodType<JobSpec["Type"]> = outlined(z.unknown(), (writer) =>
  writer.of(knownJobType),
).transform((type, context) =>
  type === undefined
    ? addProblem(
        context,
        "is missing",
        "Write Type: batch to run it once, or ops, service, daemon or workflow.",
      )
    : parsePart(knownJobType, type, context),
);

function unlessEmpty<T>(all: T[]): T[] | undefined {
  return all.length > 0 ? all : undefined;
}

const JOB_FIELDS = {
  Name: nameSchema.optional().describe("A name in use makes a new version of that job"),
  Namespace: namespaceSchema.optional().describe("Job names are unique within a namespace"),
  Type: jobType.describe(
    "batch runs to its end, ops once on each node; a service and a daemon are kept up; a workflow runs its Steps",
  ),
  Count: integer(0, COUNT_MAX).default(1).describe("Partitions, or replicas"),
  Priority: prioritySchema.default(0).describe("Higher goes first among its queue's waiting jobs"),
  Queue: queueNameSchema.optional().describe("Queues share the fleet by their weights"),
  Pool: queueNameSchema.optional().describe("The nodes whose label Pool has this value"),
  Placement: oneOf(PLACEMENTS).optional().describe("On the emptiest nodes, or on the fullest"),
  Preemptible: flag
    .transform((is) => is || undefined)
    .optional()
    .describe("The job may be stopped to free capacity, and then waits again"),
  GracePeriod: duration
    .optional()
    .describe("How long a task has to end once it is told to stop; 10s by default"),
  Gang: gangSchema.optional().describe("Its tasks are roles, whose members start together"),
  Labels: freeTextMap(text(LABEL_VALUE_LENGTH_MAX)).describe(
    "Lists of jobs can be filtered by these",
  ),
  Meta: freeTextMap().describe("Notes of your own"),
  Constraints: list(constraint, CONSTRAINTS_MAX).describe(
    "Conditions on a node's labels. All must hold",
  ),
  Nodes: boundedList(text(256), 1, NAMED_NODES_MAX)
    .transform((names) => [...new Set(names)].sort())
    .optional()
    .describe("The names of the only nodes that an ops job or a daemon runs on"),
  Retry: fields({
    Attempts: integer(0, 100).default(0).describe("The number of retries; 0 by default"),
    Backoff: duration.default("5s").describe("The pause before each retry; 5s by default"),
  })
    .prefault({})
    .describe("Further tries after the task's own failure"),
  Disconnect: fields({
    ReplaceAfter: text(64)
      .transform(reading((typed) => (/^never$/i.test(typed) ? "never" : checkDuration(typed))))
      .optional()
      .describe("How long a silent node keeps its work, or never"),
  })
    .prefault({})
    .describe("What becomes of its work when a node loses its link"),
  Update: update.optional().describe("How a new version of a service or a daemon is rolled out"),
  Trigger: triggerSchema.optional().describe("Runs it on a schedule, or for each MQTT message"),
  JobSet: matching(LABEL_KEY, "a job set's name", LABEL_KEY_HINT)
    .optional()
    .describe("Jobs that are watched as one"),
  Notifications: list(
    fields({
      On: oneOf(NOTIFICATION_TYPES).describe("When to call"),
      URL: webUrl.describe("An address that --allow-webhook permits"),
    }),
    8,
  )
    .transform(unlessEmpty)
    .describe("Signed webhooks"),
  TTLAfterFinished: duration.optional().describe("Removes the job this long after its end"),
  Tolerations: list(toleration, 16)
    .transform(unlessEmpty)
    .describe("The taints that it may run beside"),
  Tasks: list(taskSchema, TASKS_MAX).describe(
    "The main task and any with a Lifecycle, or the roles of a gang",
  ),
};

export const stepFields = fields({ ...JOB_FIELDS, ...STEP_FIELDS });

export const jobFields = fields(
  {
    ...JOB_FIELDS,
    Steps: boundedList(stepFields, 1, STEPS_MAX)
      .optional()
      .describe("A workflow's steps. Each is a batch or ops job"),
  },
  SERVER_FIELDS,
);

type GivenJob = Omit<z.infer<typeof jobFields>, "Steps">;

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
export function readSubmission(
  document: unknown,
  namespace: string = DEFAULT_NAMESPACE,
): Submission {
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
  const warnings: string[] = [];
  const job = asBacalhauReads(Job, (warning) => warnings.push(warning));
  const given = validate(jobFields, job, "Job", isWrapped ? ["Job"] : []);
  const { Steps, ...own } = given;
  if ((own.Type === "workflow") !== (Steps !== undefined))
    throw wrongField(
      ["Steps"],
      Steps ? "is for a workflow" : "is missing",
      "Write Type: workflow, and list a batch or ops job for each step.",
    );
  const spec = Steps
    ? workflowOf(own, Steps, namespace, warnings)
    : jobOf(own, namespace, warnings);
  return { spec, force: Force, warnings };
}

function workflowOf(
  given: GivenJob,
  steps: z.infer<typeof stepFields>[],
  namespace: string,
  warnings: string[],
): JobSpec {
  const spec = {
    ...given,
    Namespace: given.Namespace ?? namespace,
    Disconnect: { ReplaceAfter: given.Disconnect.ReplaceAfter ?? defaultReplaceAfter(given, []) },
  } as JobSpec;
  checkWorkflowFields(spec);
  const Steps = steps.map((step, index) =>
    readStep(index, step, spec.Namespace, () => jobOf(step, spec.Namespace, warnings)),
  );
  return { ...spec, Steps: linkSteps(Steps) };
}

function jobOf(given: GivenJob, namespace: string, warnings: string[]): JobSpec {
  if (given.Tasks.length === 0)
    throw wrongField(["Tasks"], "is missing", "Add Tasks, each with a Name and an Engine.");
  return withMainTaskFirst({ ...given, Tasks: given.Tasks as JobSpec["Tasks"] }, (Tasks) =>
    specOf({ ...given, Tasks }, namespace, warnings),
  );
}

function specOf(
  given: GivenJob & Pick<JobSpec, "Tasks">,
  namespace: string,
  warnings: string[],
): JobSpec {
  const { Tasks } = given;
  const [task, ...otherTasks] = Tasks;
  if (!given.Gang) checkNoRoles(given);
  const gang = given.Gang && readGang(given.Gang, given);
  const meta = Object.entries(given.Meta).filter(([key]) => !key.startsWith(RESERVED_META_PREFIX));
  if (meta.length < Object.keys(given.Meta).length) {
    warnings.push(`Meta keys under ${RESERVED_META_PREFIX} are reserved, and were dropped.`);
  }
  const spec: JobSpec = {
    ...given,
    Namespace: given.Namespace ?? namespace,
    Count: countOf(given, warnings),
    Meta: Object.fromEntries(meta),
    Update: updateOf(given, task),
    Disconnect: {
      ReplaceAfter: given.Disconnect.ReplaceAfter ?? defaultReplaceAfter(given, Tasks),
    },
    GracePeriod: gracePeriodOf(given),
    Gang: undefined,
    Tasks: [
      isLongRunning(given) && !given.Trigger ? withoutTimeLimits(task, warnings) : task,
      ...otherTasks,
    ],
    ...gang,
  };
  if (spec.Nodes && !isPerNode(spec))
    throw wrongField(
      ["Nodes"],
      "is for an ops job or a daemon",
      "Set Type to ops to run once on each of them, or to daemon to keep running there.",
    );
  checkTrigger(spec);
  for (const each of spec.Tasks) {
    const alone: JobSpec = { ...spec, Count: each.Count ?? spec.Count, Tasks: [each] };
    checkDeletion(alone);
    warnings.push(...resultWarnings(alone).filter((warning) => !warnings.includes(warning)));
  }
  return spec;
}

function gracePeriodOf({
  Preemptible,
  GracePeriod,
}: Pick<JobSpec, "Preemptible" | "GracePeriod">): string | undefined {
  if (parseDuration(GracePeriod ?? "0") > GRACE_MS_MAX)
    throw wrongField(
      ["GracePeriod"],
      "is longer than an hour",
      "Other work may wait that long for the node, so shorten it.",
    );
  return GracePeriod ?? (Preemptible ? DEFAULT_GRACE_PERIOD : undefined);
}

function updateOf(
  job: Pick<JobSpec, "Type" | "Update">,
  { HealthCheck }: Task,
): UpdatePolicy | undefined {
  if (isLongRunning(job)) return job.Update ?? DEFAULT_UPDATE;
  if (!job.Update && !HealthCheck) return undefined;
  throw wrongField(
    job.Update ? ["Update"] : ["Tasks", 0, "HealthCheck"],
    "is for a service or a daemon",
    "Leave it out, or change the Type.",
  );
}

function countOf({ Type, Count }: Pick<JobSpec, "Type" | "Count">, warnings: string[]): number {
  if (isPerNode({ Type }) && Count > 1) {
    throw wrongField(
      ["Count"],
      `${Type} jobs run once on each matching node`,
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

/** A per-node job can't move, and a second copy that writes or drives a device could do harm. */
function defaultReplaceAfter(job: Pick<JobSpec, "Type">, tasks: Task[]): string {
  const mayDoHarm = tasks.some((task) => hostAccessOf(task) === "write" || task.Devices);
  return isPerNode(job) || mayDoHarm ? "never" : "5m";
}
