import type { FileHandle } from "node:fs/promises";
import type { Role } from "../../core/api/roles.ts";
import type { JobState } from "../../core/model/job.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import type { BuiltInKind } from "../../core/model/resources.ts";
import type { Constraint } from "../../core/model/selectors.ts";
import type { TaintEffect } from "../../core/model/taints.ts";
import type { ManagedFile } from "../../core/model/task/engines/files.ts";
import type { SqlParams, SqlTable } from "../../core/model/task/engines/sql.ts";
import type { HttpPublisherParams, S3PublisherParams } from "../../core/model/task/storage.ts";
import type { DockerParams, ModuleSource, Task, WasmParams } from "../../core/model/task/task.ts";

/** The arguments of the client's methods. Field names are those of the API. */

/** Every field is optional, and a number may stand for text, as in a job file. */
type Loose<T> = T extends readonly (infer Item)[]
  ? Loose<Item>[]
  : T extends object
    ? { [Key in keyof T]?: Loose<T[Key]> }
    : T extends string
      ? string extends T
        ? string | number
        : T
      : T;
type With<T, Needed extends keyof T> = Loose<T> & Required<Pick<Loose<T>, Needed & keyof Loose<T>>>;

type Variables = Record<string, string | number | boolean>;

type ModuleInput = string | With<ModuleSource, "Source">;

interface WasmInput extends Loose<Pick<WasmParams, "Entrypoint" | "ProgramName" | "Parameters">> {
  EntryModule: ModuleInput;
  ImportModules?: ModuleInput[];
  EnvironmentVariables?: Variables;
}

type ScriptInput = Loose<Pick<WasmParams, "Parameters">> &
  ({ File: ModuleInput } | { Code: string });

type ManagedFileInput = { To: string; Template?: boolean; Mode?: string } & (
  | { File: string | Loose<ManagedFile["File"]> }
  | { Content: string }
  | { Absent: true }
);

interface SqlInput extends Omit<SqlParams, "Tables"> {
  Tables?: Record<string, string | SqlTable>;
}

export interface QueryInput extends SqlInput {
  /** A statement over the table `results`, which has all nodes' rows. */
  Merge?: string;
  Selector?: string | string[];
  Nodes?: string[];
  Timeout?: string;
  QueueTimeout?: string;
  Memory?: string;
  Disk?: string;
  Queue?: string;
}

export interface TaskInput
  extends Loose<Omit<Task, "Engine" | "Env" | "Meta" | "Publisher" | "Stdin" | "Timeouts">> {
  Name: string;
  Engine:
    | { Type: "wasm"; Params: WasmInput }
    | { Type: "javascript" | "python"; Params: ScriptInput }
    | { Type: "sql"; Params: SqlInput }
    | { Type: "files"; Params: { Files: ManagedFileInput[] } }
    | { Type: "docker"; Params: With<DockerParams, "Image"> };
  Env?: Variables;
  Meta?: Variables;
  Publisher?:
    | { Type: "http"; Params: With<HttpPublisherParams, "URL"> }
    | { Type: "s3"; Params: With<S3PublisherParams, "Bucket" | "Key"> }
    | Loose<Task["Publisher"]>;
  Stdin?: { File: string } | { Text: string } | Task["Stdin"];
  /** Seconds, or durations such as `1h30m`. */
  Timeouts?: Partial<Record<keyof Task["Timeouts"], string | number>>;
}

export interface JobInput
  extends Loose<Omit<JobSpec, "Name" | "Constraints" | "Labels" | "Meta" | "Tasks" | "Steps">> {
  Name?: string;
  Type: JobSpec["Type"];
  /** Each constraint is an object, or text such as `site=oslo`. */
  Constraints?: (string | With<Constraint, "Key" | "Operator">)[];
  Labels?: Variables;
  Meta?: Variables;
  Tasks: TaskInput[];
}

export interface StepInput extends JobInput {
  Name: string;
  DependsOn?: string | string[];
  Matrix?: Record<string, (string | number | boolean)[]>;
  AllowPartial?: boolean;
}

export interface WorkflowInput extends Omit<JobInput, "Type" | "Tasks"> {
  Type: "workflow";
  Steps: StepInput[];
}

/** A job, or its JSON or YAML. */
export type JobSource = JobInput | WorkflowInput | string | Uint8Array;

/** Jobs, or their text as a JSON array, JSON Lines or YAML documents. */
export type BatchSource = readonly (JobInput | WorkflowInput)[] | string | Uint8Array;

/** A file's bytes, or a file on disk, which is read piece by piece. */
export type Upload = Uint8Array | { path: string } | { handle: FileHandle };

/** The files that a job refers to, keyed by their names in the job. */
export type Uploads = Iterable<readonly [name: string, file: Upload]>;

export interface SubmitOptions {
  /** Random by default. Give your own key to make the call itself safe to repeat. */
  idempotencyKey?: string;
  /** Refuses the job unless this is the latest version of its name. With 0, the name must be unused. */
  expectedVersion?: number;
  onSent?(bytes: number, totalBytes: number): void;
  /** Called when the upload of a large file is interrupted. The client goes on trying. */
  onInterrupted?(error: Error): void;
}

export type BatchOptions = Omit<SubmitOptions, "expectedVersion">;

export interface ApplyOptions extends Omit<SubmitOptions, "idempotencyKey"> {
  /** The apply set that the job belongs to. Without it, the job stays in the set that it is in. */
  applySet?: string;
  /** Changes nothing, and gives the diff. */
  dryRun?: boolean;
  /** Submits a job that would be skipped. */
  force?: boolean;
  /** Takes the job from the apply set that has it. */
  adopt?: boolean;
  /** For a dry run, the queues that will be set first. */
  plannedQueues?: string[];
  /** A SHA-256 digest of the files that the scripts were compiled from. While it stays the same, they count as unchanged. */
  scriptsDigest?: string;
}

export type OneJob = { job_version?: number };
export type JobQuery = OneJob & { include?: ("executions" | "history")[]; wait?: string };
export type VersionsQuery = OneJob & { all_job_versions?: boolean };
/** Times are ISO 8601, or a duration such as `24h` for that long ago. `until` is exclusive. */
export type ResultsQuery = VersionsQuery & { since?: string; until?: string; node?: string[] };
export type LogsQuery = OneJob & {
  /** One step of a workflow. */
  step?: string;
  /** For a workflow, only the last steps give their stdout. */
  final_output?: boolean;
  follow?: boolean;
  tail?: boolean;
  execution_id?: string;
  /** By default the main task. */
  task?: string;
  stream?: "stdout" | "stderr";
};
export type NodesQuery = { labels?: string[] };
export type JobsQuery = {
  labels?: string[];
  job_set?: string;
  queue?: string;
  namespace?: string;
  state?: JobState[];
  type?: JobSpec["Type"][];
  search?: string;
  reverse?: boolean;
};
export type EventsQuery = Partial<
  Record<"job" | "job_set" | "namespace" | "node" | "kind" | "after", string>
>;
export type ScalingQuery = { idle_for?: string; disconnected_for?: string };
export type JobSetStop = { state?: ("Pending" | "Queued" | "Running")[]; reason?: string };

/** Omitted fields keep their values. */
export interface QueueFields {
  Weight?: number | string;
  /** Replaces the whole quota. An empty object removes it. */
  Quota?: Partial<Record<BuiltInKind, number | string>> & { Custom?: Record<string, number> };
  /** An empty list admits every namespace. */
  Namespaces?: string[];
}

export type JobMove = { Priority: number | string } | { AheadOf: string } | { Behind: string };

export interface BidDecision {
  Action: "approve" | "reject";
  NodeID?: string;
  ExecutionID?: string;
  Reason?: string;
}

export type NodeChange =
  { Action: "approve" | "reject" | "forget" | "revoke" } | { Action: "replace"; With: string };

type Edit = { Set?: Record<string, string>; Remove?: string[] };

export interface NodeOverrideFields {
  labels: Edit;
  taints: Edit & { Effects?: Record<string, TaintEffect> };
  cordon: never;
  uncordon: never;
  drain: { Deadline?: string };
}

export interface TokenFields {
  "join-tokens": {
    TTL?: string;
    Uses?: number;
    Approve?: boolean;
    Replace?: string;
    Labels?: Record<string, string>;
  };
  tokens: { Name: string; Role: Role; Namespaces?: string[]; TTL?: string };
}

/** Give `Version` or `Settings`, and choose the nodes with `Nodes`, `Selector` or `All`. */
export interface UpgradeRequest {
  /** Without `Settings`, this defaults to the version that was added last. */
  Version?: string;
  /** An empty list restores the device's own value. */
  Settings?: Record<string, string | string[]>;
  Nodes?: string[];
  Selector?: string;
  All?: boolean;
  Canary?: number;
  MaxParallel?: number | string;
  HealthyAfter?: string;
  Deadline?: string;
}

export type UpgradeAction = "pause" | "resume" | "abort";

/** An address as a node reaches it, or a port of a service. A job with one port needs no `port`. */
export type ForwardTarget =
  { node: string; to: string } | { job: string; port?: string; node?: string };

/** Where a download of a node's file was cut. `tag` is the `ETag` of its response. */
export interface FileResumption {
  offset: number;
  tag: string;
}
