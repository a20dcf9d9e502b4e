import type { Refusal } from "../../core/model/execution.ts";
import { takenOn, whyFull } from "../../core/model/fit.ts";
import { addUsage, NO_USAGE, type NodeInfo, type Usage } from "../../core/model/node.ts";
import type { Reservation, Resources } from "../../core/model/resources.ts";
import { type Deferred, deferred } from "../../core/platform/promises.ts";

/** The capacity that bids and runs have reserved. This is the final check against overcommitment. */
export class Ledger {
  readonly #node: { readonly info: NodeInfo };
  readonly #held = new Map<string, Reservation>();
  readonly #leaving = new Map<string, Deferred>();
  #usage: Usage = NO_USAGE;

  constructor(node: { readonly info: NodeInfo }) {
    this.#node = node;
  }

  get reserved(): Resources {
    return takenOn(this.#node.info, this.#usage);
  }

  holds(executionId: string): boolean {
    return this.#held.has(executionId);
  }

  /** Reserves the resources, or returns a refusal. It waits for capacity that is being released. */
  async reserve(
    executionId: string,
    resources: Reservation,
    signal: AbortSignal,
    inPlaceOf: readonly string[] = [],
  ): Promise<Refusal | undefined> {
    for (;;) {
      if (signal.aborted) return { reason: "no longer needs the capacity", temporary: true };
      const freed = inPlaceOf.flatMap((id) => this.#held.get(id) ?? []);
      const usage = freed.reduce((rest, each) => addUsage(rest, each, -1), this.#usage);
      const reason = whyFull(resources, this.#node.info, usage);
      if (reason === undefined) break;
      if (this.#leaving.size === 0) return { reason, temporary: true };
      await Promise.race([...this.#leaving.values()].map(({ promise }) => promise));
    }
    this.#held.set(executionId, resources);
    this.#usage = addUsage(this.#usage, resources, 1);
    return undefined;
  }

  /** Marks a stopping execution, whose capacity the orchestrator may already have reassigned. */
  expectRelease(executionId: string): void {
    if (this.holds(executionId)) this.#leaving.set(executionId, deferred());
  }

  release(executionId: string): void {
    const resources = this.#held.get(executionId);
    if (!resources) return;
    this.#held.delete(executionId);
    this.#usage = addUsage(this.#usage, resources, -1);
    this.#leaving.get(executionId)?.resolve();
    this.#leaving.delete(executionId);
  }
}
