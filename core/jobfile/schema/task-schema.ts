import * as z from "zod";
import { parseDuration } from "../../base/duration.ts";
import { invalid } from "../../base/errors.ts";
import { quote, suggest } from "../../base/messages.ts";
import { MEMBERS_MAX } from "../../model/gang.ts";
import { descriptorOf } from "../../model/task/engines/engines.ts";
import { LIFECYCLES, RESTART_POLICIES, type Task } from "../../model/task/task.ts";
import { devicesSchema } from "./docker-schema.ts";
import { checkEngine, engineSchema } from "./engine-schema.ts";
import {
  addProblem,
  duration,
  either,
  fields,
  freeTextMap,
  integer,
  isMap,
  list,
  matching,
  oneOf,
  reading,
  text,
} from "./fields.ts";
import { outlined } from "./json-schema.ts";
import { networkSchema } from "./network-schema.ts";
import { resourcesSchema } from "./resources-schema.ts";
import {
  environmentSchema,
  guestPathSchema,
  inputSourceSchema,
  publisherSchema,
} from "./spec-schema.ts";
import { stdinSchema } from "./stdin-schema.ts";

const RESULT_FILES = ["stdout", "stderr", "exitCode"];

export const nameSchema: z.ZodType<string> = matching(
  /^[^\p{Cc}\p{Cs}]{1,200}$/u,
  "a name",
  "Use up to 200 characters, on one line.",
);

const seconds: z.ZodType<number> = outlined(text(64), () => ({ type: ["integer", "string"] }))
  .transform(
    reading((typed) => {
      const ms = parseDuration(typed);
      if (ms % 1000 === 0) return ms / 1000;
      throw invalid(`${quote(typed)} is not whole seconds`, "Timeouts count whole seconds.");
    }),
  )
  .default(0);

const timeouts: z.ZodType<Task["Timeouts"]> = fields({
  ExecutionTimeout: seconds.describe(
    "From the start of a run; by default TotalTimeout, or else an hour",
  ),
  QueueTimeout: seconds.describe("How long it may wait for a node"),
  TotalTimeout: seconds.describe("From its submission to its end"),
}).transform((given, context) =>
  given.TotalTimeout > 0 && given.ExecutionTimeout + given.QueueTimeout > given.TotalTimeout
    ? addProblem(
        context,
        "ExecutionTimeout and QueueTimeout add up to more than TotalTimeout",
        "Raise TotalTimeout, or leave it out.",
      )
    : given,
);

/**
 * Bacalhau joins the name to the result's root, so `/outputs` and `./outputs/` both mean `outputs`.
 * Only that plain name is stored, so no archive, S3 key or agent ever sees a slash.
 */
const resultName = text().transform(
  reading((typed) => {
    const [name = "", ...deeper] = typed
      .trim()
      .split("/")
      .filter((part) => part !== "" && part !== ".");
    const isPlain = /^[^\\\p{Cc}\p{Cs}]{1,60}$/u.test(name) && name === name.trim();
    if (isPlain && deeper.length === 0 && !["..", ...RESULT_FILES].includes(name)) return name;
    throw invalid(
      `${quote(typed)} is not a name for a result directory`,
      `Use the short name of one directory, other than ${RESULT_FILES.join(", ")}.`,
    );
  }),
);

const resultPath: z.ZodType<Task["ResultPaths"][number]> = fields({
  Name: resultName.describe("The directory's name in the result"),
  Path: guestPathSchema.describe("Where the task writes it"),
});

const exitCodes: z.ZodType<Task["AllowedExitCodes"]> = either(
  (value) => typeof value === "string" && !/^\d/.test(value),
  oneOf(["any"]),
  list(integer(0, 2 ** 32 - 1)).transform((codes) => (codes.length === 0 ? [0] : codes)),
);

// Bacalhau's clients send a publisher with an empty type for "none named".
const publisher = z.preprocess(
  (value) => (isMap(value) && Object.values(value).every((part) => !part) ? undefined : value),
  publisherSchema.prefault({ Type: "local" }),
);

const healthCheck = fields({
  Type: oneOf(["HTTP", "TCP"]).describe(
    "HTTP needs a status below 400, and TCP a connection that stays open",
  ),
  Port: text(64).optional().describe("The Name of one of the task's ports; by default the first"),
  Path: matching(/^\/[!-~]{0,1024}$/, "a URL's path", "Write it like /healthz.")
    .optional()
    .describe("For HTTP, such as /healthz"),
  Deadline: duration
    .default("5m")
    .describe("The task fails unless it has passed by then; 5m by default"),
  UnhealthyAfter: duration
    .optional()
    .describe(
      "Once it has passed, the task is restarted if it fails for this long; 30s by default",
    ),
});

export const taskSchema: z.ZodType<Task> = fields({
  Name: nameSchema.describe("In a gang, also the role's name"),
  Lifecycle: oneOf(LIFECYCLES)
    .optional()
    .describe("Runs it before, beside or after the main task, on the same node"),
  Count: integer(1, MEMBERS_MAX).optional().describe("In a gang, how many members have this role"),
  RestartPolicy: oneOf(RESTART_POLICIES)
    .optional()
    .describe("In a gang, when a member is started again"),
  Engine: engineSchema.describe("What runs the task, and its program"),
  Publisher: publisher.prefault({}).describe("Where results go; local by default"),
  Env: environmentSchema.describe("A value may be secret:NAME or env:NAME"),
  Meta: freeTextMap().describe("Notes of your own"),
  InputSources: list(inputSourceSchema, 64).describe("Each is mounted at its Target"),
  Stdin: stdinSchema.optional().describe("What the task reads as its standard input"),
  ResultPaths: list(resultPath, 16).describe("Writable directories whose content is published"),
  Resources: resourcesSchema.prefault({}).describe("What is reserved for it on its node"),
  Network: networkSchema.prefault({}).describe("None by default. HTTP reaches only the Domains"),
  Devices: devicesSchema.describe("Paths on the node, for a container"),
  Timeouts: timeouts.prefault({}).describe("Seconds, or durations such as 1h30m"),
  AllowedExitCodes: exitCodes.default([0]).describe("The exit codes that count as success"),
  HealthCheck: healthCheck.optional().describe("How a node tells that a service works"),
}).transform((given, context) => {
  const { defaults } = descriptorOf(given.Engine);
  const { CPU = defaults.CPU, Memory = defaults.Memory, Disk, ...others } = given.Resources;
  const Devices = given.Devices.length > 0 ? [...new Set(given.Devices)] : undefined;
  const ports = (given.Network.Ports ?? []).map(({ Name }) => Name);
  const HealthCheck = given.HealthCheck && {
    ...given.HealthCheck,
    Port: given.HealthCheck.Port ?? ports[0] ?? "",
  };
  const task: Task = {
    ...given,
    Resources: { CPU, Memory, Disk, ...others },
    Devices,
    HealthCheck,
  };
  if (HealthCheck && !ports.includes(HealthCheck.Port))
    addProblem(
      context,
      "needs the Name of one of the task's Network.Ports",
      suggest(HealthCheck.Port, ports),
      ["HealthCheck", "Port"],
    );
  checkMounts(task, context);
  checkEngine(task, context);
  return task;
});

function checkMounts({ InputSources, ResultPaths }: Task, context: z.RefinementCtx): void {
  const seen = new Set<string>();
  const checkUnique = (kind: string, value: string | undefined, path: PropertyKey[]): void => {
    if (value === undefined) return;
    if (seen.has(`${kind} ${value}`)) {
      addProblem(context, `${quote(value)} is used twice`, `Give each its own ${kind}.`, path);
    }
    seen.add(`${kind} ${value}`);
  };
  InputSources.forEach(({ Target, Alias }, index) => {
    checkUnique("path", Target, ["InputSources", index, "Target"]);
    checkUnique("alias", Alias, ["InputSources", index, "Alias"]);
  });
  ResultPaths.forEach(({ Name, Path }, index) => {
    checkUnique("path", Path, ["ResultPaths", index, "Path"]);
    checkUnique("name", Name, ["ResultPaths", index, "Name"]);
  });
}
