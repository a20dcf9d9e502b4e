import { readFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf, messageOf } from "../../../../../core/base/errors.ts";
import { RunError } from "../../../../../core/base/failure.ts";
import { PACKAGE_ROOT } from "../../../../../core/platform/package.ts";
import { isStackOverflow } from "../../../../../core/platform/runtime.ts";
import { OWN_MEMORIES } from "../../binary/confine.ts";
import { PipeError } from "../../to-host/pipe.ts";
import { isInSync } from "../../to-host/stdio.ts";
import { GuestExit } from "../../wasip1/abi.ts";
import { fatalIfDiskFull } from "../../wasip1/disk-quota.ts";
import { WASI_MODULE } from "../../wasip1/wasi.ts";
import { Memories } from "../memories.ts";
import { MemoryImage } from "../memory-image.ts";
import { type Compiled, compile } from "../module-cache.ts";
import type { Session } from "../session.ts";
import type { EngineCalls, ScriptHost, ScriptRuntime } from "./host-interface.ts";
import { type Anchors, GuestException, GuestValue, OutOfMemory, QuickJs } from "./quickjs.ts";

/** The build puts QuickJS and the bundle of guest/ here. */
const ASSETS = join(PACKAGE_ROOT, "dist", "bin", "runner");

const RUNTIME_CALLS = [
  "start",
  "moduleSource",
  "onEvaluated",
  "onRejection",
  "onUncaught",
  "step",
] as const satisfies (keyof ScriptRuntime)[];

type HostCalls = Record<
  Exclude<keyof ScriptHost, keyof EngineCalls>,
  (...args: never[]) => unknown
>;

/** QuickJS's memory after the runtime was loaded, and before any script ran. */
interface Snapshot {
  memory: MemoryImage;
  anchors: Anchors;
  runtime: Record<keyof ScriptRuntime, GuestValue>;
}

// Loading the runtime takes far longer than copying its memory, so each runner loads it once.
let quickJsModule: Compiled | undefined;
let snapshot: Snapshot | undefined;

/** A fresh instance of QuickJS within the task's memory limit, with the runtime loaded. */
export class Sandbox {
  readonly vm: QuickJs;
  readonly #host: Map<string, (...args: never[]) => unknown>;
  readonly #runtime: Snapshot["runtime"];

  constructor({ request, wasi, instances }: Session, host: HostCalls) {
    this.#host = new Map(Object.entries(host));
    this.#host.set("loadLazy", (name: string) => this.vm.evaluateBytecode(lazyBytecode(name)));
    this.#host.set("collectGarbage", () => this.vm.collectGarbage());
    quickJsModule ??= compile(readFileSync(join(ASSETS, "quickjs.wasm")));
    const memories = new Memories([quickJsModule], request.memoryBytesMax).create(quickJsModule);
    const memory = memories[0] as WebAssembly.Memory;
    const wasiCalls = quickJsModule.imports
      .filter(({ module }) => module === WASI_MODULE)
      .map(({ name }) => [name, wasi.bind(name, () => memory)]);
    const instance = new WebAssembly.Instance(quickJsModule.module, {
      [OWN_MEMORIES]: memories,
      [WASI_MODULE]: Object.fromEntries(wasiCalls),
      env: this.#imports(),
    });
    instances.add(instance);
    snapshot?.memory.copyToNew(memory);
    this.vm = new QuickJs(instance, snapshot?.anchors);
    snapshot ??= this.#loadRuntime(memory);
    this.#runtime = snapshot.runtime;
  }

  /** @throws a `GuestException` if the runtime's function throws. */
  call(name: keyof ScriptRuntime, ...args: unknown[]): unknown {
    return this.vm.call(this.#runtime[name], ...args);
  }

  #loadRuntime(memory: WebAssembly.Memory): Snapshot {
    const { vm } = this;
    const names = [...this.#host.keys()];
    // The bundle is one function, so neither the host's calls nor the runtime become globals.
    const load = vm.evaluateBytecode(readFileSync(join(ASSETS, "runtime.qjs")));
    const exports = vm.evaluate("({})", "", "script");
    vm.call(
      load,
      names.map((name) => [name, vm.hostFunction(name)]),
      exports,
    );
    const calls = RUNTIME_CALLS.map((name) => [name, vm.property(exports, name)]);
    const runtime = Object.fromEntries(calls) as Snapshot["runtime"];
    return { memory: new MemoryImage(memory), anchors: vm.anchors, runtime };
  }

  #imports(): WebAssembly.ModuleImports {
    return {
      host_call: (nameAt: number, length: number, _self: number, count: number, listAt: number) =>
        this.#guarded(() => {
          const call = this.#host.get(this.vm.textAt(nameAt, length));
          return this.vm.toGuest(call?.(...(this.vm.argumentsAt(listAt, count) as never[])));
        }),
      host_module_normalize: (_importerAt: number, nameAt: number) =>
        this.#guarded(() => this.vm.copyIn(this.vm.textAt(nameAt)).at),
      host_module_load: (nameAt: number, lengthAt: number) =>
        this.#guarded(() => {
          const source = this.call("moduleSource", this.vm.textAt(nameAt));
          const { at, length } = this.vm.copyIn(String(source));
          this.vm.setU32(lengthAt, length);
          return at;
        }),
      host_promise_rejection: (promise: number, reason: number, isHandled: number) => {
        const values = [new GuestValue(promise), new GuestValue(reason)];
        try {
          this.call("onRejection", ...values, isHandled !== 0);
        } catch (error) {
          // The guest's stack may be full, and QuickJS expects no exception from this import.
          if (!(error instanceof GuestException)) throw error;
        }
        for (const value of values) this.vm.free(value);
      },
      // Logs and file names on a device are in its local time, so scripts use that too.
      host_get_timezone_offset: (high: number, low: number) =>
        -60 * new Date((high * 2 ** 32 + (low >>> 0)) * 1000).getTimezoneOffset(),
      // The agent enforces time limits by killing the runner.
      host_interrupt: () => 0,
    };
  }

  /** An exit or an exceeded limit unwinds through QuickJS, so the script can't catch it. */
  #guarded(call: () => number): number {
    try {
      return call();
    } catch (thrown) {
      const error = fatalIfDiskFull(thrown);
      if (error instanceof GuestException) return this.vm.throwInGuest(error);
      const isFatal = [GuestExit, RunError, OutOfMemory, WebAssembly.RuntimeError].some(
        (type) => error instanceof type,
      );
      if (isFatal || isStackOverflow(error) || !isInSync()) throw error;
      if (error instanceof PipeError)
        return this.vm.throwInGuest({ name: "Error", message: error.message, code: error.problem });
      const code = codeOf(error);
      // A system error's own message would show the script a path on the device.
      const message = code && /^E[A-Z0-9]+$/.test(code) ? code : messageOf(error);
      const isBuiltIn = error instanceof TypeError || error instanceof RangeError;
      return this.vm.throwInGuest({ name: isBuiltIn ? error.name : "Error", message, code });
    }
  }
}

function lazyBytecode(name: string): Buffer {
  if (!/^[a-z-]+$/.test(name)) throw new TypeError("The runtime has no such file");
  return readFileSync(join(ASSETS, `lazy-${name}.qjs`));
}
