export const ERROR_CODES = [
  "BadRequest",
  "ValidationError",
  "Unauthorized",
  "Forbidden",
  "NotFound",
  "ResourceInUse",
  "InterpreterMissing",
  "TooLarge",
  "ResourceExhausted",
  "ServiceUnavailable",
  "InternalError",
] as const;
export type ErrorCode = (typeof ERROR_CODES)[number];

const RETRYABLE: ReadonlySet<ErrorCode> = new Set(["ResourceExhausted", "ServiceUnavailable"]);

/** A position in a text, counted from 1. */
export interface Place {
  line: number;
  column: number;
}

/** An error meant for a user. Programs read `code` and `retryable`; people read `hint`. */
export class DunlinError extends Error {
  override readonly name = "DunlinError";
  readonly code: ErrorCode;
  readonly hint: string;
  /** The position of the first problem in a document. */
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
  // Node throws an AggregateError with no message when every address of a host refuses.
  if (error instanceof AggregateError && error.message === "") return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** The code of a system or library error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === "string" ? code : undefined;
}

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a directory",
  ENOTDIR: "a part of its path is not a directory",
  EACCES: "permission is denied",
  EPERM: "permission is denied",
  EROFS: "its file system is read-only",
  ENOSPC: "the disk is full",
  ELOOP: "its links form a loop",
};

/** Why a file could not be used, without the path that the system's own message repeats. */
export function causeOf(error: unknown): string {
  const code = codeOf(error);
  return code === undefined ? messageOf(error) : (CAUSES[code] ?? code);
}
