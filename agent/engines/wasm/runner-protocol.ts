import type { Failure } from "../../../core/model/failure.ts";
import type { Staged } from "../../sources/source.ts";
import type { Exit, Mount } from "../engine.ts";

/**
 * Between the agent and a runner process. Requests go to its stdin, one line of JSON each. It
 * answers in frames on its stdout: the guest's two streams, and the two types below.
 */
export const READY = 3;
export const RESULT = 4;

export interface ModuleRequest {
  /** What to call it in a message. */
  label: string;
  /** The module names under which others import it. */
  names: string[];
  /** A path among the guest's mounts, or something staged that the guest does not see. */
  location: string | Staged;
}

export interface RunRequest {
  entry: ModuleRequest;
  /** Always loaded. */
  imports: ModuleRequest[];
  /** Loaded if something imports them. */
  importable: ModuleRequest[];
  entrypoint: string;
  args: string[];
  env: Record<string, string>;
  mounts: Mount[];
  memoryBytesMax: number;
  diskBytesMax: number;
}

export type RunResult = ({ exit: Exit } | { failure: Failure }) & {
  /** False if the runner should be replaced, which is how its memory is given back. */
  reusable: boolean;
};
