import type { Clock } from "../../core/platform/clock.ts";
import { CA_PATH } from "../../core/protocol/transfers.ts";
import { destinationOf } from "../../core/remote/http.ts";
import { askForCa } from "../link/enrol.ts";
import { type Call, HttpsClient } from "../link/https-client.ts";
import { type Finding, ok } from "./finding.ts";
import { reach, type Way } from "./reach.ts";

/** A member has the fleet's CA, and a token only its fingerprint. */
export type Fleet = { url: string } & ({ ca: string } | { caFingerprint: string });

export interface Contact {
  finding: Finding;
  ca?: string;
  /** How far the device's clock is ahead of the orchestrator's, to a second or so. */
  skewMs?: number;
}

/** Asks only for the CA, and shows no certificate: the orchestrator takes no note of that. */
export async function checkOrchestrator(fleet: Fleet, clock: Clock, way: Way): Promise<Contact> {
  const { url } = fleet;
  const learned: Omit<Contact, "finding"> = {};
  const finding = await reach({ ...way, role: "orchestrator", url }, async (signal) => {
    const call: Call = { method: "GET", path: CA_PATH, signal };
    const ca = "ca" in fleet ? fleet.ca : await askForCa(fleet, signal, way.outbound);
    if (ca === undefined) throw new Error("its CA is not the token's");
    // Anyone can pass on the right CA, so only a call that is checked against it counts.
    const https = new HttpsClient(url, { ca }, way.outbound);
    try {
      const response = await https.call(call);
      response.on("error", () => {}).resume();
      const skewMs = clock.wallMs() - Date.parse(response.headers.date ?? "");
      Object.assign(learned, { ca, skewMs: Number.isNaN(skewMs) ? undefined : skewMs });
      const proxy = way.outbound.proxyFor(destinationOf(new URL(url)));
      return ok(`${url} answers${proxy ? ` through ${proxy.host}` : ""}, and is this fleet's`);
    } finally {
      https.close();
    }
  });
  return { finding, ...learned };
}
