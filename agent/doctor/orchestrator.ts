import { codeOf, messageOf } from "../../core/base/errors.ts";
import type { Clock } from "../../core/platform/clock.ts";
import type { TlsCredentials } from "../../core/protocol/keys.ts";
import { blobPath, CA_PATH } from "../../core/protocol/transfers.ts";
import { destinationOf } from "../../core/remote/http.ts";
import { askForCa } from "../link/enrol.ts";
import { type Call, callOnce, HttpsClient } from "../link/https-client.ts";
import { type Finding, ok, problem } from "./finding.ts";
import { type Route, reach } from "./reach.ts";

/** The orchestrator answers this path with `NotFound` for a member, and otherwise `Unauthorized`. */
const NO_SUCH_BLOB = blobPath({ jobId: "none", jobVersion: 1, executionId: "none" }, "none");

/** A member has the fleet's CA, but a token has only the CA's fingerprint. */
export type Fleet = { url: string } & ({ ca: string } | { caFingerprint: string });

export interface Contact {
  finding: Finding;
  ca?: string;
  /** How far the device's clock is ahead of the orchestrator's, to a second or so. */
  skewMs?: number;
}

/** Requests only the CA and sends no certificate, so the orchestrator records nothing. */
export async function checkOrchestrator(
  fleet: Fleet,
  clock: Clock,
  route: Route,
): Promise<Contact> {
  const { url } = fleet;
  const learned: Omit<Contact, "finding"> = {};
  const finding = await reach({ ...route, role: "orchestrator", url }, async (signal) => {
    const call: Call = { method: "GET", path: CA_PATH, signal };
    const ca = "ca" in fleet ? fleet.ca : await askForCa(fleet, signal, route.outbound);
    if (ca === undefined) throw new Error("its CA is not the token's");
    // Any server can return the right CA, so the check needs a call that is verified against it.
    const https = new HttpsClient(url, { ca }, route.outbound);
    try {
      const response = await https.call(call);
      response.on("error", () => {}).resume();
      const skewMs = clock.wallMs() - Date.parse(response.headers.date ?? "");
      Object.assign(learned, { ca, skewMs: Number.isNaN(skewMs) ? undefined : skewMs });
      const proxy = route.outbound.proxyFor(destinationOf(new URL(url)));
      return ok(`${url} answers${proxy ? ` through ${proxy.host}` : ""}, and is this fleet's`);
    } finally {
      https.close();
    }
  });
  return { finding, ...learned };
}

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
