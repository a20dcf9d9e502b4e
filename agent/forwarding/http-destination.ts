import { STATUS_CODES } from "node:http";
import { RunError } from "../../core/base/failure.ts";
import { Mask } from "../../core/base/mask.ts";
import { shortened } from "../../core/base/messages.ts";
import { KiB } from "../../core/base/units.ts";
import { HEADER_VALUE, type HttpPublisherParams } from "../../core/model/task/storage.ts";
import { type Deferred, deferred } from "../../core/platform/promises.ts";
import type { Body, Headers, Http, Reply } from "../../core/remote/http.ts";
import { brokenTransfer, refusalFor, UntrustedCertificate } from "../../core/remote/refusals.ts";
import { publicPartOf } from "../../core/remote/web.ts";
import type { Meter } from "../link/meter.ts";
import type { Destination } from "./destination.ts";

/** A batch fits the 1 MB that nginx and many other servers accept by default. */
const DEFAULTS = { Size: 5000, Bytes: "512KiB", Wait: "1s" };

/** These 4xx statuses are about the request's address, login or timing, and not about its content. */
const NOT_ABOUT_CONTENT: ReadonlySet<number> = new Set([
  401, 402, 403, 404, 405, 407, 408, 410, 411, 414, 421, 423, 425, 426, 428, 429, 431, 451,
]);
/** A 409 may mean that the server is still processing an earlier request with the same key. */
const CONFLICTS_MAX = 10;

const ANSWER = { bytesMax: 64 * KiB, msMax: 2000, shownLengthMax: 100 };
/** A shorter word of a header, such as a secret's scheme, is too common to mask. */
const MASKED_LENGTH_MIN = 8;

export interface HttpDestinationOptions {
  http: Http;
  meter: Meter | undefined;
  nodeName: string;
  jobId: string;
}

/** POSTs each batch. A redirect is never followed, since it could drop the body or leak a header. */
export function httpDestination(
  params: HttpPublisherParams,
  { http, meter, nodeName, jobId }: HttpDestinationOptions,
): Destination {
  const url = new URL(params.URL);
  const own = Object.entries(params.Headers ?? {}).map(
    ([name, value]) => [name.toLowerCase(), value] as const,
  );
  const common: Headers = {
    "content-type": "application/x-ndjson",
    ...Object.fromEntries(own),
    ...(params.Encoding === "gzip" && { "content-encoding": "gzip" }),
    "dunlin-node": encodeURIComponent(nodeName),
    "dunlin-job": jobId,
  };
  // A server may quote a token without its scheme, so each word is masked.
  const masked = [...own.map(([, value]) => value), ...url.searchParams.values()]
    .flatMap((value) => value.split(/[\s;=]/))
    .filter((word) => word.length >= MASKED_LENGTH_MIN);

  return {
    encoding: params.Encoding,
    settings: { ...DEFAULTS, ...params.Batch },
    isFinal: (status, times) =>
      status === 409
        ? times >= CONFLICTS_MAX
        : status >= 400 && status < 500 && !NOT_ABOUT_CONTENT.has(status),

    async send({ id, body: bytes }, attempt) {
      const unusable = own.find(([, value]) => !HEADER_VALUE.test(value));
      if (unusable) throw unusableHeader(unusable[0]);
      const headers = { ...common, "idempotency-key": id };
      const body = watchedBody(bytes);
      const reply = await http
        .send({ ...attempt, method: "POST", url, headers, body })
        .catch(withCaHint);
      // The client counts only bodies, and a small batch has more bytes in its headers.
      meter?.add(JSON.stringify([url, headers, reply.rawHeaders]).length);
      const isAccepted = reply.status >= 200 && reply.status < 300;
      // A server may answer before it has read the body, and ending the request then would cut it.
      const isWhole = isAccepted && (await body.whenEnded());
      const answer = await readAnswer(reply);
      if (isWhole) return;
      if (isAccepted) throw brokenTransfer(url, "it answered without taking the whole request");
      throw refusalOf(reply, Mask.text(masked, answer));
    },
  };
}

/** `whenEnded` says whether the latest read of the body got to its end. */
function watchedBody(bytes: Buffer): Body & { whenEnded(): Promise<boolean> } {
  let latest: Deferred<boolean> = deferred();
  return {
    size: bytes.length,
    *read() {
      const ended = deferred<boolean>();
      latest = ended;
      try {
        // The client asks for the second chunk only if the connection has taken the first.
        yield* [bytes.subarray(0, -1), bytes.subarray(-1)];
        ended.resolve(true);
      } finally {
        ended.resolve(false);
      }
    },
    whenEnded: () => latest.promise,
  };
}

/** Reading the answer lets the connection be used again. The status counts even if the rest is cut. */
async function readAnswer(reply: Reply): Promise<string> {
  const timer = setTimeout(reply.discard, ANSWER.msMax);
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of reply.body) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > ANSWER.bytesMax) break;
    }
  } catch {
    // A secret that is cut short could not be masked.
    return "";
  } finally {
    clearTimeout(timer);
  }
  return Buffer.concat(chunks).toString();
}

function refusalOf(reply: Reply, answer: string): RunError {
  const { url, status, headers } = reply;
  const { location = "", "content-type": type = "" } = headers;
  const isRedirect = status < 400 && URL.canParse(location, url.href);
  const said = /html/i.test(type) ? "" : answer.replace(/[\s\p{Cc}]+/gu, " ").trim();
  const extra = isRedirect ? `to ${publicPartOf(new URL(location, url))}` : said;
  const name = STATUS_CODES[status] ?? "";
  const detail = extra ? `${name} (${shortened(extra, ANSWER.shownLengthMax)})` : name;
  return refusalFor(reply, publicPartOf(url), { detail, hint: hintFor(status) });
}

function hintFor(status: number): string | undefined {
  if (status < 400) return "Redirects are not followed, so give the final URL.";
  if (status === 401 || status === 403) return "Check the publisher's Headers and their secrets.";
  if (status === 404 || status === 405 || status === 410) return "Check the publisher's URL.";
  if (status === 415) return "Check the publisher's Encoding, and the Content-Type in its Headers.";
  if (status === 429) return "The server limits the rate of requests.";
  if (status === 413) return "Send smaller messages, or raise the server's limit.";
  return status === 400 || status === 422 ? "Check what the task sends." : undefined;
}

function withCaHint(error: unknown): never {
  if (!(error instanceof UntrustedCertificate)) throw error;
  const hint = "Check the clock. For a CA of your own, give the publisher Credentials.CA.";
  throw new UntrustedCertificate(error.message, hint);
}

function unusableHeader(name: string): RunError {
  return new RunError(
    "RequestRefused",
    `The value of the header ${name} is not one line of ASCII text`,
    "Correct its secret or variable, and rerun the job.",
  );
}
