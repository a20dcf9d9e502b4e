import { type Execution, refOf } from "../../core/model/execution.ts";
import type { KeptResult } from "../../core/protocol/transfers.ts";

/** This limit keeps a desired set small. Further requests are listed as these results arrive. */
const LISTED_MAX = 16;

export interface ResultRequest {
  result: KeptResult;
  /** Why the node could not send the result. */
  problem?: string;
}

/** The kept results that users wait for. Requests are not stored, so a client asks again after a restart. */
export class ResultRequests {
  readonly #byNode = new Map<string, Map<string, ResultRequest>>();
  readonly #onChange: (nodeId: string) => void;

  constructor(onChange: (nodeId: string) => void) {
    this.#onChange = onChange;
  }

  of(nodeId: string): KeptResult[] {
    const requests = [...(this.#byNode.get(nodeId)?.values() ?? [])];
    return requests.slice(0, LISTED_MAX).map(({ result }) => result);
  }

  ask(execution: Execution): ResultRequest {
    const { id, nodeId, run, published } = execution;
    const { Blob: sha256 = "", Size } = published?.Params ?? {};
    const requests = this.#byNode.get(nodeId) ?? new Map<string, ResultRequest>();
    const request = requests.get(id) ?? {
      result: { upload: { ...refOf(execution), run, kind: "result" }, sha256, size: Number(Size) },
    };
    this.#byNode.set(nodeId, requests.set(id, request));
    this.#onChange(nodeId);
    return request;
  }

  finish({ id, nodeId }: Execution, problem?: string): void {
    const requests = this.#byNode.get(nodeId);
    const request = requests?.get(id);
    if (!requests || !request) return;
    request.problem = problem;
    requests.delete(id);
    if (requests.size === 0) this.#byNode.delete(nodeId);
    this.#onChange(nodeId);
  }
}
