import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { KiB, MiB } from "../../../core/base/units.ts";
import type { RuntimeName } from "../../../core/platform/runtime.ts";

const SHELL = "/bin/sh";

/**
 * Go's own launchers give a guest 8 MiB. Bun's interpreter has frames some ten times the size of
 * V8's, so it needs more for the same depth. Only the pages that a guest reaches take memory.
 */
const STACK_BYTES: Record<RuntimeName, number> = { node: 8 * MiB, deno: 8 * MiB, bun: 64 * MiB };

/** The runtime needs this much stack below the guest's, or an overflow would crash the process. */
const STACK_MARGIN_BYTES = MiB;

/** The system limits that a runner inherits. An unset limit is infinite. */
export interface ProcessLimits {
  /** The hard limit, up to which a process may raise its own. */
  stackBytes: number;
  addressBytes: number;
}

let ownLimits: Promise<ProcessLimits | undefined> | undefined;

/** Only a shell can read and set limits on every runtime. Without a shell, this gives `undefined`. */
export function readOwnLimits(): Promise<ProcessLimits | undefined> {
  ownLimits ??= promisify(execFile)(SHELL, ["-c", "ulimit -H -s; ulimit -v"]).then(
    ({ stdout }) => {
      const [stack, addresses] = stdout.split("\n");
      return { stackBytes: parseLimit(stack, KiB), addressBytes: parseLimit(addresses, KiB) };
    },
    () => undefined,
  );
  return ownLimits;
}

export function parseLimit(text: string | undefined, unitBytes: number): number {
  return /^\d+$/.test(text ?? "") ? Number(text) * unitBytes : Number.POSITIVE_INFINITY;
}

export function guestStackBytes(runtime: RuntimeName, { stackBytes }: ProcessLimits): number {
  return Math.min(STACK_BYTES[runtime], stackBytes - Math.min(STACK_MARGIN_BYTES, stackBytes / 2));
}

export interface Launch {
  /** The words that go before the runtime's own command. */
  prefix: string[];
  v8Flags: string[];
}

/** How to start a runner with enough stack, and within a limit on its address space. */
export function launchWithin(runtime: RuntimeName, limits: ProcessLimits): Launch {
  const kibibytes = (bytes: number): number => Math.floor(bytes / KiB);
  const stackBytes = guestStackBytes(runtime, limits);
  const isLimited = Number.isFinite(limits.addressBytes);
  const steps = [
    `ulimit -S -s ${kibibytes(Math.min(stackBytes + STACK_MARGIN_BYTES, limits.stackBytes))}`,
    // `dunlin node doctor` uses this step to test the limit of an installed agent.
    isLimited && `ulimit -S -v ${kibibytes(limits.addressBytes)}`,
    runtime === "bun" && `export BUN_JSC_maxPerThreadStackUsage=${stackBytes}`,
    'exec "$@"',
  ];
  return {
    prefix: [SHELL, "-c", steps.filter(Boolean).join(" && "), "sh"],
    v8Flags: [
      `--stack-size=${kibibytes(stackBytes)}`,
      // Node otherwise reserves 10 GiB around each memory, in order to do without bounds checks.
      ...(isLimited && runtime === "node" ? ["--disable-wasm-trap-handler"] : []),
    ],
  };
}
