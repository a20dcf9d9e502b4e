import { expandKey, placeholdersIn } from "../../core/model/task/key-template.ts";
import type { S3PublisherParams } from "../../core/model/task/storage.ts";
import { bytesBody } from "../../core/remote/http.ts";
import type { S3Bucket } from "../../core/remote/s3/bucket.ts";
import type { Destination } from "./destination.ts";
import type { SenderContext } from "./sender.ts";

/** Each object costs a request to write and another to read, so batches are large and rare. */
const DEFAULTS = { Size: 20_000, Bytes: "4MiB", Wait: "1m" };

/** Stores each batch as one object, below the job's `Key`. */
export function s3Destination(
  bucket: S3Bucket,
  { Key, Encoding, Batch }: S3PublisherParams,
  { jobId, nodeName, labels }: Pick<SenderContext, "jobId" | "nodeName" | "labels">,
): Destination {
  const namesNode = placeholdersIn(Key).some((name) => name === "nodeName" || name === "nodeID");
  const template = namesNode ? Key : `${Key}/{nodeName}`;
  const [extension, contentType] =
    Encoding === "gzip" ? ["log.gz", "application/gzip"] : ["log", "text/plain; charset=utf-8"];
  return {
    encoding: Encoding,
    settings: { ...DEFAULTS, ...Batch },
    // S3 does not read an object's content, so its other refusals would apply to every batch.
    isFinal: () => false,

    async send({ id, atMs, body }, attempt) {
      const facts = { jobId, executionId: "", partition: 0, nodeName, labels, atMs };
      const time = new Date(atMs).toISOString().replace(/[-:]/g, "");
      const parts = [...expandKey(template, facts).split("/"), `${time}-${id}.${extension}`];
      const key = parts.filter((part) => part !== "").join("/");
      const headers = { "content-type": contentType };
      await bucket.put({ ...attempt, key, headers, body: bytesBody(body) });
    },
  };
}
