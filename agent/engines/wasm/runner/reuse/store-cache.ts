import { MiB } from "../../../../../core/base/units.ts";
import type { RunRequest } from "../../runner-protocol.ts";
import type { Compiled, Rewrites } from "../module-cache.ts";
import { exposeVariables } from "./glue.ts";
import { makeResettable } from "./make-resettable.ts";
import { Store } from "./store.ts";

const ENTRIES_MAX = 8;
/** The latest program is kept even if it alone takes more. */
const HELD_BYTES_MAX = 64 * MiB;

/** Saving costs a copy of the memory, so a program that was saved in vain waits this many runs. */
const RUNS_AFTER_VAIN_SAVE = 16;

/** A program's instances, for one run. */
export interface Lease<Program> {
  program: Program;
  instances: WebAssembly.Instance[];
  /** Present if the instances have run before, and must then be called first. It calls no host. */
  reset?(): void;
}

interface Entry {
  /** A module that was read from a mount may have changed. The module cache alone keeps it alive. */
  modules: WeakRef<Compiled>[];
  runsBeforeSave: number;
  kept?: { store: Store<unknown>; program: unknown; resets: number };
}

/** Keeps the instances of programs that run again and again, by their request's `reuseKey`. */
export class StoreCache {
  /** The modules of a program must be compiled with these. */
  readonly rewrites: Rewrites = { module: makeResettable, glue: exposeVariables };
  readonly #entries = new Map<string, Entry>();

  /** Returns the instances of an earlier run if they can be reset, or else those that `create` makes. */
  lease<Host, Program>(
    { reuseKey, memoryBytesMax }: RunRequest,
    modules: Compiled[],
    host: Host,
    create: (store: Store<Host>) => Program,
  ): Lease<Program> {
    const entry = this.#entryOf(`${memoryBytesMax} ${reuseKey}`, modules);
    const { kept } = entry;
    if (kept?.store.canReset) {
      kept.resets++;
      const { store, program } = kept;
      return {
        program: program as Program,
        instances: store.instances,
        reset: () => store.reset(host),
      };
    }
    if (kept?.resets === 0) entry.runsBeforeSave = RUNS_AFTER_VAIN_SAVE;
    entry.kept = undefined;
    const store = new Store(host);
    const program = create(store);
    if (entry.runsBeforeSave-- <= 0) {
      store.save();
      entry.kept = { store: store as Store<unknown>, program, resets: 0 };
      this.#evictAllBut(entry);
    }
    return { program, instances: store.instances };
  }

  #entryOf(key: string, modules: Compiled[]): Entry {
    let entry = this.#entries.get(key);
    const isSame =
      entry?.modules.length === modules.length &&
      entry.modules.every((each, at) => each.deref() === modules[at]);
    // A program that runs only once is never saved.
    if (!entry || !isSame)
      entry = { modules: modules.map((each) => new WeakRef(each)), runsBeforeSave: 1 };
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    if (!isSame) this.#evictAllBut(entry);
    return entry;
  }

  #evictAllBut(latest: Entry): void {
    const bytesOf = ({ kept }: Entry): number => kept?.store.heldBytes ?? 0;
    let bytes = [...this.#entries.values()].reduce((sum, entry) => sum + bytesOf(entry), 0);
    for (const [key, entry] of this.#entries) {
      if (entry === latest || (this.#entries.size <= ENTRIES_MAX && bytes <= HELD_BYTES_MAX))
        return;
      this.#entries.delete(key);
      bytes -= bytesOf(entry);
    }
  }
}
