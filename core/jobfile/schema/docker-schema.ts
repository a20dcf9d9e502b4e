import type * as z from "zod";
import { formatBytes, MiB, parseBytes } from "../../base/units.ts";
import type { DockerParams, Task } from "../../model/task/task.ts";
import { addProblem, fields, list, matching, reading, text } from "./fields.ts";
import { checkReference, registryLoginSchema } from "./reference-schema.ts";

const LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?";
const HOST = String.raw`(?:${LABEL}(?:\.${LABEL})*|\[[0-9A-Fa-f:]+\])(?::\d{1,5})?`;
const NAME = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";

/** Docker's own grammar, in which a path has up to 255 characters. */
const IMAGE = new RegExp(
  `^(?=.{1,400}$)(?:${HOST}/)?(?![^:@]{256})${NAME}(?:/${NAME})*(?::\\w[\\w.-]{0,127})?(?:@sha256:[0-9a-f]{64})?$`,
);

const sizeText = text(64).transform(
  reading((size: string) => {
    parseBytes(size);
    return size;
  }),
);

const words = list(text(32_768), 1024);

export const dockerParams: z.ZodType<DockerParams> = fields({
  Image: matching(
    IMAGE,
    "an image's name",
    "Write it in lower case, like ubuntu:24.04 or registry.example.com/team/app:1.2.",
  ).describe("Such as ubuntu:24.04"),
  Entrypoint: words.describe("In place of the image's entrypoint"),
  Parameters: words.describe("In place of the image's command"),
  EnvironmentVariables: list(
    text(32_768)
      .transform((pair, context) =>
        /^(?!DUNLIN_|BACALHAU_)[\w.][\w.-]* *=/.test(pair)
          ? pair
          : addProblem(context, "is not NAME=value", "DUNLIN_ and BACALHAU_ names are reserved."),
      )
      .transform(reading((pair) => pair.replace(/(?<==).*/s, checkReference))),
  ).describe("Each is NAME=value, and overrides the task's Env"),
  Credentials: registryLoginSchema.optional().describe("For a private registry"),
  WorkingDirectory: matching(/^\//, "an absolute path", "Write it like /app.")
    .optional()
    .describe("An absolute path in the container"),
  ShmSize: sizeText
    .optional()
    .describe("The size of /dev/shm; half of Resources.Memory by default"),
});

export const devicesSchema: z.ZodType<string[]> = list(
  matching(
    /^(\/(?!\.\.?(\/|$))[^/]+)+$/,
    "a device's path",
    "Write it like /dev/video0 or /dev/serial/by-id/NAME.",
  ),
  16,
);

/** Docker refuses a smaller memory limit. */
const MEMORY_BYTES_MIN = 6 * MiB;

export function checkContainer(
  { Engine, Network, Resources, InputSources, ResultPaths }: Task,
  context: z.RefinementCtx,
): void {
  if (parseBytes(Resources.Memory) < MEMORY_BYTES_MIN)
    addProblem(
      context,
      `a container needs at least ${formatBytes(MEMORY_BYTES_MIN)}`,
      "Write the size with its unit, like 256MiB.",
      ["Resources", "Memory"],
    );
  const { ShmSize } = Engine.Params as DockerParams;
  const shmBytes = ShmSize === undefined ? undefined : parseBytes(ShmSize);
  if (shmBytes !== undefined && (shmBytes < MiB || shmBytes > parseBytes(Resources.Memory)))
    addProblem(
      context,
      `must be from 1 MiB to the task's memory, which is ${formatBytes(parseBytes(Resources.Memory))}`,
      "Files in /dev/shm count as memory. Write a size like 512MiB, and raise Resources.Memory to hold it.",
      ["Engine", "Params", "ShmSize"],
    );
  if (Network.Ports && (Network.Type === "None" || Network.Type === "HTTP"))
    addProblem(
      context,
      "a container's ports need Type Bridge, Host or Full",
      "Set Network.Type to Bridge.",
      ["Network"],
    );
  if (
    InputSources.some(({ Target }) => Target === "/") ||
    ResultPaths.some(({ Path }) => Path === "/")
  )
    addProblem(
      context,
      "nothing can be mounted at / in a container",
      "Use a directory such as /in.",
    );
}
