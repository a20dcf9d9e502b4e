import { DunlinError, type ErrorCode } from "../../core/base/errors.ts";
import { DocumentError, type Problem } from "../../core/base/problems.ts";

const FILE_ERROR_CODES: ErrorCode[] = ["BadRequest", "ValidationError", "TooLarge", "NotFound"];

export interface FileProblem {
  File: string;
  Line?: number;
  Column?: number;
  Message: string;
  Hint: string;
}

/** @throws the error itself unless the file is at fault. */
export function problemsIn(File: string, error: unknown): FileProblem[] {
  if (!(error instanceof DunlinError) || !FILE_ERROR_CODES.includes(error.code)) throw error;
  const problems: readonly Problem[] =
    error instanceof DocumentError
      ? error.problems
      : [{ message: error.message, hint: error.hint }];
  return problems.map(({ place, message, hint }) => ({
    File,
    Line: place?.line,
    Column: place?.column,
    Message: message,
    Hint: hint,
  }));
}

/** Formats a problem as a compiler does, so that editors can jump to it. */
export function linesOfProblem({ File, Line, Column = 1, Message, Hint }: FileProblem): string[] {
  return [`${File}${Line ? `:${Line}:${Column}` : ""}: ${Message}`, `  ${Hint}`];
}
