import { DunlinError, type ErrorCode } from "../../core/base/errors.ts";

/** The codes come from sysexits.h, so they don't clash with the small codes that tasks exit with. */
export const EXIT_CODES: Record<ErrorCode, number> = {
  BadRequest: 1,
  ResourceInUse: 1,
  InternalError: 1,
  ValidationError: 65,
  TooLarge: 65,
  NotFound: 66,
  InterpreterMissing: 66,
  ServiceUnavailable: 69,
  ResourceExhausted: 69,
  Unauthorized: 77,
  Forbidden: 77,
};

export function exitCodeFor(error: unknown): number {
  return (error instanceof DunlinError && EXIT_CODES[error.code]) || 1;
}
