export type ErrorCode =
  | "BadRequest"
  | "ValidationError"
  | "Unauthorized"
  | "Forbidden"
  | "NotFound"
  | "ResourceInUse"
  | "TooLarge"
  | "ResourceExhausted"
  | "ServiceUnavailable"
  | "InternalError";

const RETRYABLE: ReadonlySet<ErrorCode> = new Set(["ResourceExhausted", "ServiceUnavailable"]);

/** A refusal meant for a user. Programs read `code` and `retryable`; people read `hint`. */
export class DunlinError extends Error {
  override readonly name = "DunlinError";
  readonly code: ErrorCode;
  readonly hint: string;

  constructor(code: ErrorCode, message: string, hint: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    this.hint = hint;
  }

  get retryable(): boolean {
    return RETRYABLE.has(this.code);
  }
}

export function invalid(message: string, hint: string): DunlinError {
  return new DunlinError("ValidationError", message, hint);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The code of a system or library error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === "string" ? code : undefined;
}
