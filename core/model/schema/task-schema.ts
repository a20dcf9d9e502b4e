import { z } from "zod";
import { parseDuration } from "../duration.ts";
import { invalid } from "../errors.ts";
import { formatBytes, GiB, KiB, parseBytes, parseCpu } from "../resources.ts";
import { LABEL_KEY, LABEL_KEY_HINT } from "../selectors.ts";
import { isDocker, isWasm, type Task } from "../task.ts";
import { quote } from "../wording.ts";
import { checkContainer, devicesSchema } from "./docker-schema.ts";
import {
  complain,
  fields,
  integer,
  isMap,
  list,
  matching,
  oneOf,
  parsePart,
  reading,
  text,
  textMap,
} from "./fields.ts";
import { networkSchema } from "./network-schema.ts";
import {
  engineSchema,
  environmentSchema,
  guestPathSchema,
  inputSourceSchema,
  publisherSchema,
} from "./spec-schema.ts";

const WASM_DEFAULTS = { CPU: "100m", Memory: "128MiB" };
const CONTAINER_DEFAULTS = { CPU: "250m", Memory: "256MiB" };
const WASM_MEMORY_BYTES = { min: 64 * KiB, max: 4 * GiB };
const RESULT_FILES = ["stdout", "stderr", "exitCode"];

export const nameSchema: z.ZodType<string> = matching(
  /^[^\p{Cc}\p{Cs}]{1,200}$/u,
  "a name",
  "Use up to 200 characters, on one line.",
);

/** Kept as typed. Zero means unset, as it does in Bacalhau. */
function amount(parse: (text: string) => number): z.ZodType<string | undefined> {
  return text(64)
    .transform(reading((typed) => (parse(typed) > 0 ? typed.trim() : undefined)))
    .optional();
}

const seconds: z.ZodType<number> = text(64)
  .transform(
    reading((typed) => {
      const ms = parseDuration(typed);
      if (ms % 1000 === 0) return ms / 1000;
      throw invalid(`${quote(typed)} is not whole seconds`, "Timeouts count whole seconds.");
    }),
  )
  .default(0);

const timeouts: z.ZodType<Task["Timeouts"]> = fields({
  ExecutionTimeout: seconds,
  QueueTimeout: seconds,
  TotalTimeout: seconds,
}).transform((given, context) =>
  given.TotalTimeout > 0 && given.ExecutionTimeout + given.QueueTimeout > given.TotalTimeout
    ? complain(
        context,
        "ExecutionTimeout and QueueTimeout add up to more than TotalTimeout",
        "Raise TotalTimeout, or leave it out.",
      )
    : given,
);

const resultPath: z.ZodType<Task["ResultPaths"][number]> = fields({
  Name: matching(
    new RegExp(`^(?!(\\.\\.?|${RESULT_FILES.join("|")})$)[^/\\\\\\p{Cc}\\p{Cs}]{1,60}$`, "u"),
    "a name for a result directory",
    `Use a short name without slashes, other than ${RESULT_FILES.join(", ")}.`,
  ),
  Path: guestPathSchema,
});

const exitCodeList = list(integer(0, 2 ** 32 - 1));
const anyExitCode = oneOf(["any"]);

const exitCodes: z.ZodType<Task["AllowedExitCodes"]> = z
  .unknown()
  .transform((value, context) =>
    parsePart<Task["AllowedExitCodes"]>(
      typeof value === "string" && !/^\d/.test(value) ? anyExitCode : exitCodeList,
      value,
      context,
    ),
  )
  .transform((codes) => (codes.length === 0 ? [0] : codes));

// Bacalhau's clients send a publisher with an empty type for "none named".
const publisher = z.preprocess(
  (value) => (isMap(value) && Object.values(value).every((part) => !part) ? undefined : value),
  publisherSchema.prefault({ Type: "local" }),
);

export const taskSchema: z.ZodType<Task> = fields({
  Name: nameSchema,
  Engine: engineSchema,
  Publisher: publisher.prefault({}),
  Env: environmentSchema,
  Meta: textMap(LABEL_KEY, LABEL_KEY_HINT),
  InputSources: list(inputSourceSchema, 64),
  ResultPaths: list(resultPath, 16),
  Resources: fields({
    CPU: amount(parseCpu),
    Memory: amount(parseBytes),
    Disk: amount(parseBytes),
    GPU: integer(0, 1024)
      .transform((count) => (count > 0 ? String(count) : undefined))
      .optional(),
  }).prefault({}),
  Network: networkSchema.prefault({}),
  Devices: devicesSchema,
  Timeouts: timeouts.prefault({}),
  AllowedExitCodes: exitCodes.default([0]),
}).transform((given, context) => {
  const defaults = isWasm(given.Engine) ? WASM_DEFAULTS : CONTAINER_DEFAULTS;
  const { CPU = defaults.CPU, Memory = defaults.Memory, Disk, GPU } = given.Resources;
  const Devices = given.Devices.length > 0 ? [...new Set(given.Devices)] : undefined;
  const task: Task = { ...given, Resources: { CPU, Memory, Disk, GPU }, Devices };
  checkMounts(task, context);
  if (isWasm(task.Engine)) checkWasm(task, context);
  if (isDocker(task.Engine)) checkContainer(task, context);
  return task;
});

function checkMounts({ InputSources, ResultPaths }: Task, context: z.RefinementCtx): void {
  const seen = new Set<string>();
  const claim = (kind: string, value: string | undefined, path: PropertyKey[]): void => {
    if (value === undefined) return;
    if (seen.has(`${kind} ${value}`)) {
      complain(context, `${quote(value)} is used twice`, `Give each its own ${kind}.`, path);
    }
    seen.add(`${kind} ${value}`);
  };
  InputSources.forEach(({ Target, Alias }, index) => {
    claim("path", Target, ["InputSources", index, "Target"]);
    claim("alias", Alias, ["InputSources", index, "Alias"]);
  });
  ResultPaths.forEach(({ Name, Path }, index) => {
    claim("path", Path, ["ResultPaths", index, "Path"]);
    claim("name", Name, ["ResultPaths", index, "Name"]);
  });
}

function checkWasm({ Resources, Devices, Network }: Task, context: z.RefinementCtx): void {
  if (Devices)
    complain(context, "only a container can use devices", "Use the docker engine.", ["Devices"]);
  if (Network.Type === "Bridge")
    complain(context, "only a container can be on a bridge", "Use HTTP or Full.", [
      "Network",
      "Type",
    ]);
  const bytes = parseBytes(Resources.Memory);
  const { min, max } = WASM_MEMORY_BYTES;
  if (bytes >= min && bytes <= max) return;
  complain(
    context,
    `a Wasm task has from ${formatBytes(min)} to ${formatBytes(max)}, not ${formatBytes(bytes)}`,
    bytes < min ? "Write the size with its unit, like 128MiB." : "Ask for at most 4GiB.",
    ["Resources", "Memory"],
  );
}
