import { CID } from "multiformats/cid";
import type * as z from "zod";
import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";
import { compileDateFormat, compilePattern } from "../../model/object-selection.ts";
import type { JobSourceParams } from "../../model/task/job-source.ts";
import { checkKeyTemplate } from "../../model/task/key-template.ts";
import { type OciParams, parseOciReference } from "../../model/task/oci.ts";
import {
  hasDotSegment,
  type IpfsParams,
  parseEndpoint,
  parseWebUrl,
  prefixOf,
  S3_KEY_BYTES_MAX,
  type S3Partition,
  type S3PreSignedParams,
  type S3PublisherParams,
  type S3SourceParams,
  type UrlParams,
} from "../../model/task/storage.ts";
import { addProblem, fields, flag, integer, matching, oneOf, reading, text } from "./fields.ts";
import { batchSchema } from "./forwarding-schema.ts";
import { registryLoginSchema, secretSchema, valueSchema } from "./reference-schema.ts";

/** Text that is kept as typed, if `check` does not throw. */
function passing(check: (typed: string) => unknown, lengthMax = 1024): z.ZodType<string> {
  return text(lengthMax).transform(
    reading((typed) => {
      check(typed);
      return typed;
    }),
  );
}

export const webUrl: z.ZodType<string> = text(8192).transform(
  reading((typed) => parseWebUrl(typed.trim()).href),
);

const checksum = matching(
  /^([0-9a-fA-F]{64}|[A-Za-z0-9+/]{43}=)$/,
  "a SHA-256 digest",
  "Give the digest of the whole object, in hexadecimal or base64.",
);

export const ociParams: z.ZodType<OciParams> = fields({
  Reference: passing(parseOciReference).describe(
    "oci://registry/name:tag, or oci://registry/name@sha256:…",
  ),
  PlainHTTP: flag.optional().describe("The registry has no TLS. By default true only on loopback"),
  Credentials: registryLoginSchema.optional().describe("For a private registry"),
});

export const urlParams: z.ZodType<UrlParams> = fields({
  URL: webUrl.describe("An http:// or https:// address"),
  ChecksumSHA256: checksum.optional().describe("The file's digest, in hexadecimal or base64"),
  Credentials: fields({
    Authorization: secretSchema.describe("The header's value, as secret:NAME or env:NAME"),
  })
    .optional()
    .describe("For a server that asks for them"),
});

function checkKey(key: string): void {
  if (hasDotSegment(key) || /\p{Cs}/u.test(key) || Buffer.byteLength(key) > S3_KEY_BYTES_MAX) {
    throw invalid(
      `${quote(key)} can't be a key`,
      `Use up to ${S3_KEY_BYTES_MAX} bytes of text, with no part that is . or ..`,
    );
  }
}

// Bucket and Region become part of a host name, so neither may hold a character that would end it.
const location = {
  Bucket: matching(
    /^[A-Za-z0-9][\w.-]{1,254}$/,
    "a bucket's name",
    "Give the name alone, without s3:// and without the key.",
  ).describe("Its name, without s3://"),
  Region: matching(/^[\w-]{1,64}$/, "a region", "Write it like eu-north-1.")
    .optional()
    .describe("By default the node's own"),
  Endpoint: text(1024)
    .transform(reading(parseEndpoint))
    .optional()
    .describe("By default the node's own"),
  Credentials: fields({
    AccessKeyID: valueSchema.describe("Text, secret:NAME or env:NAME"),
    SecretAccessKey: secretSchema.describe("secret:NAME or env:NAME"),
    SessionToken: secretSchema.optional().describe("secret:NAME or env:NAME"),
  })
    .optional()
    .describe("In place of the node's own"),
};

const partition: z.ZodType<S3Partition> = fields({
  Type: oneOf(["none", "object", "regex", "substring", "date"])
    .default("none")
    .describe("What puts objects into one group"),
  Pattern: passing(compilePattern)
    .optional()
    .describe("For regex: its captures, or else its match"),
  StartIndex: integer(0, S3_KEY_BYTES_MAX)
    .default(0)
    .describe("For substring: the first character after the prefix, from 0"),
  EndIndex: integer(0, S3_KEY_BYTES_MAX).default(0).describe("For substring: where it ends"),
  DateFormat: passing(compileDateFormat, 64)
    .optional()
    .describe("For date: in Go's layout, such as 2006/01"),
}).transform(({ Type, Pattern, StartIndex, EndIndex, DateFormat }, context): S3Partition => {
  const needs = (what: string, hint: string): never =>
    addProblem(context, `the type ${Type} needs ${what}`, hint);
  if (Type === "regex")
    return Pattern ? { Type, Pattern } : needs("a Pattern", "Write it like ^([^/]+)/.");
  if (Type === "date")
    return DateFormat ? { Type, DateFormat } : needs("a DateFormat", "Write it like 2006-01-02.");
  if (Type === "substring") {
    return StartIndex < EndIndex
      ? { Type, StartIndex, EndIndex }
      : needs("an EndIndex past its StartIndex", "They count characters after the prefix, from 0.");
  }
  return Type === "none" && (Pattern || DateFormat || EndIndex)
    ? needs("no other field", "Set Type to regex, substring or date.")
    : { Type };
});

export const s3SourceParams: z.ZodType<S3SourceParams> = fields({
  ...location,
  Key: passing(checkKey)
    .default("")
    .describe("One object, or a prefix if it is empty or ends with / or *"),
  Filter: passing(compilePattern)
    .optional()
    .describe("For a prefix: an RE2 expression that the rest of the key must match"),
  VersionID: text(1024).optional().describe("For one object"),
  ChecksumSHA256: checksum.optional().describe("For one object, in hexadecimal or base64"),
  Partition: partition.optional().describe("Splits the objects between the job's partitions"),
}).transform((params, context) => {
  const isPrefix = prefixOf(params.Key) !== undefined;
  if (isPrefix && (params.VersionID || params.ChecksumSHA256)) {
    const hint = "Give that object's whole key.";
    return addProblem(context, "VersionID and ChecksumSHA256 are for one object", hint);
  }
  if (!isPrefix && params.Filter) {
    return addProblem(context, "Filter is for a prefix", "End the Key with / or *.");
  }
  return params;
});

export const s3PreSignedParams: z.ZodType<S3PreSignedParams> = fields({
  PreSignedURL: webUrl.describe("A signed address of one object"),
  SourceSpec: s3SourceParams.optional().describe("The object that the address stands for"),
  Managed: flag.optional().describe("It is in the orchestrator's results bucket"),
});

export const s3PublisherParams: z.ZodType<S3PublisherParams> = fields({
  ...location,
  Key: passing(checkKey)
    .transform(reading(checkKeyTemplate))
    .describe("With / at its end, the execution's ID is added"),
  Encoding: oneOf(["gzip", "plain"])
    .default("gzip")
    .describe("One tar.gz, which is the default, or each file as it is"),
  Batch: batchSchema,
});

export const ipfsParams: z.ZodType<IpfsParams> = fields({
  CID: text(1024)
    .transform(
      reading((typed) => {
        const path = typed.trim().replace(/^(ipfs:\/\/|\/ipfs\/)/, "");
        const [root = "", ...names] = path.split("/").filter((name) => name !== "");
        try {
          if (!hasDotSegment(path)) return [CID.parse(root), ...names].join("/");
        } catch {
          // Refused below.
        }
        throw invalid(`${quote(typed)} is not a CID`, "Copy all of it; it starts like Qm or baf.");
      }),
    )
    .describe("Optionally with a path after it"),
});

export const jobSourceParams: z.ZodType<JobSourceParams> = fields({
  Job: text(256).describe("A job's name or ID, or a step of the same workflow"),
  Version: integer(1, Number.MAX_SAFE_INTEGER).optional().describe("By default the latest"),
  Step: text(64).optional().describe("One step, if the job is a workflow"),
  AllowPartial: flag
    .transform((is) => is || undefined)
    .optional()
    .describe("The job may have failed. The input has the results of the runs that completed"),
  Credentials: location.Credentials,
});
