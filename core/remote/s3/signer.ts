import { createHmac } from "node:crypto";
import { AwsV4Signer } from "aws4fetch";
import { RunError } from "../../base/failure.ts";
import { quote } from "../../base/messages.ts";
import { hasDotSegment, S3_KEY_BYTES_MAX, type S3Location } from "../../model/task/storage.ts";
import { sha256 } from "../../platform/ids.ts";
import type { Headers, Request } from "../http.ts";
import {
  AMAZON_REGION_PATTERN,
  amazonRegionOf,
  isOwnEndpoint,
  type S3Account,
  type S3Credentials,
  unlessAmazon,
} from "./account.ts";
import { SigningClock } from "./signing-clock.ts";

const DEFAULT_REGION = "us-east-1";
const AMAZON_REGION = new RegExp(`^${AMAZON_REGION_PATTERN}$`);
const DOMAIN_BY_AREA = new Map([
  ["cn", "amazonaws.com.cn"],
  ["eusc", "amazonaws.eu"],
]);

/** A name with dots would not match the wildcard in Amazon's certificate. */
const HOSTABLE_BUCKET = /^[a-z0-9][a-z0-9-]{1,61}[a-z0-9]$/;

export interface S3Operation {
  method: Request["method"];
  /** Empty for the bucket itself. */
  key: string;
  query?: Record<string, string | undefined>;
  /** The body's MD5, in base64. Amazon refuses the header unless it is signed. */
  md5?: string;
}

/** What a server's refusal says about how the next request must be signed. */
export interface Correction {
  region?: string;
  serverMs?: number;
}

/** Addresses and authorises the requests to one bucket. */
export interface Signer {
  /** Absent if the orchestrator chooses the bucket. */
  readonly bucket?: string;
  readonly region?: string;
  /** The hint to show if the server refuses the credentials. */
  readonly accessHint: string;
  sign(operation: S3Operation, signal: AbortSignal): Promise<{ url: URL; headers: Headers }>;
  correct?(correction: Correction): void;
}

/** A signer that has the orchestrator presign each request, with its own region and clock. */
export function presignedBy(
  presign: (operation: S3Operation, signal: AbortSignal) => Promise<string>,
): Signer {
  return {
    accessHint:
      "Check the orchestrator's AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and its clock.",
    sign: async (operation, signal) => ({
      url: new URL(await presign(operation, signal)),
      headers: {},
    }),
  };
}

/** Signs requests to the account's own endpoint. Requests to any other endpoint go unsigned. */
export class BucketSigner implements Signer {
  readonly bucket: string;
  /** If this is absent, the endpoint is Amazon's. */
  readonly endpoint: string | undefined;
  region: string;
  readonly #credentials: S3Credentials | undefined;
  readonly #clock: SigningClock;

  constructor(account: S3Account, { Bucket, Region, Endpoint }: Omit<S3Location, "Key">) {
    this.bucket = Bucket;
    this.endpoint = Endpoint === undefined ? account.endpoint : unlessAmazon(Endpoint);
    this.region = Region ?? amazonRegionOf(Endpoint) ?? account.region ?? DEFAULT_REGION;
    this.#credentials = isOwnEndpoint(account, Endpoint) ? account.credentials : undefined;
    // A server that a job chose must not set the clock that the node's own account uses.
    this.#clock = (this.#credentials && account.clock) ?? new SigningClock();
  }

  get hasCredentials(): boolean {
    return this.#credentials !== undefined;
  }

  get accessHint(): string {
    if (this.#credentials)
      return "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and their rights.";
    const flag = this.endpoint ? `, and --s3-endpoint ${this.endpoint}` : "";
    return `No credentials were sent. That needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY${flag}.`;
  }

  async sign(operation: S3Operation): Promise<{ url: URL; headers: Headers }> {
    const url = this.urlOf(operation);
    const signed = await this.#signerFor(operation, url, false)?.sign();
    return { url, headers: Object.fromEntries(signed?.headers ?? []) };
  }

  /** A URL that lets anyone perform this operation until it expires. */
  async presign(operation: S3Operation, lifetimeMs: number): Promise<string> {
    const query = { ...operation.query, "X-Amz-Expires": String(lifetimeMs / 1000) };
    const url = this.urlOf({ ...operation, query });
    return ((await this.#signerFor(operation, url, true)?.sign())?.url ?? url).href;
  }

  correct({ region, serverMs }: Correction): void {
    if (region && /^[\w-]+$/.test(region)) this.region = region;
    if (serverMs) this.#clock.set(serverMs);
  }

  urlOf({ key, query = {} }: Omit<S3Operation, "method">): URL {
    if (hasDotSegment(key) || Buffer.byteLength(key) > S3_KEY_BYTES_MAX) {
      throw new RunError(
        "InvalidInput",
        `The key ${quote(key)} is too long, or has a part that is . or ..`,
        "Rename it, or leave it out with Filter.",
      );
    }
    const pairs = Object.entries(query).flatMap(([name, value]) =>
      value === undefined ? [] : [`${name}=${encode(value)}`],
    );
    const path = key.split("/").map(encode).join("/");
    return new URL(`${this.#bucketUrl()}/${path}${pairs.length > 0 ? "?" : ""}${pairs.join("&")}`);
  }

  #bucketUrl(): string {
    const { bucket, endpoint, region } = this;
    if (endpoint && bucket.toLowerCase() === "minio") {
      const message = "The bucket's name minio is reserved: it is the path of MinIO's own API";
      throw new RunError("InvalidInput", message, "Use another bucket.");
    }
    // Path-style addressing makes the endpoint the only host that is looked up or contacted.
    if (endpoint) return `${endpoint}/${bucket}`;
    const area = AMAZON_REGION.exec(region)?.[1];
    if (!area) {
      const hint = "Write it like eu-north-1, or give the Endpoint of another service.";
      throw new RunError("InvalidInput", `${quote(region)} is not one of Amazon's regions`, hint);
    }
    const host = `s3.${region}.${DOMAIN_BY_AREA.get(area) ?? "amazonaws.com"}`;
    return HOSTABLE_BUCKET.test(bucket) ? `https://${bucket}.${host}` : `https://${host}/${bucket}`;
  }

  #signerFor({ method, md5 }: S3Operation, url: URL, signQuery: boolean): AwsV4Signer | undefined {
    if (!this.#credentials) return undefined;
    return new QuickSigner({
      ...this.#credentials,
      method,
      url: url.href,
      headers: md5 ? { "content-md5": md5 } : {},
      service: "s3",
      region: this.region,
      datetime: new Date(this.#clock.nowMs()).toISOString().replace(/[:-]|\.\d+/g, ""),
      signQuery,
    });
  }
}

/** aws4fetch hashes with Web Crypto, whose trips through the thread pool cost more than the request. */
class QuickSigner extends AwsV4Signer {
  override async signature(): Promise<string> {
    const { secretAccessKey, datetime, credentialString } = this;
    const request = sha256(await this.canonicalString());
    const text = ["AWS4-HMAC-SHA256", datetime, credentialString, request].join("\n");
    const parts = [datetime.slice(0, 8), this.region, this.service, "aws4_request", text];
    let key: Buffer = Buffer.from(`AWS4${secretAccessKey}`);
    for (const part of parts) key = createHmac("sha256", key).update(part).digest();
    return key.toString("hex");
  }
}

/** Percent-encodes as Signature V4 requires, which is stricter than `encodeURIComponent`. */
function encode(text: string): string {
  return encodeURIComponent(text).replace(
    /[!'()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}
