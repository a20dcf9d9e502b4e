import { unescape as decodePercents } from "node:querystring";
import type { S3PreSignedParams, UrlParams } from "../../core/model/task/storage.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { TreeWriter } from "../../core/platform/tree-writer.ts";
import type { Http, Reply, Request } from "../../core/remote/http.ts";
import { refusalFor } from "../../core/remote/refusals.ts";
import { follow, publicPartOf } from "../../core/remote/web.ts";
import { verifyChecksum } from "./checksum.ts";
import { cachedBytesOf, originOf, requestMissing } from "./conditional-get.ts";
import type { Fetcher, Wanted } from "./fetcher.ts";
import { costOf, type Source } from "./source.ts";

const NAMELESS = "download";
const NAME_BYTES_MAX = 255;
const MISMATCH_HINT = "The file has changed, or ChecksumSHA256 is wrong.";

/** The query parameters that change each time the same object is signed. */
const SIGNATURE = /^(x-amz-.*|awsaccesskeyid|signature|expires)$/i;

/** One file from a web server, in a directory of its own. */
export function urlSource(fetcher: Fetcher, http: Http, clock: Clock): Source<UrlParams> {
  async function ask(request: Request): Promise<Reply> {
    const reply = await follow(http, request);
    if ([200, 206, 304, 416].includes(reply.status)) return reply;
    reply.discard();
    throw refusalFor(reply, publicPartOf(request.url));
  }

  return {
    async estimateCost(params, { signal }) {
      const url = new URL(params.URL);
      // A signature is valid for one method, so a signed URL gets a one-byte GET instead of a HEAD.
      const isSigned = [...url.searchParams.keys()].some((name) => SIGNATURE.test(name));
      const reply = await ask(
        isSigned
          ? { method: "GET", url, headers: { range: "bytes=0-0" }, signal }
          : { method: "HEAD", url, signal },
      );
      reply.discard();
      const offered = originOf(reply);
      const file = await fetcher.peek(identityOf(url));
      const heldBytes = cachedBytesOf(file, offered);
      if (heldBytes > 0 && file?.isWhole) return costOf(0);
      return costOf(offered.size === undefined ? undefined : Math.max(0, offered.size - heldBytes));
    },

    async stage(params, context) {
      const { signal, workspace } = context;
      const url = new URL(params.URL);
      const login = params.Credentials && { authorization: params.Credentials.Authorization };
      // A job skips revalidation only for a file that was fetched with the same credentials.
      const asked = login ? `${url.href} ${sha256(login.authorization)}` : url.href;
      const askedAtMs = clock.monotonicMs();
      let isShared = false;
      const wanted: Wanted = {
        identity: identityOf(url),
        async request(file) {
          // If another job fetched the file while this one waited, the file is fresh.
          const { isWhole, confirmed } = file;
          isShared = isWhole && confirmed?.request === asked && confirmed.atMs > askedAtMs;
          if (isShared) return undefined;
          return requestMissing(
            file,
            (headers) => ask({ method: "GET", url, headers: { ...headers, ...login }, signal }),
            (reply) => nameOf(reply, url),
          );
        },
      };
      const hostPath = workspace.newDirectory();
      await fetcher.fetch(wanted, context, async (file) => {
        await verifyChecksum(file, params.ChecksumSHA256, publicPartOf(url), MISMATCH_HINT);
        if (!isShared) file.confirmed = { request: asked, atMs: clock.monotonicMs() };
        const name = file.origin?.name ?? NAMELESS;
        return new TreeWriter(hostPath).addFile(name, (path) => file.linkTo(path));
      });
      return { hostPath, writable: false };
    },
  };
}

/** A presigned URL needs no credentials, so it is a download like any other. */
export function preSignedSource(download: Source<UrlParams>): Source<S3PreSignedParams> {
  return {
    estimateCost: ({ PreSignedURL }, context) =>
      download.estimateCost({ URL: PreSignedURL }, context),
    stage: ({ PreSignedURL }, context) => download.stage({ URL: PreSignedURL }, context),
  };
}

/** The signature can be left out, because the server checks each job's own URL at each use. */
function identityOf(url: URL): string {
  const query = [...url.searchParams].filter(([name]) => !SIGNATURE.test(name));
  return JSON.stringify(["url", url.username, publicPartOf(url), query]);
}

/** The last part of the URL. After a redirect, the name that the server suggests comes first. */
export function nameOf({ url, headers }: Reply, asked: URL): string {
  const disposition = url.href === asked.href ? "" : (headers["content-disposition"] ?? "");
  const [, encoded] = /filename\*\s*=\s*utf-8'[^']*'([^;\s]+)/i.exec(disposition) ?? [];
  const [, quoted, bare] = /filename\s*=\s*(?:"([^"]*)"|([^;\s]+))/i.exec(disposition) ?? [];
  const offered = [encoded && decodePercents(encoded), quoted, bare, decodePercents(url.pathname)];
  const usable = offered
    .map((name) => name?.split(/[\\/]/).at(-1) ?? "")
    .find((name) => !/^\.{0,2}$|\p{Cc}/u.test(name) && Buffer.byteLength(name) <= NAME_BYTES_MAX);
  return usable ?? NAMELESS;
}
