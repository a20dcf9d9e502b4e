import { type IncomingHttpHeaders, STATUS_CODES } from "node:http";
import { type FailureCode, RunError } from "../base/failure.ts";

const HINTS = {
  NotFound: "Check its name, and that it has not been deleted.",
  AccessDenied: "Check the credentials, and that they have not expired.",
  TransferFailed: "The fault is on the server. Trying again may help.",
  RequestRefused: "Check the address, and that the server is of the right kind.",
} satisfies Partial<Record<FailureCode, string>>;

/** The cause may be this machine's clock. Deno's errors do not say whether it is. */
export class UntrustedCertificate extends RunError {
  constructor(message: string, hint: string) {
    super("TransferFailed", message, hint);
  }
}

export interface ReplyHead {
  status: number;
  headers: IncomingHttpHeaders;
}

export class ServerRefusal extends RunError {
  /** The wait that the server asked for in `Retry-After`. */
  readonly retryAfterMs: number;
  readonly status: number;

  constructor(message: string, hint: string | undefined, { status, headers }: ReplyHead) {
    const code = codeFor(status);
    super(code, message, hint ?? HINTS[code]);
    this.retryAfterMs = retryAfterMs(headers);
    this.status = status;
  }
}

/** Reads `Retry-After`. A date is compared with the server's clock, since the local one may be wrong. */
export function retryAfterMs({
  "retry-after": after = "",
  date = "",
}: IncomingHttpHeaders): number {
  if (/^\d+$/.test(after)) return 1000 * Number(after);
  return Math.max(0, Date.parse(after) - Date.parse(date)) || 0;
}

/** Whether a network or server fault ended a transfer, as opposed to a refusal. */
export function isTransient(error: unknown): error is RunError {
  const code = error instanceof RunError && error.failure.code;
  return code === "TransferFailed" || code === "TransferStalled";
}

/** Converts an HTTP status into a failure. `meant` is the status that the server should have sent. */
export function refusalFor(
  { status, headers }: ReplyHead,
  subject: string,
  { detail, hint, meant = status }: { detail?: string; hint?: string; meant?: number } = {},
): ServerRefusal {
  const answer = `${status} ${detail ?? STATUS_CODES[status] ?? ""}`.trim();
  const message = `For ${subject}, the server answered ${answer}`;
  return new ServerRefusal(message, hint, { status: meant, headers });
}

function codeFor(status: number): keyof typeof HINTS {
  if (status === 404 || status === 410) return "NotFound";
  if (status === 401 || status === 403) return "AccessDenied";
  const isRetryable = status === 408 || status === 429 || (status >= 500 && status !== 501);
  return isRetryable ? "TransferFailed" : "RequestRefused";
}

export function brokenTransfer(url: Pick<URL, "host">, problem: string, cause?: unknown): RunError {
  const hint = "Check the server, and the link to it. Trying again may help.";
  const message = `The transfer with ${url.host} failed: ${problem}`;
  return Object.assign(new RunError("TransferFailed", message, hint), { cause });
}
