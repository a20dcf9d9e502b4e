import { messageOf } from "../../core/base/errors.ts";
import { FAILURE_TEXT_MAX, type Failure, failureOf, RunError } from "../../core/base/failure.ts";
import { Mask } from "../../core/base/mask.ts";
import type { EgressReceipt } from "../../core/model/net/network.ts";

/** Keeps secrets out of a run's reports, which may quote its task or a server. */

export interface Reporters {
  /** Adds a line to the job's history. */
  notify(message: string): void;
  /** Reports a problem that is not yet a failure. */
  warn(message: string): void;
  onRetry(error: unknown): void;
}

export function redactedFailure(failure: Failure, secrets: readonly string[]): Failure {
  return {
    ...failure,
    message: redacted(failure.message, secrets),
    hint: redacted(failure.hint, secrets),
  };
}

export function redactedReceipt(receipt: EgressReceipt, secrets: readonly string[]): EgressReceipt {
  const hosts = receipt.hosts.map((line) => ({
    ...line,
    host: redacted(line.host, secrets),
    ...(line.remedy && { remedy: redacted(line.remedy, secrets) }),
  }));
  return { ...receipt, hosts };
}

/** `secrets` is called for each message, because a run may report before it has its secrets. */
export function redacting(
  { notify, warn, onRetry }: Partial<Reporters>,
  secrets: () => readonly string[],
): Reporters {
  return {
    notify: (message) => notify?.(redacted(message, secrets())),
    warn: (message) => warn?.(redacted(message, secrets())),
    onRetry(error) {
      const failure = { ...failureOf(error), message: messageOf(error) };
      onRetry?.(RunError.from(redactedFailure(failure, secrets())));
    },
  };
}

/** Truncates again, because `***` is longer than a very short secret. */
function redacted(text: string, secrets: readonly string[]): string {
  return Mask.text(secrets, text).slice(0, FAILURE_TEXT_MAX);
}
