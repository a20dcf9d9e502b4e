import { parsePairs, parseSelector } from "../model/selectors.ts";
import { scriptEngineOf } from "../model/task/engines/script.ts";
import type { InputSource, Spec } from "../model/task/task.ts";

/** One module and a few options, as `dunlin run` and `/api/v1/run` take them. */
export interface QuickRun {
  /** The name of an upload, or of a ready-made module. */
  module: string;
  /** The upload's own name. Its extension tells a script from a Wasm module. */
  fileName?: string;
  /** `module` is then an image's name. */
  isImage?: boolean;
  network?: string;
  domains?: string[];
  /** Each is `PORT`, or `PORT:TARGET`. */
  ports?: string[];
  devices?: string[];
  gpu?: string;
  workdir?: string;
  args: string[];
  /** `KEY=VALUE` pairs. */
  env: string[];
  selectors: string[];
  inputs: InputSource[];
  /** Directories to keep, each named after its last part. */
  outputs?: string[];
  publisher?: Spec;
  /** It is kept running. */
  service?: boolean;
  /** On every matching node, as an ops job or a daemon. */
  all?: boolean;
  name?: string;
  namespace?: string;
  count?: string;
  priority?: string;
  queue?: string;
  pool?: string;
  preemptible?: boolean;
  jobSet?: string;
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
    Type: run.service ? (run.all ? "daemon" : "service") : run.all ? "ops" : "batch",
    Count: run.count,
    Priority: run.priority,
    Queue: run.queue,
    Pool: run.pool,
    Preemptible: run.preemptible,
    JobSet: run.jobSet,
    Labels: parsePairs(run.labels ?? []),
    Constraints: run.selectors.flatMap(parseSelector),
    Tasks: [
      {
        Name: "main",
        Engine: engineOf(run),
        Network: networkOf(run),
        Devices: run.devices,
        Env: parsePairs(run.env),
        Publisher: run.publisher,
        InputSources: run.inputs,
        ResultPaths: run.outputs?.map((Path) => ({
          Name: Path.split("/").findLast((name) => name !== "") ?? "outputs",
          Path,
        })),
        Resources: { CPU: run.cpu, Memory: run.memory, Disk: run.disk, GPU: run.gpu },
        Timeouts: { ExecutionTimeout: run.timeout, QueueTimeout: run.queueTimeout },
      },
    ],
  };
}

function engineOf(run: QuickRun): Spec {
  const { module, fileName = "", isImage, entrypoint, workdir, args: Parameters } = run;
  if (isImage) {
    const Entrypoint = entrypoint === undefined ? [] : [entrypoint];
    return {
      Type: "docker",
      Params: { Image: module, Entrypoint, Parameters, WorkingDirectory: workdir },
    };
  }
  const Source = { Type: "inline", Params: { File: module } };
  const Type = scriptEngineOf(fileName);
  if (Type) return { Type, Params: { File: { Source, Alias: fileName }, Parameters } };
  return { Type: "wasm", Params: { EntryModule: { Source }, Entrypoint: entrypoint, Parameters } };
}

/** Domains and ports each imply the type that they need. */
function networkOf({ network, domains = [], ports = [], isImage }: QuickRun): unknown {
  const implied = domains.length > 0 ? "HTTP" : ports.length > 0 && isImage ? "Bridge" : undefined;
  const Ports = ports.map((port, index) => {
    const [Static, Target] = port.split(/:(.*)/);
    return { Name: index === 0 ? "http" : `port${index + 1}`, Static, Target };
  });
  return { Type: network ?? implied, Domains: domains, Ports };
}
