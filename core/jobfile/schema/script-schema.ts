import type * as z from "zod";
import { formatBytes, MiB, parseBytes } from "../../base/units.ts";
import type { PythonParams } from "../../model/task/engines/python.ts";
import type { ScriptParams } from "../../model/task/engines/script.ts";
import type { Task } from "../../model/task/task.ts";
import { addProblem, fields, list, text } from "./fields.ts";
import { moduleRefSchema, moduleSource } from "./spec-schema.ts";
import { checkWasm } from "./wasm-schema.ts";

/** QuickJS and its runtime take about 2 MiB before the script starts. */
const JAVASCRIPT_MEMORY_BYTES_MIN = 8 * MiB;
/** CPython starts with its standard library in memory. */
const PYTHON_MEMORY_BYTES_MIN = 32 * MiB;

export const scriptFields = {
  File: moduleRefSchema
    .optional()
    .describe("An uploaded file, a path among the inputs, or a source"),
  Code: text(32_768).optional().describe("The script itself, in place of a File"),
  Parameters: list(text(32_768), 1024).describe("The script's arguments"),
};

export const javascriptParams: z.ZodType<ScriptParams> =
  fields(scriptFields).transform(withOneScript);

export const pythonParams: z.ZodType<PythonParams> = fields({
  ...scriptFields,
  Interpreter: moduleSource
    .optional()
    .describe("The orchestrator sets it to the fleet's interpreter"),
}).transform(({ Interpreter: _, ...params }, context) => withOneScript(params, context));

export function withOneScript<Params extends ScriptParams>(
  params: Params,
  context: z.RefinementCtx,
): Params {
  const { File, Code } = params;
  // A stored job has the File that was made from its Code. Its Code may have been edited since.
  if (Code !== undefined && typeof File !== "string") return { ...params, File: undefined };
  if (Code === undefined && File !== undefined) return params;
  return addProblem(
    context,
    "needs exactly one of File and Code",
    "Name the script's file as File, or write the script itself as Code.",
  );
}

/** Checks a script's task. Its interpreter needs `bytesMin` of memory to start. */
export function checkScript(task: Task, context: z.RefinementCtx, bytesMin: number): void {
  if (parseBytes(task.Resources.Memory) >= bytesMin) checkWasm(task, context);
  else
    addProblem(
      context,
      `a ${task.Engine.Type} task needs at least ${formatBytes(bytesMin)}`,
      "Write the size with its unit, like 128MiB.",
      ["Resources", "Memory"],
    );
}

export function checkPython(task: Task, context: z.RefinementCtx): void {
  checkScript(task, context, PYTHON_MEMORY_BYTES_MIN);
}

export function checkJavaScript(task: Task, context: z.RefinementCtx): void {
  checkScript(task, context, JAVASCRIPT_MEMORY_BYTES_MIN);
}
