import type { ModuleRef, Spec } from "../spec.ts";

/** What code outside an engine needs to know about it. `Params` is the type of `Engine.Params`. */
export interface EngineDescriptor<Params = unknown> {
  /** A runner is a child process of the agent, with the agent's user. A container has its own user. */
  sandbox?: "runner" | "container";
  /** What a task reserves when it names no `Resources`. */
  defaults: { CPU: string; Memory: string };
  /** The task's code may define `onMessage` and `onTick`, and then stays up between messages. */
  runsHandlers?: true;
  /** What an agent needs before it offers the engine. */
  setup?: string;
  /** The files that hold the task's code, with the entry first. */
  modules?(params: Params): ModuleRef[];
  /** Replaces each of those files, in place. */
  replaceModules?(params: Params, replace: (module: ModuleRef) => ModuleRef): void;
  /** The sources of the data that the engine reads itself. */
  sources?(params: Params): Spec[];
  /** The engine writes to the node's own paths, without mounting them. */
  writesHostPaths?: true;
  /** Replaces the value of each of the engine's own environment variables, in place. */
  replaceVariables?(params: Params, replace: (value: string) => string): void;
  /** The container image that the node must pull. */
  image?(params: Params): string;
  /** The parameters that are set, and that an agent without the matching feature would ignore. */
  newerParams?(params: Params): ("ShmSize" | "ProgramName")[];
}
