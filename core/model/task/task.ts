import { GiB, MiB, parseBytes, parseCpu } from "../../base/units.ts";
import type { GpuFilter, GpuVendor } from "../gpus.ts";
import type { Network } from "../net/network.ts";
import type { Counts, Resources } from "../resources.ts";
import type { DockerParams } from "./engines/docker.ts";
import { descriptorOf, imageOf, modulesOf } from "./engines/engines.ts";
import type { WasmParams } from "./engines/wasm.ts";
import type { InputSource, ModuleRef, ModuleSource, Spec } from "./spec.ts";

export type { DockerParams, InputSource, ModuleRef, ModuleSource, Spec, WasmParams };

/** `File` names an upload, and lasts only until the orchestrator has stored it. */
export type InlineParams =
  | { URL: string; WasmFeatures?: string[] }
  | { Blob: string; Size: number; MediaType: string; WasmFeatures?: string[] }
  | { File: string; MediaType?: string };

export interface LocalParams {
  SourcePath: string;
  ReadWrite: boolean;
  CreateAs: "noCreate" | "dir" | "file";
  /** Deletes the files that a run has copied into its result, once the result is stored. */
  DeleteOncePublished?: boolean;
}

export interface Task {
  Name: string;
  /** When the task runs, relative to the main task, which has none. */
  Lifecycle?: Lifecycle;
  Engine: Spec;
  Publisher: Spec;
  Env: Record<string, string>;
  Meta: Record<string, string>;
  InputSources: InputSource[];
  /** The file that each run reads as its standard input. */
  Stdin?: { Source: Spec };
  ResultPaths: { Name: string; Path: string }[];
  Resources: {
    CPU: string;
    Memory: string;
    Disk?: string;
    GPU?: string;
    GPUVendor?: GpuVendor;
    GPUModel?: string;
    GPUMemory?: string;
    Custom?: Counts;
  };
  Network: Network;
  /** Paths on the node, for a container. */
  Devices?: string[];
  /** Seconds; 0 means unset. */
  Timeouts: { ExecutionTimeout: number; QueueTimeout: number; TotalTimeout: number };
  AllowedExitCodes: number[] | "any";
  HealthCheck?: HealthCheck;
  /** These two are for a role in a gang. */
  Count?: number;
  RestartPolicy?: RestartPolicy;
}

/** How to tell that a service which has just started works. */
export interface HealthCheck {
  Type: "HTTP" | "TCP";
  /** The name of one of the task's ports. */
  Port: string;
  Path?: string;
  Deadline: string;
  UnhealthyAfter?: string;
}

/** Caps for a task that names none. Unlike `Resources.Disk`, the disk cap reserves nothing. */
const DEFAULT_DISK_BYTES_MAX = 1 * GiB;
const DEFAULT_RUN_SECONDS_MAX = 3600;

const BULK_BYTES_MIN = 1 * MiB;

export function isInline(source: Spec): source is Spec<InlineParams> {
  return source.Type === "inline";
}

export function isLocal(source: Spec): source is Spec<LocalParams> {
  return source.Type === "localDirectory" || source.Type === "local";
}

export function isRemote(source: Spec): boolean {
  return !isInline(source) && !isLocal(source);
}

/** Every source that a task reads: its inputs, its modules, its standard input and its engine's. */
export function sourcesOf(task: Task): Spec[] {
  const own = descriptorOf(task.Engine).sources?.(task.Engine.Params) ?? [];
  return [...task.InputSources, ...modulesOf(task.Engine), ...(task.Stdin ? [task.Stdin] : [])]
    .flatMap((input) => (typeof input === "string" ? [] : [input.Source]))
    .concat(own);
}

export function hostAccessOf(task: Task): "none" | "read" | "write" {
  if (descriptorOf(task.Engine).writesHostPaths) return "write";
  const paths = sourcesOf(task).filter(isLocal);
  if (paths.length === 0) return "none";
  return paths.some(({ Params }) => Params.ReadWrite) ? "write" : "read";
}

export function deletesInputs(task: Task): boolean {
  return sourcesOf(task).some((source) => isLocal(source) && source.Params.DeleteOncePublished);
}

/** Whether the task reads enough data to prefer a node that already has it. */
export function hasBulkInputs(task: Task): boolean {
  return (
    imageOf(task.Engine) !== undefined ||
    sourcesOf(task).some(
      (source) =>
        isRemote(source) ||
        (isInline(source) && "Blob" in source.Params && source.Params.Size >= BULK_BYTES_MIN),
    )
  );
}

export function demandOf({ Resources }: Task): Resources {
  return {
    CPU: parseCpu(Resources.CPU),
    Memory: parseBytes(Resources.Memory),
    Disk: parseBytes(Resources.Disk ?? "0"),
    GPU: Number(Resources.GPU ?? 0),
    ...(Resources.Custom && { Custom: Resources.Custom }),
  };
}

export function gpuFilterOf({ Resources: { GPUVendor, GPUModel, GPUMemory } }: Task): GpuFilter {
  const memoryBytesMin = GPUMemory === undefined ? undefined : parseBytes(GPUMemory);
  return { vendor: GPUVendor, model: GPUModel, memoryBytesMin };
}

/** What the task reserves, as it was written, such as `CPU=1 Memory=1GiB tpu=1`. */
export function requestedBy({
  Resources: { Custom, ...builtIn },
}: Pick<Task, "Resources">): Record<string, string> {
  const given = Object.entries({ ...builtIn, ...Custom }).filter(([, amount]) => amount);
  return Object.fromEntries(given.map(([kind, amount]) => [kind, String(amount)]));
}

export function diskBytesMax(task: Task): number {
  return demandOf(task).Disk || DEFAULT_DISK_BYTES_MAX;
}

export function runMsMax({ Timeouts }: Task): number {
  return (Timeouts.ExecutionTimeout || Timeouts.TotalTimeout || DEFAULT_RUN_SECONDS_MAX) * 1000;
}

export function allowsExitCode({ AllowedExitCodes }: Task, exitCode: number): boolean {
  return AllowedExitCodes === "any" || AllowedExitCodes.includes(exitCode);
}

export const LIFECYCLES = ["prestart", "sidecar", "poststop"] as const;
export type Lifecycle = (typeof LIFECYCLES)[number];

export const RESTART_POLICIES = ["Always", "OnFailure", "Never", "ExitCode"] as const;
export type RestartPolicy = (typeof RESTART_POLICIES)[number];
