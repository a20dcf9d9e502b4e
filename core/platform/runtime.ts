import type { Readable } from "node:stream";

export type RuntimeName = "node" | "bun" | "deno";

/** A JavaScript runtime that can be started as a child process. */
export interface Runtime {
  name: RuntimeName;
  executable: string;
}

export const currentRuntime: Runtime = {
  name: "Deno" in globalThis ? "deno" : "Bun" in globalThis ? "bun" : "node",
  executable: process.execPath,
};

export const RUNTIME_VERSION: string = process.versions[currentRuntime.name] ?? "unknown";

const { arm_version: armVersion = 7 } = (process.config?.variables ?? {}) as {
  arm_version?: string;
};

/** The platform as bundles name it, such as `linux-arm64`. */
export const OWN_PLATFORM: string = `${process.platform}-${process.arch === "arm" ? `armv${armVersion}` : process.arch}`;

/** Bun and Deno would otherwise read `.env` and configuration files that they find nearby. */
const ARGUMENTS: Record<RuntimeName, string[]> = {
  node: [],
  bun: ["--no-env-file", "--no-install"],
  deno: ["run", "--allow-all", "--quiet", "--no-config", "--no-lock", "--node-modules-dir=manual"],
};

/** Bun has no V8, and gets none of `v8Flags`. */
export function commandToRun(
  { name, executable }: Runtime,
  script: string,
  { mayCollect = false, v8Flags = [] }: { mayCollect?: boolean; v8Flags?: string[] } = {},
): [string, ...string[]] {
  const flags = [...(mayCollect ? ["--expose-gc"] : []), ...(name === "bun" ? [] : v8Flags)];
  const passed = name === "deno" && flags.length > 0 ? [`--v8-flags=${flags.join(",")}`] : flags;
  return [executable, ...ARGUMENTS[name], ...passed, script];
}

export function isStackOverflow(thrown: unknown): boolean {
  return thrown instanceof RangeError && thrown.message.includes("call stack");
}

/**
 * Node loads the HTTP parser of `fetch`, which is Wasm, as soon as `Response` or its like is used.
 * Under `ulimit -v` that fails and would end the process, although Dunlin never calls `fetch`.
 */
export function ignoreFetchLoadError(): void {
  if (currentRuntime.name !== "node") return;
  process.on("unhandledRejection", (reason) => {
    if (!(reason instanceof RangeError && reason.stack?.includes("lazyllhttp"))) throw reason;
  });
}

/** Does nothing unless the process was started with `mayCollect`, or favours memory over speed. */
export function collectGarbage(): void {
  globalThis.gc?.();
}

/** Frees a used chunk where the runtime can, since Bun's collector lets a fast download's pile up. */
export function release({ buffer, byteLength }: Uint8Array): void {
  const { transfer } = buffer as { transfer?(byteLength: number): unknown };
  if (byteLength === buffer.byteLength) transfer?.call(buffer, 0);
}

export function commandToEvaluate({ name, executable }: Runtime, script: string): string[] {
  return name === "deno"
    ? [executable, "eval", script]
    : [executable, ...ARGUMENTS[name], "-e", script];
}

const SLOW_HEAP_GROWTH = "--heap-growing-percent=50";

/**
 * By default, V8 grows its heap by 60 MiB in a burst and keeps that, and its optimising compiler
 * takes another 14 MiB. A process that may handle thousands of messages a second keeps the compiler,
 * since each message would cost twice as much without it.
 */
export async function favourMemoryOverSpeed({ mayBeBusy }: { mayBeBusy: boolean }): Promise<void> {
  const { Bun } = globalThis as { Bun?: { gc(isSynchronous: boolean): void } };
  if (Bun) Object.assign(globalThis, { gc: () => Bun.gc(true) });
  if (currentRuntime.name !== "node") return;
  const { runInNewContext } = await import("node:vm");
  const more = mayBeBusy ? [SLOW_HEAP_GROWTH] : ["--optimize-for-size", "--no-opt"];
  await setV8Flags("--semi-space-growth-factor=1", "--expose-gc", ...more);
  // Only a context that is made after the flag was set has the function.
  globalThis.gc ??= () => runInNewContext("gc()");
}

/** Turns the optimising compiler on again, for a process that has turned out to be busy. */
export function allowOptimising(): Promise<void> {
  return setV8Flags("--opt", "--no-optimize-for-size", SLOW_HEAP_GROWTH);
}

/**
 * For a process that holds much. By default, V8 lets a heap grow to four times its live size. It also
 * allocates a commit's short-lived objects in the old generation, which causes more full collections.
 */
export function limitHeapGrowth(): Promise<void> {
  return setV8Flags(SLOW_HEAP_GROWTH, "--no-allocation-site-pretenuring");
}

async function setV8Flags(...flags: string[]): Promise<void> {
  if (currentRuntime.name !== "node") return;
  const { setFlagsFromString } = await import("node:v8");
  for (const flag of flags) setFlagsFromString(flag);
}

/** Reads a stdin that is a pipe. On Deno, `process.stdin` would keep the process alive after `destroy`. */
export async function openStdinPipe(): Promise<Readable> {
  if (currentRuntime.name !== "deno") return process.stdin;
  const { Socket } = await import("node:net");
  return new Socket({ fd: 0, readable: true, writable: false });
}
