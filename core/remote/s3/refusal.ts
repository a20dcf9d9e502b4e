import type { TNode } from "txml/txml";
import { RunError } from "../../base/failure.ts";
import { s3Address } from "../../model/task/storage.ts";
import { type ReplyHead, refusalFor } from "../refusals.ts";
import type { S3Operation, Signer } from "./signer.ts";
import { textOf } from "./xml.ts";

/** Error codes whose HTTP status is misleading, or that may come inside a 200. */
const STATUS_BY_CODE = new Map([
  ["RequestTimeout", 408],
  ["IncompleteBody", 408],
  ["BadDigest", 408],
  ["OperationAborted", 503],
  ["ConditionalRequestConflict", 503],
  ["TemporaryRedirect", 503],
  ["ThrottlingException", 503],
  ["KMS.ThrottlingException", 503],
  ["AccessDenied", 403],
  ["ExpiredToken", 403],
  ["InvalidToken", 403],
  ["TokenRefreshRequired", 403],
  ["NoSuchUpload", 404],
  ["EntityTooLarge", 413],
  ["EntityTooSmall", 400],
  ["InvalidPart", 400],
  ["InvalidPartOrder", 400],
]);

const REGION_CODE =
  /Redirect$|^IllegalLocationConstraint|^Authorization(HeaderMalformed|QueryParametersError)$/;

export function isAboutRegion(error: TNode | undefined): boolean {
  return REGION_CODE.test(textOf(error, "Code") ?? "");
}

/** A bucket with Object Lock demands Content-MD5. Amazon has no separate error code for that. */
export function demandsMd5(error: TNode | undefined): boolean {
  return /Content-MD5.* required|required.* Content-MD5/i.test(textOf(error, "Message") ?? "");
}

/** The bucket exists, and the object does not. */
export class MissingObject extends RunError {}

/** What S3's error document means for a job. */
export function s3Refusal(
  { bucket, accessHint }: Signer,
  { method, key, query }: S3Operation,
  reply: ReplyHead,
  error: TNode | undefined,
): RunError {
  const Key = key || (query?.prefix ?? "");
  const subject = bucket ? s3Address({ Bucket: bucket, Key }) : "the orchestrator's bucket";
  const version = query?.versionId;
  const code = textOf(error, "Code") ?? "";
  if (code === "NoSuchBucket") {
    const name = bucket ?? textOf(error, "BucketName") ?? "of the orchestrator";
    const hint = "Check its name and the endpoint.";
    return new RunError("NotFound", `The bucket ${name} does not exist (${code})`, hint);
  }
  if (version && code === "MethodNotAllowed") {
    const message = `Version ${version} of ${subject} is a delete marker`;
    return new RunError("NotFound", message, "Give the VersionID of an earlier version.");
  }
  if (code === "NoSuchKey" || code === "NoSuchVersion") {
    const what = version ? `Version ${version} of` : "The key";
    const hint = version
      ? "Check VersionID."
      : "Check Key. For the objects below it, end it with /, and choose among them with Filter.";
    return new MissingObject("NotFound", `${what} ${subject} does not exist (${code})`, hint);
  }
  // The status is 403, but no credentials would help.
  if (code === "InvalidObjectState") {
    const hint = "Restore it from its storage class, or leave it out with Filter.";
    return new RunError("RequestRefused", `${subject} is archived (${code})`, hint);
  }

  const meant = STATUS_BY_CODE.get(code) ?? reply.status;
  const hintFor = (): string | undefined => {
    if (code === "AccessDenied" && method === "GET" && key)
      return `${accessHint} Without s3:ListBucket, a key that does not exist is denied too.`;
    if (meant === 403) return accessHint;
    if (meant >= 500) return undefined;
    if (demandsMd5(error)) return "Use a bucket without Object Lock, or the publisher s3.";
    return isAboutRegion(error)
      ? "Set AWS_REGION to the bucket's region, where the request is signed."
      : undefined;
  };
  const detail = code ? `${code}: ${textOf(error, "Message") ?? ""}` : undefined;
  return refusalFor(reply, subject, { detail, hint: hintFor(), meant });
}
