import { RunError } from "../../core/base/failure.ts";
import { ENTRY_COST_BYTES } from "../../core/base/units.ts";
import { selectorFor } from "../../core/model/object-selection.ts";
import { prefixOf, type S3SourceParams, s3Address } from "../../core/model/task/storage.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { transferEach } from "../../core/platform/transfers.ts";
import { TreeWriter } from "../../core/platform/tree-writer.ts";
import type { S3Bucket, S3Object } from "../../core/remote/s3/bucket.ts";
import { listAll, relativeKey } from "../../core/remote/s3/listing.ts";
import { verifyChecksum } from "./checksum.ts";
import { cachedBytesOf, requestMissing } from "./conditional-get.ts";
import type { Fetcher, Wanted } from "./fetcher.ts";
import { openBucket, type S3Access } from "./s3-access.ts";
import { type Cost, costOf, type EstimateContext, type Source, unavailableOn } from "./source.ts";

const LARGE_OBJECTS_AT_ONCE = 4;
const MISMATCH_HINT =
  "The object has changed, or ChecksumSHA256 is wrong. To pin one version, give its VersionID.";

type Retrying = <T>(attempt: () => Promise<T>) => Promise<T>;

/** One object, or those under a prefix, as a directory. */
export function s3Source(fetcher: Fetcher, access: S3Access): Source<S3SourceParams> {
  function open(params: S3SourceParams): { bucket: S3Bucket; identityOf(key: string): string } {
    const { bucket, signer } = openBucket(access, params);
    // The key ID is part of the cache key, so credentials that may only list an object can't read it.
    const reader = params.Credentials ? [sha256(params.Credentials.AccessKeyID)] : [];
    return {
      bucket,
      identityOf: (key) =>
        JSON.stringify(["s3", signer.endpoint, params.Bucket, key, params.VersionID, ...reader]),
    };
  }

  async function costFor(params: S3SourceParams, context: EstimateContext): Promise<Cost> {
    const { bucket, identityOf } = open(params);
    let missingBytes = 0;
    for (const object of await findObjects(bucket, params, context, (once) => once())) {
      const heldBytes = cachedBytesOf(await fetcher.peek(identityOf(object.key)), object);
      missingBytes += Math.max(0, object.size - heldBytes);
    }
    return costOf(missingBytes);
  }

  return {
    estimateCost: (params, context) => unavailableOn("AccessDenied", costFor(params, context)),

    async stage(params, context) {
      const { workspace, charge } = context;
      const { bucket, identityOf } = open(params);
      const retrying: Retrying = (attempt) => fetcher.withRetry(context, attempt);
      const objects = await findObjects(bucket, params, context, retrying);
      const hostPath = workspace.newDirectory();
      const tree = new TreeWriter(hostPath, context);

      const ordered = fetcher.cachedFirst(objects, ({ key }) => identityOf(key));
      await transferEach(ordered, LARGE_OBJECTS_AT_ONCE, context.signal, async (object, signal) => {
        const { key } = object;
        const name = relativeKey(params.Key, key);
        // Consoles mark a folder with an empty object.
        if (key.endsWith("/")) return tree.addDirectory(name);
        const query = { versionId: params.VersionID };
        const wanted: Wanted = {
          identity: identityOf(key),
          request: async (file) =>
            file.isWhole && object.etag && file.origin?.etag === object.etag
              ? undefined
              : requestMissing(file, (headers) =>
                  bucket.send({ method: "GET", key, query, headers, signal }),
                ),
        };
        charge(Math.max(0, ENTRY_COST_BYTES - object.size));
        await tree.addFile(name, (path) =>
          fetcher.fetch(wanted, { ...context, signal }, async (file) => {
            await verifyChecksum(file, params.ChecksumSHA256, s3Address(params), MISMATCH_HINT);
            await file.linkTo(path);
          }),
        );
      });
      return { hostPath, writable: false };
    },
  };
}

/** Finds the selected objects, with the ETags that revalidate the cache. */
async function findObjects(
  bucket: S3Bucket,
  params: S3SourceParams,
  { partition, signal }: EstimateContext,
  retrying: Retrying,
): Promise<S3Object[]> {
  const { Key, VersionID } = params;
  const prefix = prefixOf(Key);
  const isChosen = selectorFor(params, prefix ?? Key, partition);
  if (prefix === undefined) {
    const object = await retrying(() => bucket.stat(Key, VersionID, signal));
    return isChosen(Key) ? [object] : [];
  }
  const readPage = (token: string | undefined) =>
    retrying(() => bucket.list(prefix, token, signal));
  const { objects, isEmpty } = await listAll(prefix, readPage, isChosen);
  if (!isEmpty) return objects;
  throw new RunError("NotFound", `No key matches ${s3Address(params)}`, "Check Key.");
}
