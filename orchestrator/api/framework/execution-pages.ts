import { type Execution, type ExecutionRef, refOf } from "../../../core/model/execution.ts";
import type { Records } from "../../state/records.ts";
import { type Paging, pageOf } from "./paging.ts";

const LISTS_KEPT_MAX = 4;

/**
 * Pages through lists of executions. The store does not keep them in order, so a list must be read
 * whole. Its order is therefore kept for the pages between the first and the last.
 */
export class ExecutionPages {
  readonly #records: Records;
  readonly #orders = new Map<string, ExecutionRef[]>();

  constructor(records: Records) {
    this.#records = records;
  }

  /** `name` identifies the list that `readAll` gives. */
  async page(
    name: string,
    paging: Paging,
    readAll: () => Promise<Execution[]>,
  ): Promise<{ items: Execution[]; token: string }> {
    const order = paging.after === undefined ? undefined : this.#orders.get(name);
    const known = order && pageOf(order, paging);
    if (known?.token) {
      const items = await Promise.all(known.items.map((ref) => this.#records.execution(ref)));
      return { items: items.filter((each) => each !== undefined), token: known.token };
    }

    const all = await readAll();
    const page = pageOf(all, paging);
    this.#orders.delete(name);
    if (page.token) this.#orders.set(name, all.map(refOf));
    const [oldest] = this.#orders.keys();
    if (oldest !== undefined && this.#orders.size > LISTS_KEPT_MAX) this.#orders.delete(oldest);
    return page;
  }
}
