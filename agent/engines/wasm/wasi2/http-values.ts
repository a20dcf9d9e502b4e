import { PipeError } from "../runner/pipe.ts";
import type { Problem } from "../runner-protocol.ts";

/** The variants of `wasi:http`. */

export interface Variant {
  tag: string;
  val?: string;
}

const METHODS = ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];

const ERROR_CODES: Partial<Record<Problem, string>> = {
  denied: "HTTP-request-denied",
  invalid: "HTTP-request-URI-invalid",
  limit: "connection-limit-reached",
  timeout: "connection-read-timeout",
};

export function methodFrom(name: string): Variant {
  return METHODS.includes(name) ? { tag: name.toLowerCase() } : { tag: "other", val: name };
}

/** Of a method or a scheme. */
export function nameOf({ tag, val = "" }: Variant): string {
  return tag === "other" ? val : tag.toUpperCase();
}

/** A failure without a code of its own keeps its message, which says more than a near code would. */
export function httpErrorOf(error: unknown): Variant | undefined {
  if (!(error instanceof PipeError)) return undefined;
  const tag = ERROR_CODES[error.problem];
  return tag ? { tag } : { tag: "internal-error", val: error.message };
}
