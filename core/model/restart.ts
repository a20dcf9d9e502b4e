import { blameFor, type Failure } from "../base/failure.ts";

/** The rules for restarting a service, which the orchestrator and an offline node share. */

/** A service that stayed up this long was not crashing, so its backoff starts over. */
export const STABLE_RUN_MS = 60_000;
export const RESTART_DELAY_MS_MAX = 300_000;

/** A missing file may appear and access may be granted, so a long-running job retries these failures. */
const RETRYABLE_CODES = new Set(["NotFound", "AccessDenied", "RequestRefused"]);

export function canNeverWork(failure: Failure | undefined): failure is Failure {
  if (failure?.code === "MissingFeature") return true;
  return (
    failure !== undefined && blameFor(failure) === "request" && !RETRYABLE_CODES.has(failure.code)
  );
}
