import type { ErrorBody } from "../../../../core/api/replies/index.ts";

export class Refusal extends Error {
  readonly body: Partial<ErrorBody>;

  constructor(body: Partial<ErrorBody>) {
    super(body.Message);
    this.body = body;
  }
}

const UNREACHED = {
  Message: "The orchestrator can't be reached",
  Hint: "Nodes go on working meanwhile.",
  Retryable: true,
};

/** The refusal in an answer that is not good. One without a message comes from a proxy in between. */
export async function refusalIn(response: Response): Promise<Refusal> {
  const body: Partial<ErrorBody> | null = await response.json().catch(() => null);
  if (typeof body?.Message === "string") return new Refusal(body);
  if (response.status >= 500) return new Refusal(UNREACHED);
  return new Refusal({
    Message: `A proxy in front of the orchestrator answered with the status ${response.status}`,
    Hint: response.status === 413 ? "Raise its limit on the size of a request." : "See its log.",
    Retryable: response.status === 408 || response.status === 429,
  });
}

export function refusalOf(error: unknown): Refusal {
  return error instanceof Refusal ? error : new Refusal(UNREACHED);
}
