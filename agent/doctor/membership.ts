import { codeOf, messageOf } from "../../core/base/errors.ts";
import type { TlsCredentials } from "../../core/protocol/keys.ts";
import { blobPath } from "../../core/protocol/transfers.ts";
import { callOnce } from "../link/https-client.ts";
import { type Finding, problem } from "./finding.ts";
import type { Route } from "./reach.ts";

/** The orchestrator answers this path with `NotFound` for a member, and otherwise `Unauthorized`. */
const NO_SUCH_BLOB = blobPath({ jobId: "none", jobVersion: 1, executionId: "none" }, "none");

/**
 * Returns a problem if the orchestrator refuses a valid certificate. A check-in would give the
 * reason, but the orchestrator would then mistake the doctor for a clone of the running agent.
 */
export async function checkMembership(
  { url, name, credentials }: { url: string; name: string; credentials: TlsCredentials },
  { outbound, timeoutMs }: Route,
): Promise<Finding | undefined> {
  const signal = AbortSignal.timeout(timeoutMs);
  const call = { method: "GET", path: NO_SUCH_BLOB, signal } as const;
  const error = await callOnce(url, credentials, call, outbound).catch((cause: unknown) => cause);
  if (codeOf(error) === "NotFound") return undefined;
  if (codeOf(error) !== "Unauthorized")
    return problem(
      `The orchestrator did not say whether ${name} is a member (${messageOf(error)})`,
      "Try again, and see the orchestrator's log.",
    );
  return problem(
    `${name} has a good certificate, but is pending, rejected or removed, so it gets no work`,
    `If \`dunlin node list\` shows it, run \`dunlin node approve ${name}\`. Otherwise the agent's log says how to join again.`,
  );
}
