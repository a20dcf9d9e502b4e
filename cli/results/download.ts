import { createHash } from "node:crypto";
import { DunlinError } from "../../core/base/errors.ts";
import type { TreeChanges } from "../../core/base/tree-changes.ts";
import { sendsStdout } from "../../core/model/job-spec.ts";
import {
  type IpfsParams,
  prefixOf,
  type S3PreSignedParams,
  type S3SourceParams,
  type UrlParams,
} from "../../core/model/task/storage.ts";
import type { Spec } from "../../core/model/task/task.ts";
import { writeNewFile } from "../../core/platform/files.ts";
import { transferEach } from "../../core/platform/transfers.ts";
import { TreeWriter } from "../../core/platform/tree-writer.ts";
import { unpackArchive } from "../../core/platform/unpack-archive.ts";
import { DEFAULT_STALL_MS } from "../../core/remote/http.ts";
import { IpfsAccess, type IpfsSettings } from "../../core/remote/ipfs/access.ts";
import { UnixFsReader } from "../../core/remote/ipfs/unixfs.ts";
import { Outbound } from "../../core/remote/outbound.ts";
import { proxySettingsIn } from "../../core/remote/proxy-rules.ts";
import { RetryingHttp } from "../../core/remote/retrying-http.ts";
import type { S3Account } from "../../core/remote/s3/account.ts";
import { S3Bucket } from "../../core/remote/s3/bucket.ts";
import { listAll, relativeKey } from "../../core/remote/s3/listing.ts";
import { BucketSigner, presignedBy } from "../../core/remote/s3/signer.ts";
import type { DunlinClient } from "../client/client.ts";
import type { Progress } from "../terminal/progress.ts";
import { type Download, resuming, withRetries } from "./resuming-download.ts";

export interface DownloadContext extends IpfsSettings {
  client: DunlinClient;
  account: S3Account;
  progress: Progress;
  changes: TreeChanges;
  signal: AbortSignal;
}

type Body = Pick<Download, "headers" | "body">;

type Downloader<Params> = (
  params: Params,
  directory: string,
  context: DownloadContext,
) => Promise<void>;

const LARGE_OBJECTS_AT_ONCE = 2;

const http = new RetryingHttp({
  stallMs: DEFAULT_STALL_MS,
  outbound: new Outbound(proxySettingsIn(process.env)),
});

const fromOrchestrator: Downloader<UrlParams> = async ({ URL }, directory, context) => {
  const reply = await resuming(async (headers) => {
    const response = await context.client.download(URL, { confirms: true, ...headers });
    return { headers: response.headers, body: response, discard: () => response.destroy() };
  }, context.signal);
  await unpackArchive(verified(reply, {}, context), directory, context);
};

const fromPresignedUrl: Downloader<S3PreSignedParams> = async (
  { PreSignedURL, SourceSpec },
  directory,
  context,
) => {
  // A caller with a token gets a link to the orchestrator, so that the link expires with the token.
  const isLink = new URL(PreSignedURL).searchParams.has("token_id");
  const sign = async (): Promise<string> =>
    isLink ? context.client.redirectOf(PreSignedURL) : PreSignedURL;
  const bucket = new S3Bucket(http, { ...presignedBy(sign), bucket: SourceSpec?.Bucket });
  const request = { method: "GET", key: SourceSpec?.Key ?? "", signal: context.signal } as const;
  const reply = await resuming((headers) => bucket.send({ ...request, headers }), context.signal);
  await unpackArchive(verified(reply, SourceSpec, context), directory, context);
};

const fromS3: Downloader<S3SourceParams> = async (params, directory, context) => {
  const { account, progress, signal } = context;
  const bucket = new S3Bucket(http, new BucketSigner(account, params));
  const query = { versionId: params.VersionID };
  const get = (key: string, signal: AbortSignal): Promise<Body> =>
    resuming((headers) => bucket.send({ method: "GET", key, query, headers, signal }), signal);
  const prefix = prefixOf(params.Key);
  if (prefix === undefined)
    return unpackArchive(
      verified(await get(params.Key, signal), params, context),
      directory,
      context,
    );

  const { objects, isEmpty } = await listAll(prefix, (token) => bucket.list(prefix, token, signal));
  if (isEmpty)
    throw new DunlinError("NotFound", `Nothing is left under ${prefix}`, "Run the job again.");
  progress.expect(objects.reduce((sum, { size }) => sum + size, 0));
  const tree = new TreeWriter(directory);
  await transferEach(objects, LARGE_OBJECTS_AT_ONCE, signal, async ({ key }, stop) => {
    const name = relativeKey(prefix, key);
    if (key.endsWith("/")) return tree.addDirectory(name);
    await tree.addFile(name, async (path) => {
      const { body } = await withRetries(stop, () => get(key, stop));
      await writeNewFile(path, progress.count(body));
    });
  });
};

const fromIpfs: Downloader<IpfsParams> = async ({ CID }, directory, context) => {
  const { progress, signal } = context;
  const reader = new UnixFsReader(
    new IpfsAccess(http, http, context).blockSource(),
    signal,
    (attempt) => withRetries(signal, attempt),
  );
  const root = await reader.resolve(CID);
  progress.expect(root.size);
  const tree = new TreeWriter(directory, context);
  for await (const { entry, node } of reader.walk(root)) {
    const write = (path: string, mode: number): Promise<void> =>
      writeNewFile(path, progress.count(reader.read(node)), mode);
    if (entry.linkTarget) await tree.addLink(entry.path, entry.linkTarget);
    else if (entry.size === undefined) await tree.addDirectory(entry.path);
    else await tree.addFile(entry.path, write, { mode: entry.isExecutable ? 0o777 : undefined });
  }
  await tree.finish();
};

const DOWNLOADERS: Record<string, Downloader<never>> = {
  urlDownload: fromOrchestrator,
  s3PreSigned: fromPresignedUrl,
  s3: fromS3,
  ipfs: fromIpfs,
};

/** Fills an empty directory with one result, wherever it was published. */
export function download(
  { Type, Params }: Spec,
  directory: string,
  context: DownloadContext,
): Promise<void> {
  const downloader = Object.hasOwn(DOWNLOADERS, Type) ? DOWNLOADERS[Type] : undefined;
  if (downloader) return downloader(Params as never, directory, context);
  const hint =
    Type === "s3managed"
      ? "The orchestrator needs its --results-bucket."
      : sendsStdout({ Type })
        ? "That publisher stores no result. The output is in `dunlin job logs`."
        : "Update dunlin.";
  throw new DunlinError("BadRequest", `A result of type ${Type} can't be downloaded`, hint);
}

/** Verifies the checksum, because another job may have overwritten the key. */
async function* verified(
  { body, headers }: Body,
  { Key, ChecksumSHA256 }: Partial<S3SourceParams> = {},
  { progress }: DownloadContext,
): AsyncGenerator<Uint8Array> {
  const hash = createHash("sha256");
  for await (const chunk of progress.count(body, Number(headers["content-length"]))) {
    if (ChecksumSHA256) hash.update(chunk);
    yield chunk;
  }
  if (ChecksumSHA256 === undefined || hash.digest("base64") === ChecksumSHA256) return;
  const hint = "To keep every run's result, put {executionID} in the publisher's Key.";
  throw new DunlinError(
    "NotFound",
    `${Key} has been overwritten since the job ran: its checksum differs`,
    hint,
  );
}
