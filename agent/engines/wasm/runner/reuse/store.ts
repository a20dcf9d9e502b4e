import { MiB } from "../../../../../core/base/units.ts";
import type { Compiled } from "../module-cache.ts";
import { type GlueUtil, resetterOf } from "./glue.ts";
import { GROW_TABLE_EXPORT, RESET_EXPORTS } from "./make-resettable.ts";
import { ResettableMemory } from "./resettable-memory.ts";

/** A reset writes the whole memory, so it makes all of it resident. */
const MEMORY_BYTES_MAX = 64 * MiB;

/** A new memory gets its zeros for nothing, so a reset that writes more of them would be slower. */
const ZEROS_MAX = { bytes: 8 * MiB, bytesPerDataByte: 8 };

/**
 * After one large run, each reset clears pages that the later runs don't use. Clearing this much
 * takes about as long as making a large program's instances again.
 */
const WASTED_BYTES_MAX = 256 * MiB;

export type HostFunction = (...args: never[]) => unknown;

/**
 * The core instances of one program, with their memories. `reset` returns them to their state after
 * instantiation. `Host` is what their imports use, and each run brings its own.
 */
export class Store<Host> {
  readonly instances: WebAssembly.Instance[] = [];
  readonly #memories = new Map<WebAssembly.Memory, ResettableMemory>();
  readonly #forwarded: { select(host: Host): HostFunction; target: HostFunction }[] = [];
  #resetGlue: (() => void) | undefined;
  #host: Host;
  #maySave = true;
  #isSaved = false;
  #wastedBytes = 0;

  constructor(host: Host) {
    this.#host = host;
  }

  /** What the saved state and the memories take. */
  get heldBytes(): number {
    return this.#sum("byteLength") + this.#sum("dataBytes");
  }

  /** Whether a reset would be complete, and quicker than new instances. */
  get canReset(): boolean {
    const [bytes, dataBytes] = [this.#sum("byteLength"), this.#sum("dataBytes")];
    return (
      this.#isSaved &&
      bytes <= MEMORY_BYTES_MAX &&
      bytes - dataBytes <= ZEROS_MAX.bytes + ZEROS_MAX.bytesPerDataByte * dataBytes &&
      this.#wastedBytes <= WASTED_BYTES_MAX &&
      !this.instances.some((instance) => call(instance, "isTainted"))
    );
  }

  /** Returns an import that calls whatever `select` takes from the current run's host. */
  forward(select: (host: Host) => HostFunction): HostFunction {
    const forwarded = { select, target: select(this.#host) };
    this.#forwarded.push(forwarded);
    return (...args) => {
      // A state that depends on a clock, a variable or a random number must not be saved.
      this.#maySave = false;
      return forwarded.target(...args);
    };
  }

  /** Runs the module's start function, so this can trap or exit. */
  instantiate(compiled: Compiled, imports: WebAssembly.Imports): WebAssembly.Instance {
    const instance = new WebAssembly.Instance(compiled.module, imports);
    this.instances.push(instance);
    if (!compiled.isResettable) {
      this.#maySave = false;
      return instance;
    }
    const table = instance.exports[GROW_TABLE_EXPORT] as WebAssembly.Table;
    const memories = compiled.imports.filter(({ kind }) => kind === "memory");
    for (const [index, { module, name }] of memories.entries()) {
      const memory = imports[module]?.[name] as WebAssembly.Memory;
      const resettable = this.#memories.get(memory) ?? new ResettableMemory(memory);
      this.#memories.set(memory, resettable);
      table.set(index, resettable.grow);
    }
    call(instance, "start");
    return instance;
  }

  /** Makes the glue of a component a part of the store. */
  addGlue(util: GlueUtil): void {
    this.#resetGlue = resetterOf(util);
    if (!this.#resetGlue) this.#maySave = false;
  }

  /** Call after the last instantiation. `canReset` tells whether it worked. */
  save(): void {
    if (!this.#maySave || this.#sum("byteLength") > MEMORY_BYTES_MAX) return;
    for (const memory of this.#memories.values()) memory.save();
    for (const instance of this.instances) call(instance, "saveGlobals");
    this.#isSaved = true;
  }

  reset(host: Host): void {
    if (host !== this.#host) for (const each of this.#forwarded) each.target = each.select(host);
    this.#host = host;
    this.#resetGlue?.();
    this.#wastedBytes += this.#sum("spareBytes");
    for (const memory of this.#memories.values()) memory.reset();
    for (const instance of this.instances) call(instance, "restoreGlobals");
  }

  #sum(size: "byteLength" | "dataBytes" | "spareBytes"): number {
    let bytes = 0;
    for (const memory of this.#memories.values()) bytes += memory[size];
    return bytes;
  }
}

function call({ exports }: WebAssembly.Instance, name: keyof typeof RESET_EXPORTS): number {
  return (exports[RESET_EXPORTS[name]] as (unused: number) => number)(0);
}
