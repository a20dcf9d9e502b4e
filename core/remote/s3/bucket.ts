import { createHash } from "node:crypto";
import { unescape as decodePercents } from "node:querystring";
import type { TNode } from "txml/txml";
import { RunError } from "../../base/failure.ts";
import type { Chunks } from "../../base/frames.ts";
import type { Body, Headers, Http, Reply } from "../http.ts";
import { brokenTransfer } from "../refusals.ts";
import { demandsMd5, isAboutRegion, s3Refusal } from "./refusal.ts";
import type { S3Operation, Signer } from "./signer.ts";
import { childrenOf, readXml, textOf } from "./xml.ts";

/** A request may be corrected once each for the region, the clock and a checksum. */
const CORRECTIONS_MAX = 3;
const REGION_HEADER = "x-amz-bucket-region";

export interface S3Request extends Omit<S3Operation, "md5"> {
  headers?: Headers;
  body?: Body;
  /** Wraps the body, to observe it as it is sent. */
  watched?(chunks: Chunks): Chunks;
  stallFactor?: number;
  signal: AbortSignal;
}

export interface S3Object {
  key: string;
  size: number;
  etag: string | undefined;
}

export interface ObjectPage {
  objects: S3Object[];
  /** Absent on the last page. */
  nextToken?: string;
}

/** The requests to one bucket. Each is one try, and a refusal is a `RunError` that names its cause. */
export class S3Bucket {
  readonly #http: Http;
  readonly #signer: Signer;
  /** Content-MD5 is sent only once the server has demanded it, since it means reading each body twice. */
  #sendsMd5 = false;

  constructor(http: Http, signer: Signer) {
    this.#http = http;
    this.#signer = signer;
  }

  /** No redirect is followed. For a bucket in another region, the request is signed again instead. */
  async send(request: S3Request): Promise<Reply> {
    const signer = this.#signer;
    for (let corrections = 0; ; corrections++) {
      // Another request may make the correction while this one is under way.
      const [region, sentMd5] = [signer.region, this.#sendsMd5];
      const reply = await this.#sendOnce(request);
      if (reply.status < 300 || reply.status === 304 || reply.status === 416) return reply;
      const error = await readXml(reply);
      const isSkewed = textOf(error, "Code") === "RequestTimeTooSkewed";
      const serverMs = isSkewed ? Date.parse(reply.headers.date ?? "") : undefined;
      signer.correct?.({ region: await this.#regionBy(reply, error, request.signal), serverMs });
      if (signer.correct) this.#sendsMd5 ||= demandsMd5(error);
      const isCorrected =
        signer.region !== region || this.#sendsMd5 !== sentMd5 || (signer.correct && serverMs);
      if (corrections === CORRECTIONS_MAX || !isCorrected)
        throw s3Refusal(signer, request, reply, error);
    }
  }

  /** Sends a request whose reply is XML. Such a reply may hold an error even with status 200. */
  async call(request: S3Request, rootName: string): Promise<{ reply: Reply; root: TNode }> {
    const reply = await this.send(request);
    const root = await readXml(reply, rootName);
    if (root?.tagName === rootName) return { reply, root };
    if (root?.tagName === "Error")
      throw s3Refusal(this.#signer, request, { ...reply, status: 500 }, root);
    const hint = "Check the Endpoint: it may be a console's port, or a login page on the way.";
    throw new RunError("RequestRefused", `${reply.url.host} does not answer like S3`, hint);
  }

  async put(request: Omit<S3Request, "method">): Promise<Reply> {
    const reply = await this.send({ ...request, method: "PUT" });
    reply.discard();
    // A captive portal may answer 200 too.
    if (reply.headers.etag) return reply;
    throw brokenTransfer(reply.url, "it did not confirm the upload with an ETag");
  }

  async stat(key: string, versionId: string | undefined, signal: AbortSignal): Promise<S3Object> {
    const request = { key, query: { versionId }, signal };
    let reply = await this.#sendOnce({ ...request, method: "HEAD" });
    reply.discard();
    // A refused HEAD has no body, so a GET fetches the reason.
    if (reply.status !== 200) reply = await this.send({ ...request, method: "GET" });
    reply.discard();
    return { key, size: Number(reply.headers["content-length"]) || 0, etag: reply.headers.etag };
  }

  async list(prefix: string, token: string | undefined, signal: AbortSignal): Promise<ObjectPage> {
    // Keys are requested percent-encoded, since XML can't hold every character that a key can.
    const query = { "continuation-token": token, "encoding-type": "url", "list-type": "2", prefix };
    const request = { method: "GET", key: "", query, signal } as const;
    const { reply, root } = await this.call(request, "ListBucketResult");
    const isEncoded = textOf(root, "EncodingType") === "url";
    const objects = childrenOf(root, "Contents").map((entry) => {
      const key = textOf(entry, "Key") ?? "";
      return {
        key: isEncoded ? decodePercents(key.replaceAll("+", " ")) : key,
        size: Math.max(0, Number(textOf(entry, "Size")) || 0),
        etag: textOf(entry, "ETag"),
      };
    });
    if (textOf(root, "IsTruncated") !== "true") return { objects };
    const nextToken = textOf(root, "NextContinuationToken");
    if (nextToken && nextToken !== token) return { objects, nextToken };
    throw brokenTransfer(reply.url, "its truncated listing has no new continuation token");
  }

  async #sendOnce(request: S3Request): Promise<Reply> {
    const { method, key, query, body, watched = (chunks) => chunks, stallFactor, signal } = request;
    const md5 = this.#sendsMd5 && method === "PUT" && body ? await md5Of(body) : undefined;
    const { url, headers } = await this.#signer.sign({ method, key, query, md5 }, signal);
    return this.#http.send({
      method,
      url,
      headers: { ...headers, ...request.headers },
      body: body && { ...body, read: () => watched(body.read()) },
      stallFactor,
      signal,
    });
  }

  /** Amazon's refusal may lack the right region, but its reply to a HEAD of the bucket has it. */
  async #regionBy(
    { headers }: Reply,
    error: TNode | undefined,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const named = textOf(error, "Region") ?? headers[REGION_HEADER]?.toString();
    if (named || !this.#signer.correct || !isAboutRegion(error)) return named;
    const reply = await this.#sendOnce({ method: "HEAD", key: "", signal });
    reply.discard();
    return reply.headers[REGION_HEADER]?.toString();
  }
}

async function md5Of(body: Body): Promise<string> {
  const hash = createHash("md5");
  for await (const chunk of body.read()) hash.update(chunk);
  return hash.digest("base64");
}
