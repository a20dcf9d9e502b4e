import { expandKey, labelsIn } from "../../core/model/key-template.ts";
import type { S3PublisherParams } from "../../core/model/storage.ts";
import { treeEntries } from "../../core/platform/archive.ts";
import { inLanes } from "../../core/platform/promises.ts";
import type { Http } from "../../core/remote/http.ts";
import { AMAZON_ENDPOINT, isOwnEndpoint, type S3Account } from "../../core/remote/s3/account.ts";
import { S3Bucket } from "../../core/remote/s3/bucket.ts";
import { BucketSigner } from "../../core/remote/s3/signer.ts";
import type { Persevere } from "../link/persistence.ts";
import { type Publisher, required } from "./publisher.ts";
import { uploadObject } from "./s3-upload.ts";

const FILES_AT_ONCE = 2;

/** Uploads with the node's own credentials, and so only to the node's own endpoint. */
export function s3Publisher(
  account: S3Account,
  http: Http,
  persevere: Persevere,
): Publisher<S3PublisherParams> {
  return {
    isUsable: async () => account.credentials !== undefined,

    async whyNot({ Endpoint, Key }, { labels }) {
      const missing = labelsIn(Key).find((label) => !Object.hasOwn(labels, label));
      const reason = isOwnEndpoint(account, Endpoint)
        ? missing !== undefined && `has no label ${missing} for the result's key`
        : `has no credentials for ${Endpoint} (its agent needs --s3-endpoint ${Endpoint})`;
      return reason ? { reason, temporary: false } : undefined;
    },

    formFor: ({ Encoding }) => (Encoding === "plain" ? "tree" : "archive"),

    async publish(params, publication) {
      const signer = new BucketSigner(account, params);
      const common = { ...publication, bucket: new S3Bucket(http, signer), persevere };
      const key = expandKey(params.Key, publication.facts).replace(/^\/+|\/+$|\/(?=\/)/g, "");
      // The region is read last: the server may have corrected it.
      const at = (Key: string): Record<string, string> => ({
        Bucket: params.Bucket,
        Key,
        Endpoint: signer.endpoint ?? AMAZON_ENDPOINT,
        Region: signer.region,
      });

      if (params.Encoding === "plain") {
        const prefix = key && `${key}/`;
        const entries = treeEntries(required(publication.tree), "");
        await inLanes(
          entries,
          FILES_AT_ONCE,
          publication.signal,
          async ({ name, content }, signal) => {
            if (!content) return;
            const file = { path: required(content.path), size: content.size };
            await uploadObject({ ...common, key: prefix + name, file, signal });
          },
        );
        return { Type: "s3", Params: at(prefix) };
      }

      const file = required(publication.archive);
      const archiveKey = archiveKeyFor(key, params, publication.upload.executionId);
      const VersionID = await uploadObject({ ...common, key: archiveKey, file });
      const ChecksumSHA256 = Buffer.from(file.sha256, "hex").toString("base64");
      return {
        Type: "s3",
        Params: { ...at(archiveKey), ChecksumSHA256, ...(VersionID && { VersionID }) },
      };
    },
  };
}

/** A key that ends like a folder gets a name within it. */
function archiveKeyFor(key: string, { Key }: S3PublisherParams, executionId: string): string {
  const named = Key.endsWith("/") ? `${key}/${executionId}`.replace(/^\//, "") : key;
  return named.endsWith(".tar.gz") ? named : `${named}.tar.gz`;
}
