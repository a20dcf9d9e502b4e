import { invalid } from "../base/errors.ts";
import { parsePairs, parseSelector } from "../model/selectors.ts";
import { scriptEngineOf } from "../model/task/engines/script.ts";
import { isJobSource } from "../model/task/job-source.ts";
import { OCI_PREFIX } from "../model/task/oci.ts";
import type { InputSource, Spec } from "../model/task/task.ts";

/** One module and a few options, as `dunlin run` and `/api/v1/run` take them. */
export interface QuickRun {
  /** The name of an upload or of a ready-made module, or an `oci://` reference. */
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
  gpuVendor?: string;
  gpuModel?: string;
  gpuMemory?: string;
  /** Custom resources, as `NAME=COUNT` pairs. */
  resource?: string[];
  workdir?: string;
  args: string[];
  /** `KEY=VALUE` pairs. */
  env: string[];
  selectors: string[];
  inputs: InputSource[];
  /** Directories to keep, each named after its last part. */
  outputs?: string[];
  publisher?: Spec;
  /** The task is kept running until its job is stopped. */
  service?: boolean;
  /** On every matching node, as an ops job or a daemon. */
  all?: boolean;
  /** On each of these nodes, as an ops job or a daemon. */
  nodes?: string[];
  /** The name of the upload that is the task's standard input. */
  stdin?: string;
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
  programName?: string;
  cpu?: string;
  memory?: string;
  disk?: string;
  timeout?: string;
  queueTimeout?: string;
}

/** The job document that a quick run stands for. It is validated like any other. */
export function quickJob(run: QuickRun): Record<string, unknown> {
  const Engine = engineOf(run);
  checkOptions(run, Engine);
  const Nodes = run.nodes?.length ? run.nodes : undefined;
  const isPerNode = run.all || Nodes !== undefined;
  return {
    Name: run.name,
    Namespace: run.namespace,
    Type: run.service ? (isPerNode ? "daemon" : "service") : isPerNode ? "ops" : "batch",
    Count: run.count,
    Priority: run.priority,
    Queue: run.queue,
    Pool: run.pool,
    Preemptible: run.preemptible,
    JobSet: run.jobSet,
    Labels: parsePairs(run.labels ?? []),
    Constraints: run.selectors.flatMap(parseSelector),
    Nodes,
    Tasks: [
      {
        Name: "main",
        Engine,
        Network: networkOf(run),
        Devices: run.devices,
        Env: parsePairs(run.env),
        Publisher: run.publisher,
        InputSources: run.inputs,
        Stdin: run.stdin === undefined ? undefined : { File: run.stdin },
        ResultPaths: run.outputs?.map((Path) => ({
          Name: Path.split("/").findLast((name) => name !== "") ?? "outputs",
          Path,
        })),
        Resources: {
          CPU: run.cpu,
          Memory: run.memory,
          Disk: run.disk,
          GPU: run.gpu,
          GPUVendor: run.gpuVendor,
          GPUModel: run.gpuModel,
          GPUMemory: run.gpuMemory,
          Custom: run.resource?.length ? parsePairs(run.resource) : undefined,
        },
        Timeouts: { ExecutionTimeout: run.timeout, QueueTimeout: run.queueTimeout },
      },
    ],
  };
}

export type Program = Pick<QuickRun, "module" | "fileName" | "isImage">;

/** A workflow in which each further program runs once, with the results of the one before at `/in`. */
export function quickWorkflow(
  first: QuickRun,
  later: Program[],
  isPartialAllowed?: boolean,
): Record<string, unknown> & { Steps: { Name: string }[] } {
  const { env, outputs, cpu, memory, disk, timeout, queueTimeout, publisher } = first;
  const shared = {
    env,
    outputs,
    cpu,
    memory,
    disk,
    timeout,
    queueTimeout,
    args: [],
    selectors: [],
  };
  const names: string[] = [];
  // A source that names a step reads that step, so no step may have the name of a job that is read.
  const sources = first.inputs.map(({ Source }) => Source);
  const taken = new Set(sources.filter(isJobSource).map(({ Params }) => Params.Job));
  const Steps = [first, ...later].map((program, index) => {
    const stem = /[A-Za-z0-9][\w-]{0,50}/.exec(program.fileName ?? "")?.[0] ?? "step";
    let name = stem;
    for (let number = index + 1; taken.has(name); number++) name = `${stem}-${number}`;
    taken.add(name);
    names.push(name);
    const inputs = [{ Source: { Type: "job", Params: { Job: names[index - 1] } }, Target: "/in" }];
    const run = index === 0 ? first : { ...program, ...shared, inputs };
    const job = quickJob({ ...run, publisher: index === later.length ? publisher : undefined });
    return {
      ...job,
      Name: name,
      JobSet: undefined,
      AllowPartial: index > 0 && isPartialAllowed,
    };
  });
  const { Name, Namespace, Priority, Queue, Pool, JobSet, Labels } = quickJob(first);
  return { Name, Namespace, Type: "workflow", Priority, Queue, Pool, JobSet, Labels, Steps };
}

/** Refuses options that would otherwise be ignored. */
function checkOptions(run: QuickRun, { Type }: Spec): void {
  if (run.all && run.nodes?.length)
    throw invalid("The nodes are chosen in two ways", "Name the nodes, or ask for all of them.");
  if (Type === "docker" && run.programName !== undefined)
    throw invalid("A container takes no program name", "Choose its program with --entrypoint.");
  if (Type === "docker" || Type === "wasm") return;
  const options = [
    [run.entrypoint, "entrypoint", "It runs from its first line."],
    [run.programName, "program name", "It sees the name of its file."],
    [run.workdir, "working directory", "It starts in /, so give it whole paths."],
    [
      run.gpu ?? run.gpuVendor ?? run.gpuModel ?? run.gpuMemory,
      "GPU",
      "Only a container can use one.",
    ],
  ];
  for (const [value, name, reason] of options)
    if (value !== undefined)
      throw invalid(`A script takes no ${name}`, `${reason} Leave the option out.`);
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
  const isArtifact = module.startsWith(OCI_PREFIX);
  const Type = isArtifact ? undefined : scriptEngineOf(fileName);
  if (Type) return { Type, Params: { File: { Source, Alias: fileName }, Parameters } };
  return {
    Type: "wasm",
    Params: {
      EntryModule: isArtifact ? module : { Source },
      Entrypoint: entrypoint,
      ProgramName: run.programName,
      Parameters,
    },
  };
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
