import { createHmac } from "node:crypto";
import { messageOf } from "../../core/base/errors.ts";
import { type Clock, withDeadline } from "../../core/platform/clock.ts";
import { ON_BEHALF_OF_A_JOB } from "../../core/platform/local-api.ts";
import { Http, textBody } from "../../core/remote/http.ts";
import { loginFor } from "../../core/remote/web.ts";

/** Webhook calls are signed according to the Standard Webhooks specification. */

const ANSWER_MS_MAX = 10_000;
const http = new Http({ stallMs: ANSWER_MS_MAX });

export interface Webhook {
  /** The ID is the same in every attempt, so that a receiver can drop duplicates. */
  id: string;
  url: string;
  body: string;
}

export function formatSigningKey(key: Buffer): string {
  return `whsec_${key.toString("base64")}`;
}

/** Whether the address has the origin of an allowed URL, and a path at or below that URL's path. */
export function isAllowed(address: string, allowed: readonly string[]): boolean {
  const { origin, pathname } = new URL(address);
  // Some servers decode these sequences before they resolve the path, which could escape the prefix.
  if (/%2f|%5c|\.\.;/i.test(pathname))
    return allowed.some((each) => each === `${origin}/` || each === address);
  return allowed
    .map((each) => new URL(each))
    .some(
      (prefix) =>
        prefix.origin === origin && `${pathname}/`.startsWith(prefix.pathname.replace(/\/?$/, "/")),
    );
}

/** Returns the problem, if any. A redirect is not followed, because its target may not be allowed. */
export async function callWebhook(
  { id, url: address, body }: Webhook,
  key: Buffer,
  clock: Clock,
  signal: AbortSignal,
): Promise<string | undefined> {
  const url = new URL(address);
  const timestamp = String(Math.floor(clock.wallMs() / 1000));
  const signature = createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
  const headers = {
    ...loginFor(url),
    ...ON_BEHALF_OF_A_JOB,
    "content-type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    "webhook-signature": `v1,${signature}`,
  };
  try {
    const reply = await withDeadline(clock, { afterMs: ANSWER_MS_MAX, signal }, (signal) =>
      http.send({ method: "POST", url, headers, body: textBody(body), signal }),
    );
    reply.discard();
    return reply.status >= 200 && reply.status < 300
      ? undefined
      : `${url.host} answered ${reply.status}`;
  } catch (error) {
    return messageOf(error);
  }
}
