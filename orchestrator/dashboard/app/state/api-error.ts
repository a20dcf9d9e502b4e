import type { ErrorBody } from "../../../../core/api/replies/index.ts";

export class ApiError extends Error {
  readonly body: Partial<ErrorBody>;

  constructor(body: Partial<ErrorBody>) {
    super(body.Message);
    this.body = body;
  }
}

const UNREACHABLE = {
  Message: "The orchestrator can't be reached",
  Hint: "Nodes go on working meanwhile.",
  Retryable: true,
};

/** Reads the error from a failed response. A body without a message comes from a proxy. */
export async function readApiError(response: Response): Promise<ApiError> {
  const body: Partial<ErrorBody> | null = await response.json().catch(() => null);
  if (typeof body?.Message === "string") return new ApiError(body);
  if (response.status >= 500) return new ApiError(UNREACHABLE);
  return new ApiError({
    Message: `A proxy in front of the orchestrator answered with the status ${response.status}`,
    Hint: response.status === 413 ? "Raise its limit on the size of a request." : "See its log.",
    Retryable: response.status === 408 || response.status === 429,
  });
}

export function toApiError(error: unknown): ApiError {
  return error instanceof ApiError ? error : new ApiError(UNREACHABLE);
}
