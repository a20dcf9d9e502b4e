import type * as z from "zod";
import type { EngineType } from "../../model/task/engines/engines.ts";
import type { Spec, Task } from "../../model/task/task.ts";
import { checkContainer, dockerParams } from "./docker-schema.ts";
import { checkFiles, filesParams } from "./files-schema.ts";
import { checkJavaScript, checkPython, javascriptParams, pythonParams } from "./script-schema.ts";
import { typedSpec } from "./spec-schema.ts";
import { checkSql, sqlParams } from "./sql-schema.ts";
import { checkWasm, wasmParams } from "./wasm-schema.ts";

interface EngineRules {
  params: z.ZodType;
  /** Reports the task's other fields that the engine can't support. */
  check(task: Task, context: z.RefinementCtx): void;
}

const ENGINES = new Map<string, EngineRules>(
  Object.entries({
    wasm: { params: wasmParams, check: checkWasm },
    javascript: { params: javascriptParams, check: checkJavaScript },
    python: { params: pythonParams, check: checkPython },
    sql: { params: sqlParams, check: checkSql },
    files: { params: filesParams, check: checkFiles },
    docker: { params: dockerParams, check: checkContainer },
  } satisfies Record<EngineType, EngineRules>),
);

export const engineSchema: z.ZodType<Spec> = typedSpec(
  Object.fromEntries([...ENGINES].map(([type, { params }]) => [type, params])),
);

export function checkEngine(task: Task, context: z.RefinementCtx): void {
  ENGINES.get(task.Engine.Type)?.check(task, context);
}
