import type * as z from "zod";
import { formatBytes, GiB, KiB, parseBytes } from "../../base/units.ts";
import type { WasmParams } from "../../model/task/engines/wasm.ts";
import type { Task } from "../../model/task/task.ts";
import { addProblem, fields, list, text } from "./fields.ts";
import { environmentSchema, moduleRefSchema } from "./spec-schema.ts";

const WASM_MEMORY_BYTES = { min: 64 * KiB, max: 4 * GiB };

export const wasmParams: z.ZodType<WasmParams> = fields({
  EntryModule: moduleRefSchema.describe(
    "An uploaded file, builtin:NAME, an oci:// reference, a path among the inputs, or a source",
  ),
  Entrypoint: text(256).default("_start").describe("The export to call; _start by default"),
  ProgramName: text(256).optional().describe("The module's argv[0]; empty by default"),
  Parameters: list(text(32_768), 1024).describe("The module's arguments"),
  EnvironmentVariables: environmentSchema.describe("The task's Env overrides these"),
  ImportModules: list(moduleRefSchema, 16).describe(
    "Modules that others import from, in the same forms as EntryModule",
  ),
});

export function checkWasm({ Resources, Devices, Network }: Task, context: z.RefinementCtx): void {
  if (Devices)
    addProblem(context, "only a container can use devices", "Use the docker engine.", ["Devices"]);
  if (Network.Type === "Bridge")
    addProblem(context, "only a container can be on a bridge", "Use HTTP or Full.", [
      "Network",
      "Type",
    ]);
  const bytes = parseBytes(Resources.Memory);
  const { min, max } = WASM_MEMORY_BYTES;
  if (bytes >= min && bytes <= max) return;
  addProblem(
    context,
    `a Wasm task has from ${formatBytes(min)} to ${formatBytes(max)}, not ${formatBytes(bytes)}`,
    bytes < min ? "Write the size with its unit, like 128MiB." : "Ask for at most 4GiB.",
    ["Resources", "Memory"],
  );
}
