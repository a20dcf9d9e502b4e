import { codeOf, messageOf } from "../../core/base/errors.ts";
import type { TlsCredentials } from "../../core/protocol/keys.ts";
import { blobPath } from "../../core/protocol/transfers.ts";
import { callOnce } from "../link/https-client.ts";
import { type Finding, problem } from "./finding.ts";
import type { Way } from "./reach.ts";

/** The orchestrator answers `NotFound` to a member that asks for this, and `Unauthorized` to any other node. */
const NO_SUCH_BLOB = blobPath({ jobId: "none", jobVersion: 1, executionId: "none" }, "none");

/**
 * Gives a problem if the orchestrator refuses a certificate that is good in itself. A check-in would
 * say why, but the orchestrator would then take the doctor for a copy of a running agent.
 */
export async function checkMembership(
  { url, name, credentials }: { url: string; name: string; credentials: TlsCredentials },
  { outbound, patienceMs }: Way,
): Promise<Finding | undefined> {
  const signal = AbortSignal.timeout(patienceMs);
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
