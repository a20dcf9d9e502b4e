import { messageOf } from "../../../../core/base/errors.ts";
import { RunError } from "../../../../core/base/failure.ts";
import { formatBytes } from "../../../../core/base/units.ts";
import { divideLimit, PAGE_BYTES } from "../binary/confine.ts";
import type { Compiled } from "./module-cache.ts";

/** Divides a task's memory limit among the memories of its modules. */
export class Memories {
  readonly #pending: { module: Compiled; limits: WebAssembly.MemoryDescriptor[] }[];

  constructor(modules: Compiled[], bytesMax: number) {
    const all = modules.flatMap(({ memories }) => memories);
    const maximums = divideLimit(all, Math.floor(bytesMax / PAGE_BYTES));
    if (!maximums) {
      const initialPages = all.reduce((sum, { initial }) => sum + initial, 0);
      throw new RunError(
        "MemoryLimit",
        `The task needs ${formatBytes(initialPages * PAGE_BYTES)} of memory to start, and its limit is ${formatBytes(bytesMax)}`,
        "Raise Resources.Memory.",
      );
    }
    this.#pending = modules.map((module) => ({
      module,
      limits: module.memories.map(({ initial }) => ({ initial, maximum: maximums.shift() })),
    }));
  }

  /** The module's own memories, by the names under which it imports them. */
  create(module: Compiled): Record<string, WebAssembly.Memory> {
    if (module.memories.length === 0) return {};
    const position = this.#pending.findIndex((each) => each.module === module);
    const [pending] = position < 0 ? [] : this.#pending.splice(position, 1);
    if (!pending) {
      const message = "EntryModule instantiates a module that has a memory more than once";
      throw new RunError(
        "UnsupportedFeature",
        message,
        "Compose it with one instance of each part.",
      );
    }
    try {
      return Object.fromEntries(
        pending.limits.map((limits, index) => [index, new WebAssembly.Memory(limits)]),
      );
    } catch (error) {
      throw new RunError(
        "NodeError",
        `The node has no memory for the task: ${messageOf(error)}`,
        "Check the node's limits with `dunlin node doctor`. If it has none, lower Resources.Memory.",
      );
    }
  }
}

const MEASURED_PAGES = { max: 65_536, min: 256 };

/** The largest memory that this process can allocate, to within an eighth. No page is touched. */
export function measureLargestMemory(): number {
  for (let pages = MEASURED_PAGES.max; pages >= MEASURED_PAGES.min; pages -= Math.ceil(pages / 8)) {
    try {
      return new WebAssembly.Memory({ initial: pages, maximum: pages }).buffer.byteLength;
    } catch {
      // A smaller one may fit.
    }
  }
  return 0;
}
