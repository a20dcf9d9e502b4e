import { createPublicKey, X509Certificate } from "node:crypto";
import { DunlinError, messageOf } from "../../core/base/errors.ts";
import type { NodeInfo } from "../../core/model/node.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { retry } from "../../core/platform/retry.ts";
import type { EnrolReply, EnrolRequest } from "../../core/protocol/enrolment.ts";
import type { JoinToken } from "../../core/protocol/join-token.ts";
import {
  fingerprintOf,
  keyIdOf,
  prove,
  publicPemOf,
  type TlsCredentials,
} from "../../core/protocol/keys.ts";
import { CA_PATH, ENROL_PATH } from "../../core/protocol/transfers.ts";
import { PROTOCOLS } from "../../core/protocol/versions.ts";
import type { Outbound } from "../../core/remote/outbound.ts";
import { callOnce, isRetryable } from "./https-client.ts";

const ENROL_BACKOFF = { firstMs: 1000, maxMs: 60_000 };

export interface EnrolOptions extends Platform {
  info: NodeInfo;
  outbound?: Outbound;
  signal: AbortSignal;
}

interface Applicant {
  httpsUrl: string;
  ca: string;
  key: string;
  name: string;
  secret?: string;
  origin?: TlsCredentials;
}

export function fetchCa(token: JoinToken, options: EnrolOptions): Promise<string> {
  return untilReached(token.url, options, async () => {
    const ca = await askForCa(token, options.signal, options.outbound);
    if (ca !== undefined) return ca;
    throw new DunlinError(
      "Forbidden",
      `The server at ${token.url} is not the orchestrator that made this token`,
      "Get a new token, and check that no proxy on the way inspects TLS.",
    );
  });
}

/** The only call that can't verify the server. It sends nothing, and checks the CA against the token. */
export async function askForCa(
  { url, caFingerprint }: Pick<JoinToken, "url" | "caFingerprint">,
  signal: AbortSignal,
  outbound: Outbound | undefined,
): Promise<string | undefined> {
  const call = { method: "GET", path: CA_PATH, signal } as const;
  const { ca } = await callOnce<{ ca: string }>(url, { rejectUnauthorized: false }, call, outbound);
  // Only the certificate that was checked is trusted, and not any others that follow it.
  const pem = new X509Certificate(ca).toString();
  return fingerprintOf(pem) === caFingerprint ? pem : undefined;
}

export function enrol(
  { httpsUrl, ca, key, name, secret, origin }: Applicant,
  options: EnrolOptions,
): Promise<EnrolReply> {
  const body = JSON.stringify({
    protocols: PROTOCOLS,
    secret,
    origin: origin && prove(origin, keyIdOf(createPublicKey(key))),
    publicKey: publicPemOf(key),
    name,
    info: options.info,
  } satisfies EnrolRequest);
  const call = { method: "POST", path: ENROL_PATH, body, signal: options.signal } as const;
  return untilReached(httpsUrl, options, () => callOnce(httpsUrl, { ca }, call, options.outbound));
}

/** Retries until the orchestrator answers, because a device may boot before its network is up. */
function untilReached<T>(url: string, options: EnrolOptions, call: () => Promise<T>): Promise<T> {
  const { logger, signal } = options;
  const shouldRetry = (error: unknown): boolean => {
    if (!isRetryable(error)) return false;
    logger.warn(
      { url, error: messageOf(error) },
      "Can't reach the orchestrator to enrol; `dunlin doctor` may tell why",
    );
    return true;
  };
  return retry(options, { backoff: ENROL_BACKOFF, signal, shouldRetry }, call);
}
