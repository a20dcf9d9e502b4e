import { messageOf } from "../../../../core/model/errors.ts";
import { RunError } from "../../../../core/model/failure.ts";
import { formatBytes } from "../../../../core/model/resources.ts";
import { PAGE_BYTES } from "../binary/confine.ts";
import type { Compiled } from "./module-cache.ts";

/** Shares a task's limit among its modules: each gets what it starts with, and an equal part of the rest. */
export class Memories {
  readonly #unserved: Compiled[];
  readonly #sparePagesEach: number;

  constructor(modules: Compiled[], bytesMax: number) {
    this.#unserved = modules.filter(({ memory }) => memory);
    const initialPages = modules.reduce((sum, { memory }) => sum + (memory?.initial ?? 0), 0);
    const sparePages = Math.floor(bytesMax / PAGE_BYTES) - initialPages;
    this.#sparePagesEach = Math.floor(sparePages / Math.max(this.#unserved.length, 1));
    if (sparePages >= 0) return;
    throw new RunError(
      "MemoryLimit",
      `The task needs ${formatBytes(initialPages * PAGE_BYTES)} of memory to start, and its limit is ${formatBytes(bytesMax)}`,
      "Raise Resources.Memory.",
    );
  }

  create(module: Compiled): WebAssembly.Memory {
    const place = this.#unserved.indexOf(module);
    if (place < 0) {
      const message = "EntryModule instantiates a module that has a memory more than once";
      throw new RunError(
        "UnsupportedFeature",
        message,
        "Compose it with one instance of each part.",
      );
    }
    this.#unserved.splice(place, 1);
    const { initial = 0, maximum = Number.POSITIVE_INFINITY } = module.memory ?? {};
    try {
      return new WebAssembly.Memory({
        initial,
        maximum: Math.min(maximum, initial + this.#sparePagesEach),
      });
    } catch (error) {
      throw new RunError(
        "NodeError",
        `The node has no memory for the task: ${messageOf(error)}`,
        "Lower Resources.Memory.",
      );
    }
  }
}
