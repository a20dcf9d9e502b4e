import type { Problem } from "../runner-protocol.ts";
import { PipeError } from "../to-host/pipe.ts";

/** The variants of `wasi:http`. */

export interface Variant {
  tag: string;
  val?: string;
}

export interface ErrorCode {
  tag: string;
  val?: string | bigint | { rcode?: string };
}

export type MessageKind = "request" | "response";

/** A body that is longer or shorter than it may be. */
export class BodySizeError extends PipeError {
  readonly errorCode: ErrorCode;

  constructor(kind: MessageKind, bytes: number, message: string) {
    super("network", message);
    this.errorCode = { tag: `HTTP-${kind}-body-size`, val: BigInt(bytes) };
  }
}

const METHODS = ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];

const ERROR_CODES: Partial<Record<Problem, string>> = {
  denied: "HTTP-request-denied",
  invalid: "HTTP-request-URI-invalid",
  limit: "connection-limit-reached",
  timeout: "connection-read-timeout",
  refused: "connection-refused",
  reset: "connection-terminated",
  resolverDown: "DNS-timeout",
  tls: "TLS-protocol-error",
  untrusted: "TLS-certificate-error",
};

export function methodFrom(name: string): Variant {
  return METHODS.includes(name) ? { tag: name.toLowerCase() } : { tag: "other", val: name };
}

/** The name of a method or a scheme. */
export function nameOf({ tag, val = "" }: Variant): string {
  return tag === "other" ? val : tag.toUpperCase();
}

/** A failure with no exact code keeps its message, which says more than a similar code would. */
export function httpErrorOf(error: unknown): ErrorCode | undefined {
  if (error instanceof BodySizeError) return error.errorCode;
  if (!(error instanceof PipeError)) return undefined;
  if (error.problem === "unresolved") return { tag: "DNS-error", val: {} };
  const tag = ERROR_CODES[error.problem];
  return tag ? { tag } : { tag: "internal-error", val: error.message };
}

/** @throws the error itself if the guest should not handle it. */
export function toHttpError(error: unknown): ErrorCode {
  const code = httpErrorOf(error);
  if (code) return code;
  throw error;
}
