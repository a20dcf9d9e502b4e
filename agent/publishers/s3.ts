import { readdir } from "node:fs/promises";
import { join } from "node:path";
import type { TreeChanges } from "../../core/base/tree-changes.ts";
import { expandKey, labelsIn, uniqueKey } from "../../core/model/task/key-template.ts";
import type { S3PublisherParams } from "../../core/model/task/storage.ts";
import { transferEach } from "../../core/platform/transfers.ts";
import { treeEntries } from "../../core/platform/tree-entries.ts";
import { AMAZON_ENDPOINT, isOwnEndpoint } from "../../core/remote/s3/account.ts";
import type { BatchLink } from "../forwarding/batch-sender.ts";
import type { WithRetry } from "../link/transfer-retry.ts";
import { openBucket, type S3Access } from "../sources/s3-access.ts";
import { type Publisher, required } from "./publisher.ts";
import { uploadObject } from "./s3-upload.ts";

const LARGE_FILES_AT_ONCE = 2;

/** Uploads with the job's credentials. The node's own are used only for the node's endpoint. */
export function s3Publisher(
  access: S3Access,
  withRetry: WithRetry,
  link: BatchLink,
): Publisher<S3PublisherParams> {
  const { account } = access;
  return {
    isUsable: async () => account.credentials !== undefined,

    async whyNot({ Endpoint, Key, Credentials }, { labels }) {
      const missing = labelsIn(Key).find((label) => !Object.hasOwn(labels, label));
      const reason =
        Credentials || isOwnEndpoint(account, Endpoint)
          ? missing !== undefined && `has no label ${missing} for the result's key`
          : `has no credentials for ${Endpoint} (its agent needs --s3-endpoint ${Endpoint})`;
      return reason ? { reason, temporary: false } : undefined;
    },

    formFor: ({ Encoding }) => (Encoding === "plain" ? "tree" : "archive"),

    async openSender(params, context) {
      const { BatchSender } = await import("../forwarding/batch-sender.ts");
      const { s3Destination } = await import("../forwarding/s3-destination.ts");
      const { bucket } = openBucket(access, params);
      return new BatchSender(s3Destination(bucket, params, context), link, context);
    },

    async publish(params, publication) {
      const { bucket, signer } = openBucket(access, params);
      const common = { ...publication, bucket, withRetry };
      const template = publication.needsOwnKey ? uniqueKey(params) : params.Key;
      const key = expandKey(template, publication.facts).replace(/^\/+|\/+$|\/(?=\/)/g, "");
      // The region is read last: the server may have corrected it.
      const at = (Key: string): Record<string, string> => ({
        Bucket: params.Bucket,
        Key,
        Endpoint: signer.endpoint ?? AMAZON_ENDPOINT,
        Region: signer.region,
      });

      if (params.Encoding === "plain") {
        const prefix = key && `${key}/`;
        const files = filesIn(required(publication.tree), publication.changes);
        await transferEach(files, LARGE_FILES_AT_ONCE, publication.signal, async (file, signal) => {
          await uploadObject({ ...common, key: prefix + file.name, file, signal });
        });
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

/** S3 stores only the content of files, so modes, links and empty directories are recorded as lost. */
async function* filesIn(
  tree: string,
  changes: TreeChanges,
): AsyncGenerator<{ name: string; path: string; size: number }> {
  for await (const { name, content, linkTarget, mode = 0 } of treeEntries(tree, "")) {
    const path = join(tree, name);
    if (content) {
      if (mode & 0o111) changes.note("plainMode", name);
      yield { name, path, size: content.size };
    } else if (linkTarget) changes.note("plainLink", name);
    else if (name.includes("/") && (await readdir(path)).length === 0)
      changes.note("plainDirectory", name);
  }
}

/** A key that ends with a slash gets the execution's ID as its file name. */
function archiveKeyFor(key: string, { Key }: S3PublisherParams, executionId: string): string {
  const named = Key.endsWith("/") ? `${key}/${executionId}`.replace(/^\//, "") : key;
  return named.endsWith(".tar.gz") ? named : `${named}.tar.gz`;
}
