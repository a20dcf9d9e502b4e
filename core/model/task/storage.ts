import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";

/** The parameters of the sources and publishers that reach beyond the node. */

export interface UrlParams {
  URL: string;
  /** In base64 or hexadecimal. */
  ChecksumSHA256?: string;
  /** The value of the header. */
  Credentials?: { Authorization: string };
}

export interface S3Location {
  Bucket: string;
  Key: string;
  Region?: string;
  Endpoint?: string;
  /** Credentials to use instead of the node's own. */
  Credentials?: { AccessKeyID: string; SecretAccessKey: string; SessionToken?: string };
}

export type S3Partition =
  | { Type: "none" | "object" }
  | { Type: "regex"; Pattern: string }
  | { Type: "substring"; StartIndex: number; EndIndex: number }
  | { Type: "date"; DateFormat: string };

export interface S3SourceParams extends S3Location {
  Filter?: string;
  VersionID?: string;
  /** In base64 or hexadecimal. */
  ChecksumSHA256?: string;
  Partition?: S3Partition;
}

export interface S3PreSignedParams {
  PreSignedURL: string;
  SourceSpec?: S3SourceParams;
  Managed?: boolean;
}

export type Encoding = "gzip" | "plain";

/** When a batch of a trigger's output is sent. Each publisher has its own defaults. */
export interface BatchSettings {
  /** The most messages. */
  Size?: number;
  /** The most bytes, before compression. */
  Bytes?: string;
  Wait?: string;
}

export interface S3PublisherParams extends S3Location {
  Encoding: Encoding;
  Batch?: BatchSettings;
}

export interface HttpPublisherParams {
  URL: string;
  /** A value may be a reference to a secret. */
  Headers?: Record<string, string>;
  /** `CA` holds the only CAs to trust, in PEM. */
  Credentials?: { CA?: string };
  Encoding: Encoding;
  Batch?: BatchSettings;
}

export interface IpfsParams {
  /** A CID, optionally followed by a path within it. */
  CID: string;
}

export interface LocalPublisherParams {
  Keep?: boolean;
}

export const S3_KEY_BYTES_MAX = 1024;

/** What the objects' keys start with, or nothing if the key names one object. */
export function prefixOf(key: string): string | undefined {
  return /(^|[/*])$/.test(key) ? key.replace(/\*$/, "") : undefined;
}

/** A URL can't carry such a key: the dots would lead to another bucket, or out of the S3 API. */
export function hasDotSegment(key: string): boolean {
  return /(^|\/)\.\.?(\/|$)/.test(key);
}

export function s3Address({ Bucket, Key }: Pick<S3Location, "Bucket" | "Key">): string {
  return `s3://${Bucket}/${Key}`;
}

export function parseS3Address(text: string): S3Location {
  const [, Bucket, Key = ""] = /^s3:\/\/([\w.-]+)(?:\/(.*))?$/s.exec(text) ?? [];
  if (Bucket !== undefined && !hasDotSegment(Key)) return { Bucket, Key };
  throw invalid(`${quote(text)} is not an S3 address`, "Write it like s3://bucket/a/prefix/.");
}

/** @throws unless it is an http or https URL. */
export function parseWebUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw invalid(`${quote(text)} is not an http or https URL`, "Start it with http:// or https://.");
}

/** A server's address in canonical form, so that equal addresses compare equal. */
export function parseEndpoint(text: string): string {
  const url = parseWebUrl(text.trim());
  // An empty query or fragment shows only in the whole address.
  if (!url.username && !url.password && !/[?#]/.test(url.href)) return url.href.replace(/\/+$/, "");
  throw invalid(
    "An endpoint has no user, password, query or fragment",
    "Write it like https://s3.example.com:9000.",
  );
}

export const HEADER_VALUE = /^[\t\x20-\x7e]*$/;
