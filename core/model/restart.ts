import { blameFor, type Failure } from "../base/failure.ts";

/** What the orchestrator and a node that is on its own agree on about starting a service again. */

/** A service that stayed up this long was not crashing, so its backoff starts over. */
export const STABLE_RUN_MS = 60_000;
export const RESTART_DELAY_MS_MAX = 300_000;

/** A file may appear, and access may be granted. That is worth waiting for, for what runs for ever. */
const SERVERS_MAY_RELENT = new Set(["NotFound", "AccessDenied", "RequestRefused"]);

export function canNeverWork(failure: Failure | undefined): failure is Failure {
  if (failure?.code === "MissingFeature") return true;
  return (
    failure !== undefined &&
    blameFor(failure) === "request" &&
    !SERVERS_MAY_RELENT.has(failure.code)
  );
}
