import { parsePairs, parseSelector } from "./selectors.ts";
import type { InputSource, Spec } from "./task.ts";

/** One module and a few options, as `dunlin run` and `/api/v1/run` take them. */
export interface QuickRun {
  /** The name of an upload, or of a ready-made module. */
  module: string;
  args: string[];
  /** `KEY=VALUE` pairs. */
  env: string[];
  selectors: string[];
  inputs: InputSource[];
  /** Directories to keep, each named after its last part. */
  outputs?: string[];
  publisher?: Spec;
  /** On every matching node, as an ops job. */
  all?: boolean;
  name?: string;
  namespace?: string;
  count?: string;
  priority?: string;
  labels?: string[];
  entrypoint?: string;
  cpu?: string;
  memory?: string;
  disk?: string;
  timeout?: string;
  queueTimeout?: string;
}

/** The job document that a quick run stands for. It is validated like any other. */
export function quickJob(run: QuickRun): unknown {
  return {
    Name: run.name,
    Namespace: run.namespace,
    Type: run.all ? "ops" : "batch",
    Count: run.count,
    Priority: run.priority,
    Labels: parsePairs(run.labels ?? []),
    Constraints: run.selectors.flatMap(parseSelector),
    Tasks: [
      {
        Name: "main",
        Engine: {
          Type: "wasm",
          Params: {
            EntryModule: { Source: { Type: "inline", Params: { File: run.module } } },
            Entrypoint: run.entrypoint,
            Parameters: run.args,
          },
        },
        Env: parsePairs(run.env),
        Publisher: run.publisher,
        InputSources: run.inputs,
        ResultPaths: run.outputs?.map((Path) => ({
          Name: Path.split("/").findLast((name) => name !== "") ?? "outputs",
          Path,
        })),
        Resources: { CPU: run.cpu, Memory: run.memory, Disk: run.disk },
        Timeouts: { ExecutionTimeout: run.timeout, QueueTimeout: run.queueTimeout },
      },
    ],
  };
}
