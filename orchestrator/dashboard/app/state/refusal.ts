import type { ErrorBody } from "../../../api/replies/index.ts";

export class Refusal extends Error {
  readonly body: Partial<ErrorBody>;

  constructor(body: Partial<ErrorBody>) {
    super(body.Message);
    this.body = body;
  }
}

export const UNREACHED = {
  Message: "The orchestrator can't be reached",
  Hint: "Nodes go on working meanwhile.",
  Retryable: true,
};

export function refusalOf(error: unknown): Refusal {
  return error instanceof Refusal ? error : new Refusal(UNREACHED);
}
