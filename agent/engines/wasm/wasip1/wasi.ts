import { RunError } from "../../../../core/base/failure.ts";
import { STDERR, STDOUT } from "../../../../core/base/frames.ts";
import type { EngineRun } from "../../engine.ts";
import type { RunRequest } from "../runner-protocol.ts";
import { ALL_RIGHTS, DIRECTORY_RIGHTS, errnoOf, GuestExit, RIGHT } from "./abi.ts";
import type { Call, Guest } from "./call.ts";
import { Clocks } from "./clocks.ts";
import { type Descriptor, Descriptors } from "./descriptors.ts";
import { DiskQuota, fatalIfDiskFull } from "./disk-quota.ts";
import { fdCalls } from "./fd-calls.ts";
import { FileSystem } from "./file-system.ts";
import { Metadata } from "./filestat.ts";
import { GuestMemory } from "./guest-memory.ts";
import { pathCalls } from "./path-calls.ts";
import { pollCalls } from "./poll.ts";
import { processCalls } from "./process-calls.ts";
import { Stdin } from "./stdin.ts";

export const WASI_MODULE = "wasi_snapshot_preview1";

/** The preopened directory follows the standard streams. */
export const ROOT_FD = 3;

const CALLS = new Map<string, Call>(
  Object.entries({ ...processCalls, ...pollCalls, ...fdCalls, ...pathCalls }),
);

export type WasiOptions = Pick<
  RunRequest,
  "programName" | "args" | "env" | "mounts" | "diskBytesMax" | "wallMs"
> &
  Pick<EngineRun, "stdin" | "write"> & { createTmp?(): string };
export type HostFunction = (...args: (number | bigint)[]) => number;

/** One run's files and streams, and the calls of WASI preview 1 on them. */
export class Wasi {
  readonly files: FileSystem;
  /** Set once the guest has exited or exceeded a limit. Every later call throws it again. */
  ending: GuestExit | RunError | undefined;
  readonly guest: Guest;
  #hasRoot = false;

  constructor({
    programName = "",
    args,
    env,
    mounts,
    diskBytesMax,
    wallMs,
    stdin,
    write,
    createTmp,
  }: WasiOptions) {
    const input = new Stdin(stdin);
    try {
      this.files = new FileSystem(mounts, createTmp);
    } catch (error) {
      input.close();
      throw error;
    }
    const descriptors = new Descriptors();
    const streamRights = RIGHT.stat | RIGHT.setFlags | RIGHT.poll;
    descriptors.add({ kind: "stdin", ...granting(streamRights | RIGHT.read) });
    descriptors.add({ kind: "output", stream: STDOUT, ...granting(streamRights | RIGHT.write) });
    descriptors.add({ kind: "output", stream: STDERR, ...granting(streamRights | RIGHT.write) });

    const terminated = (text: string): Uint8Array => Buffer.from(`${text}\0`);
    this.guest = {
      args: [programName, ...args].map(terminated),
      env: Object.entries(env).map(([key, value]) => terminated(`${key}=${value}`)),
      clocks: new Clocks(wallMs),
      descriptors,
      files: this.files,
      metadata: new Metadata(),
      quota: new DiskQuota(diskBytesMax),
      stdin: input,
      write,
    };
    if (mounts.length > 0) this.preopenRoot();
  }

  get hasRoot(): boolean {
    return this.#hasRoot;
  }

  /**
   * Gives the guest {@link ROOT_FD}. A guest without mounts gets it only if it can use a path,
   * because wasi-testsuite expects such a program to find that descriptor closed.
   */
  preopenRoot(): void {
    if (this.#hasRoot) return;
    this.#hasRoot = true;
    this.guest.descriptors.add({
      kind: "directory",
      directory: this.files.root,
      preopenedAs: "/",
      ...granting(DIRECTORY_RIGHTS, ALL_RIGHTS),
    });
  }

  /** Returns the named import for one module, or `undefined` if WASI has no such call. */
  bind(name: string, memoryOf: () => WebAssembly.Memory | undefined): HostFunction | undefined {
    const call = CALLS.get(name) as
      | ((guest: Guest, memory: GuestMemory, ...args: (number | bigint)[]) => void)
      | undefined;
    if (!call) return undefined;
    if (name in pathCalls) this.preopenRoot();
    let memory: GuestMemory | undefined;
    return (...args) => {
      if (this.ending) throw this.ending;
      try {
        if (!memory || memory.isStale) memory = new GuestMemory(memoryOf()?.buffer);
        // Wasm passes every 32-bit number as signed.
        for (let at = 0; at < args.length; at++) {
          const value = args[at];
          if (typeof value === "number") args[at] = value >>> 0;
        }
        call(this.guest, memory, ...args);
        return 0;
      } catch (thrown) {
        const error = fatalIfDiskFull(thrown);
        if (error instanceof GuestExit || error instanceof RunError) this.ending = error;
        const errno = errnoOf(error);
        if (errno === undefined) throw error;
        return errno;
      }
    };
  }

  close(): void {
    this.guest.descriptors.closeAll();
    this.guest.stdin.close();
    this.files.close();
  }
}

function granting(base: number, inheriting = 0): Pick<Descriptor, "flags" | "rights" | "dropped"> {
  return { flags: 0, rights: { base, inheriting }, dropped: { base: 0, inheriting: 0 } };
}
