import type * as z from "zod";
import { parseDuration } from "../../base/duration.ts";
import { invalid } from "../../base/errors.ts";
import { wrongField } from "../../base/problems.ts";
import { formatBytes, KiB, MiB, parseBytes, tidyAmount } from "../../base/units.ts";
import { forwardsMessages, type JobSpec, sendsStdout } from "../../model/job-spec.ts";
import { placeholdersIn } from "../../model/task/key-template.ts";
import { referenceIn } from "../../model/task/secret-references.ts";
import {
  type BatchSettings,
  HEADER_VALUE,
  type HttpPublisherParams,
  parseWebUrl,
  S3_KEY_BYTES_MAX,
  type S3PublisherParams,
} from "../../model/task/storage.ts";
import {
  addProblem,
  checkDuration,
  fields,
  integer,
  oneOf,
  reading,
  text,
  textMap,
} from "./fields.ts";
import { certificatesSchema, valueSchema } from "./reference-schema.ts";

/** A batch is held in memory, and is sent in one request. */
const BATCH_BYTES = { min: KiB, max: 8 * MiB };
const BATCH_WAIT_MS_MAX = 24 * 3_600_000;
/** The rest of an object's key is for the node's name, the time and the batch's ID. */
const PREFIX_BYTES_MAX = S3_KEY_BYTES_MAX - 256;

const RESERVED_HEADER =
  /^(host|connection|keep-alive|upgrade|expect|te|trailer|transfer-encoding|content-(length|encoding)|proxy-.*|idempotency-key|dunlin-.*)$/i;
const SECRET_HEADER = /^(authorization|cookie)$|api-?key|token$|secret|password/i;
const SECRET_HINT = "Store the header's whole value with `dunlin secret set NAME`";

function checkBatchBytes(typed: string): string {
  const { min, max } = BATCH_BYTES;
  const bytes = parseBytes(typed);
  if (bytes >= min && bytes <= max) return tidyAmount(typed);
  throw invalid(`must be from ${formatBytes(min)} to ${formatBytes(max)}`, "Write it like 256KiB.");
}

function checkBatchWait(typed: string): string {
  if (parseDuration(typed) <= BATCH_WAIT_MS_MAX) return checkDuration(typed);
  throw invalid("must be at most 24h", "Write it like 10s or 5m.");
}

export const batchSchema: z.ZodType<BatchSettings | undefined> = fields({
  Size: integer(1, 100_000).optional().describe("The most messages in a batch"),
  Bytes: text(64)
    .transform(reading(checkBatchBytes))
    .optional()
    .describe("The most bytes in a batch, before compression"),
  Wait: text(64)
    .transform(reading(checkBatchWait))
    .optional()
    .describe("The longest that a message waits for its batch to fill"),
})
  .optional()
  .describe("For a daemon that forwards messages: when a batch is sent");

function checkUrl(typed: string): string {
  const url = parseWebUrl(typed.trim());
  if (!url.username && !url.password) return url.href;
  throw invalid(
    "must not hold a user or a password, since every reader can see the job",
    `${SECRET_HINT}, and add Headers: {Authorization: secret:NAME}.`,
  );
}

/** Returns a problem and its hint. Neither quotes the value, which may be a secret. */
function problemWith(name: string, value: string): [string, string] | undefined {
  if (RESERVED_HEADER.test(name)) return ["is a header that Dunlin controls", "Leave it out."];
  if (referenceIn(value)) return undefined;
  if (SECRET_HEADER.test(name))
    return ["must not be written into a job", `${SECRET_HINT}, and write secret:NAME here.`];
  return HEADER_VALUE.test(value)
    ? undefined
    : ["must be one line of ASCII text", "Encode other characters as the server expects."];
}

const headers = textMap(
  /^[\w!#$%&'*+.^`|~-]{1,256}$/,
  "Write a header's name like X-Site, with no space or colon.",
  valueSchema,
).transform((map, context) => {
  const names = new Set<string>();
  for (const [name, value] of Object.entries(map)) {
    const problem = problemWith(name, value);
    if (problem) addProblem(context, ...problem, [name]);
    else if (names.has(name.toLowerCase()))
      addProblem(context, "is given twice", "Keep one of them.", [name]);
    names.add(name.toLowerCase());
  }
  return names.size > 0 ? map : undefined;
});

export const httpPublisherParams: z.ZodType<HttpPublisherParams> = fields({
  URL: text(8192).transform(reading(checkUrl)).describe("An http:// or https:// address"),
  Headers: headers.optional().describe("Each value is text, secret:NAME or env:NAME"),
  Encoding: oneOf(["plain", "gzip"])
    .default("plain")
    .describe("With gzip, each request is compressed; plain by default"),
  Batch: batchSchema,
  Credentials: fields({
    CA: certificatesSchema.describe("The only CAs to trust: PEM text, secret:NAME or env:NAME"),
  })
    .optional()
    .describe("For an https:// URL"),
}).transform((params, context) =>
  params.Credentials?.CA && !params.URL.startsWith("https:")
    ? addProblem(context, "has a CA, but no TLS", "Start the URL with https://.")
    : params,
);

/** @throws if the publisher's way of sending conflicts with the rest of the job. */
export function checkForwarding(spec: Pick<JobSpec, "Type" | "Trigger" | "Tasks">): void {
  const [{ Publisher, ResultPaths }] = spec.Tasks;
  const forwards = forwardsMessages(spec);
  if ((forwards || sendsStdout(Publisher)) && ResultPaths.length > 0)
    throw wrongField(
      ["Tasks", 0, "ResultPaths"],
      `the publisher ${Publisher.Type} sends only stdout${sendsStdout(Publisher) ? "" : " under this trigger"}`,
      "Leave them out, or choose another publisher.",
    );
  if (Publisher.Type !== "http" && Publisher.Type !== "s3") return;
  const { Batch, Key = "" } = Publisher.Params as Partial<S3PublisherParams>;
  const params = ["Tasks", 0, "Publisher", "Params"];
  if (Batch && !forwards)
    throw wrongField(
      [...params, "Batch"],
      "is for a daemon that forwards messages, and this job publishes each run by itself",
      "Leave it out.",
    );
  if (!forwards) return;
  if (placeholdersIn(Key).includes("executionID"))
    throw wrongField(
      [...params, "Key"],
      "a batch of messages outlives the execution, so it has no {executionID}",
      "Leave it out. Each batch gets a key of its own below the Key.",
    );
  if (Buffer.byteLength(Key) > PREFIX_BYTES_MAX)
    throw wrongField(
      [...params, "Key"],
      "leaves no space for the names of the batches",
      `Use up to ${PREFIX_BYTES_MAX} bytes.`,
    );
}
