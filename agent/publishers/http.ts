import { isIP } from "node:net";
import { buffer } from "node:stream/consumers";
import { RunError } from "../../core/base/failure.ts";
import type { HttpPublisherParams } from "../../core/model/task/storage.ts";
import { destinationOf, type Http, STALL_FACTOR_MAX } from "../../core/remote/http.ts";
import { type AddressPolicy, AddressRefused } from "../egress/address-policy.ts";
import type { BatchLink } from "../forwarding/batch-sender.ts";
import type { Destination } from "../forwarding/destination.ts";
import { bodyOf, lineOf, NOT_TEXT } from "../forwarding/lines.ts";
import type { WithRetry } from "../link/transfer-retry.ts";
import { MESSAGE_BYTES_MAX, messageTooLarge } from "./mqtt.ts";
import type { Publisher } from "./publisher.ts";

interface HttpPublisherOptions {
  /** The client for URLs from jobs. */
  http: Http;
  addresses: AddressPolicy;
  withRetry: WithRetry;
  link: BatchLink;
}

/** POSTs the stdout of a run that succeeded, or a trigger's output in batches. */
export function httpPublisher({
  http,
  addresses,
  withRetry,
  link,
}: HttpPublisherOptions): Publisher<HttpPublisherParams> {
  const open = async (
    params: HttpPublisherParams,
    { nodeName, jobId }: { nodeName: string; jobId: string },
  ): Promise<Destination> => {
    const { httpDestination } = await import("../forwarding/http-destination.ts");
    const ca = params.Credentials?.CA;
    return httpDestination(params, {
      http: ca ? http.trusting(ca) : http,
      meter: link.meter,
      nodeName,
      jobId,
    });
  };
  return {
    formFor: () => undefined,

    // A name is checked at each request instead, since its addresses may change.
    async whyNot(params) {
      const { host } = destinationOf(new URL(params.URL));
      try {
        if (isIP(host)) addresses.vet(host, [host]);
        return undefined;
      } catch (error) {
        if (error instanceof AddressRefused) return { reason: error.reason, temporary: false };
        throw error;
      }
    },

    async openSender(params, context) {
      const { BatchSender } = await import("../forwarding/batch-sender.ts");
      return new BatchSender(await open(params, context), link, context);
    },

    async publish(params, publication) {
      const { stdout, facts, upload, signal } = publication;
      if (!stdout || stdout.size === 0) return undefined;
      if (stdout.size > MESSAGE_BYTES_MAX) throw messageTooLarge();
      const line = lineOf(await buffer(stdout.read()));
      if (!line) throw RunError.from(NOT_TEXT);
      const destination = await open(params, facts);
      const body = await bodyOf([line], params.Encoding);
      const batch = { id: `${upload.executionId}-${upload.run}`, atMs: facts.atMs, body };
      let stallFactor = 0.5;
      await withRetry(publication, () => {
        stallFactor = Math.min(2 * stallFactor, STALL_FACTOR_MAX);
        return destination.send(batch, { signal, stallFactor });
      });
      return { Type: "http", Params: { Host: new URL(params.URL).host } };
    },
  };
}
