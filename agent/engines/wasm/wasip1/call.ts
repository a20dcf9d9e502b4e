import type { EngineRun } from "../../engine.ts";
import type { Clocks } from "./clocks.ts";
import type { Descriptors } from "./descriptors.ts";
import type { DiskQuota } from "./disk-quota.ts";
import type { FileSystem } from "./file-system.ts";
import type { Metadata } from "./filestat.ts";
import type { GuestMemory } from "./guest-memory.ts";
import type { Stdin } from "./stdin.ts";

/** The host's state for one run. */
export interface Guest {
  args: Uint8Array[];
  env: Uint8Array[];
  clocks: Clocks;
  descriptors: Descriptors;
  files: FileSystem;
  metadata: Metadata;
  quota: DiskQuota;
  stdin: Stdin;
  write: EngineRun["write"];
}

/**
 * One WASI function. After the guest and the calling module's memory come the ABI's own arguments:
 * unsigned numbers, and bigints for the 64-bit ones. It returns on success, and throws an errno.
 */
export type Call = (guest: Guest, memory: GuestMemory, ...args: never[]) => void;
export type Calls = Record<string, Call>;
