import { release } from "../../core/platform/runtime.ts";
import type { Headers, Reply } from "../../core/remote/http.ts";
import { brokenTransfer } from "../../core/remote/refusals.ts";
import type { CachedFile, Origin } from "../cache/cached-file.ts";
import type { Delivery } from "./fetcher.ts";

/** Sends a GET with these headers added. @throws for any status but 200, 206, 304 and 416. */
export type Get = (headers: Headers) => Promise<Reply>;

/** Asks an HTTP server for only what a cached file lacks: nothing, the rest, or all of it. */
export async function requestMissing(
  file: Readonly<CachedFile>,
  get: Get,
  nameOf?: (reply: Reply) => string,
): Promise<Delivery | undefined> {
  const conditions = conditionsFor(file);
  let reply = await get(conditions);
  if (file.isWhole && isUnchanged(reply, file)) {
    reply.discard();
    return undefined;
  }
  const isAnswer = Object.keys(conditions).length > 0 && reply.status !== 200;
  if (isAnswer && continues(reply, file))
    return { chunks: reply.body, release, discard: reply.discard };
  if (isAnswer) {
    reply.discard();
    reply = await get({});
  }
  if (reply.status === 200) {
    const origin = { ...originOf(reply), name: nameOf?.(reply) };
    return { origin, chunks: reply.body, release, discard: reply.discard };
  }
  reply.discard();
  throw brokenTransfer(reply.url, `it answered ${reply.status} to a request for the whole file`);
}

export function originOf({ url, headers }: Reply): Origin {
  const { etag, date, "last-modified": modified } = headers;
  const size = Number(headers["content-range"]?.split("/")[1] ?? headers["content-length"]);
  return {
    // Download servers vary a token in the query, so the query counts only if there is no ETag.
    path: etag ? url.pathname : url.pathname + url.search,
    etag,
    // A file that changed within this second could change again, and keep its date.
    modified: modified === date ? undefined : modified,
    size: Number.isSafeInteger(size) && size >= 0 ? size : undefined,
  };
}

/** How many bytes of the version that the server offers are already cached. */
export function cachedBytesOf(file: Readonly<CachedFile> | undefined, offered: Origin): number {
  const cached = file?.origin;
  // A URL may now redirect to another file, whose date and ETag are not comparable.
  if (!cached || (offered.path !== undefined && offered.path !== cached.path)) return 0;
  const isSame = cached.etag
    ? cached.etag === offered.etag
    : cached.modified && cached.modified === offered.modified;
  return isSame ? file.bytes : 0;
}

function conditionsFor({ origin, isWhole, bytes }: Readonly<CachedFile>): Headers {
  const { etag, modified } = origin ?? {};
  if (isWhole && etag) return { "if-none-match": etag };
  if (isWhole) return modified ? { "if-modified-since": modified } : {};
  // A weak ETag does not promise the same bytes.
  const version = etag ? !etag.startsWith("W/") && etag : modified;
  return version && bytes > 0 ? { range: `bytes=${bytes}-`, "if-range": version } : {};
}

/** Some servers ignore the condition, and send the same version again. */
function isUnchanged(reply: Reply, file: Readonly<CachedFile>): boolean {
  const offered = originOf(reply);
  if (reply.status === 304) return [offered.path, reply.url.pathname].includes(file.origin?.path);
  return reply.status === 200 && cachedBytesOf(file, offered) > 0 && offered.size === file.bytes;
}

/** Some servers ignore If-Range, so the version is checked here too. */
function continues(reply: Reply, file: Readonly<CachedFile>): boolean {
  const [, start, end, size] =
    /^bytes (\d+)-(\d+)\/(\d+)$/.exec(reply.headers["content-range"] ?? "") ?? [];
  const isTheRest = Number(start) === file.bytes && Number(end) + 1 === Number(size);
  return reply.status === 206 && isTheRest && cachedBytesOf(file, originOf(reply)) > 0;
}
