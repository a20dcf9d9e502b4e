import { unescape as decodePercents } from "node:querystring";
import type { TNode } from "txml/txml";
import { RunError } from "../../model/failure.ts";
import { s3Address } from "../../model/storage.ts";
import type { Body, Headers, Http, Reply } from "../http.ts";
import { brokenTransfer, refusalFor } from "../refusals.ts";
import type { S3Operation, Signer } from "./signer.ts";
import { childrenOf, readXml, textOf } from "./xml.ts";

/** One for the region, and one for the clock. */
const CORRECTIONS_MAX = 2;

/** Codes whose status would give the wrong idea of them. */
const STATUS_BY_CODE = new Map([
  ["RequestTimeout", 408],
  ["IncompleteBody", 408],
  ["InternalError", 500],
  ["ExpiredToken", 403],
  ["InvalidToken", 403],
]);

const REGION_CODE = /Redirect$|^Authorization(HeaderMalformed|QueryParametersError)$/;

export interface S3Request extends S3Operation {
  headers?: Headers;
  body?: Body;
  patience?: number;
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

  constructor(http: Http, signer: Signer) {
    this.#http = http;
    this.#signer = signer;
  }

  /** Follows no redirect: a bucket in another region is signed for again instead. */
  async send(request: S3Request): Promise<Reply> {
    for (let corrections = 0; ; corrections++) {
      const reply = await this.#sendOnce(request);
      if (reply.status < 300 || reply.status === 304 || reply.status === 416) return reply;
      const error = await readXml(reply);
      const isSkewed = textOf(error, "Code") === "RequestTimeTooSkewed";
      const correction = {
        region: textOf(error, "Region") ?? reply.headers["x-amz-bucket-region"]?.toString(),
        serverMs: isSkewed ? Date.parse(reply.headers.date ?? "") : undefined,
      };
      if (corrections === CORRECTIONS_MAX || !this.#signer.correct?.(correction))
        throw this.#refusal(request, reply.status, error);
    }
  }

  /** For the requests that are answered in XML, in which a 200 may still hold an error. */
  async call(request: S3Request, rootName: string): Promise<{ reply: Reply; root: TNode }> {
    const reply = await this.send(request);
    const root = await readXml(reply);
    if (root?.tagName === rootName) return { reply, root };
    if (root?.tagName === "Error") throw this.#refusal(request, 500, root);
    const hint = "Check the Endpoint: it may be a console's port, or a login page on the way.";
    throw new RunError("RequestRefused", `${reply.url.host} does not answer like S3`, hint);
  }

  async put(request: Omit<S3Request, "method">): Promise<Reply> {
    const reply = await this.send({ ...request, method: "PUT" });
    reply.discard();
    // A login page on the way may answer 200 too.
    if (reply.headers.etag) return reply;
    throw brokenTransfer(reply.url, "it did not confirm the upload with an ETag");
  }

  async stat(key: string, versionId: string | undefined, signal: AbortSignal): Promise<S3Object> {
    const request = { key, query: { versionId }, signal };
    let reply = await this.#sendOnce({ ...request, method: "HEAD" });
    reply.discard();
    // The refusal of a HEAD has no body to say why.
    if (reply.status !== 200) reply = await this.send({ ...request, method: "GET" });
    reply.discard();
    return { key, size: Number(reply.headers["content-length"]) || 0, etag: reply.headers.etag };
  }

  async list(prefix: string, token: string | undefined, signal: AbortSignal): Promise<ObjectPage> {
    // Percent-encoded, since XML can't hold every character that a key can.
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
    throw brokenTransfer(reply.url, "its listing does not say where to go on");
  }

  async #sendOnce({ headers, body, patience, signal, ...operation }: S3Request): Promise<Reply> {
    const signed = await this.#signer.sign(operation, signal);
    const all = { ...signed.headers, ...headers };
    return this.#http.send({
      method: operation.method,
      url: signed.url,
      headers: all,
      body,
      patience,
      signal,
    });
  }

  #refusal({ key, query }: S3Operation, status: number, error: TNode | undefined): RunError {
    const { bucket, accessHint } = this.#signer;
    const Key = key || (query?.prefix ?? "");
    const subject = bucket ? s3Address({ Bucket: bucket, Key }) : "the orchestrator's bucket";
    const code = textOf(error, "Code") ?? "";
    if (code === "NoSuchBucket") {
      const name = bucket ?? textOf(error, "BucketName") ?? "of the orchestrator";
      const hint = "Check its name and the endpoint.";
      return new RunError("NotFound", `The bucket ${name} does not exist (${code})`, hint);
    }
    if (code === "NoSuchKey" || code === "NoSuchVersion") {
      const version = query?.versionId ? `Version ${query.versionId} of ` : "The key ";
      const hint = query?.versionId
        ? "Check VersionID."
        : "Check Key. For the objects below it, end it with /, and choose among them with Filter.";
      return new RunError("NotFound", `${version}${subject} does not exist (${code})`, hint);
    }
    const meant = STATUS_BY_CODE.get(code) ?? status;
    return refusalFor(meant, subject, {
      detail: code ? `${code}: ${textOf(error, "Message") ?? ""}` : undefined,
      hint:
        meant === 403
          ? accessHint
          : REGION_CODE.test(code)
            ? "Set AWS_REGION to the bucket's region, where the request is signed."
            : undefined,
    });
  }
}
