import { type Execution, refOf } from "../../core/model/execution.ts";
import type { KeptResult } from "../../core/protocol/transfers.ts";

/** Keeps a desired set small. The others are listed as these arrive. */
const LISTED_MAX = 16;

export interface ResultRequest {
  result: KeptResult;
  /** Why its node could not send it. */
  problem?: string;
}

/**
 * The kept results that someone has asked for, and that have not arrived yet. They are not stored:
 * whoever still wants one after a restart asks again.
 */
export class ResultRequests {
  readonly #byNode = new Map<string, Map<string, ResultRequest>>();
  readonly #onChange: (nodeId: string) => void;

  constructor(onChange: (nodeId: string) => void) {
    this.#onChange = onChange;
  }

  of(nodeId: string): KeptResult[] {
    const resultRequests = [...(this.#byNode.get(nodeId)?.values() ?? [])];
    return resultRequests.slice(0, LISTED_MAX).map(({ result }) => result);
  }

  ask(execution: Execution): ResultRequest {
    const { id, nodeId, run, published } = execution;
    const { Blob: sha256 = "", Size } = published?.Params ?? {};
    const resultRequests = this.#byNode.get(nodeId) ?? new Map<string, ResultRequest>();
    const recall = resultRequests.get(id) ?? {
      result: { upload: { ...refOf(execution), run, kind: "result" }, sha256, size: Number(Size) },
    };
    this.#byNode.set(nodeId, resultRequests.set(id, recall));
    this.#onChange(nodeId);
    return recall;
  }

  settle({ id, nodeId }: Execution, problem?: string): void {
    const resultRequests = this.#byNode.get(nodeId);
    const recall = resultRequests?.get(id);
    if (!resultRequests || !recall) return;
    recall.problem = problem;
    resultRequests.delete(id);
    if (resultRequests.size === 0) this.#byNode.delete(nodeId);
    this.#onChange(nodeId);
  }
}
