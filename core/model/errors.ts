export const ERROR_CODES = [
  "BadRequest",
  "ValidationError",
  "Unauthorized",
  "Forbidden",
  "NotFound",
  "ResourceInUse",
  "TooLarge",
  "ResourceExhausted",
  "ServiceUnavailable",
  "InternalError",
] as const;
export type ErrorCode = (typeof ERROR_CODES)[number];

const RETRYABLE: ReadonlySet<ErrorCode> = new Set(["ResourceExhausted", "ServiceUnavailable"]);

/** A place in a text, counted from 1. */
export interface Place {
  line: number;
  column: number;
}

/** A refusal meant for a user. Programs read `code` and `retryable`; people read `hint`. */
export class DunlinError extends Error {
  override readonly name = "DunlinError";
  readonly code: ErrorCode;
  readonly hint: string;
  /** Of the first thing that is wrong in a document. */
  readonly place: Place | undefined;

  constructor(
    code: ErrorCode,
    message: string,
    hint: string,
    options?: ErrorOptions & { place?: Place },
  ) {
    super(message, options);
    this.code = code;
    this.hint = hint;
    this.place = options?.place;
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
