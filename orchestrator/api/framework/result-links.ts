import { createHmac, timingSafeEqual } from "node:crypto";
import { DunlinError } from "../../../core/base/errors.ts";
import type { Execution } from "../../../core/model/execution.ts";
import type { Spec } from "../../../core/model/task/task.ts";
import type { Caller } from "../../access/caller.ts";
import { LINK_LIFETIME_MS, type ResultStorage } from "../../jobs/result-storage.ts";
import type { Moment } from "../../scheduler/plan/evaluation.ts";

export const RESULTS_PATH = "/api/v1/results";

/** S3 checks a signature when a download starts, so the lifetime covers only the redirect and clock skew. */
const REDIRECT_LIFETIME_MS = 60_000;

/** Signed, expiring URLs, with which a client that has no credentials can fetch one result. */
export class ResultLinks {
  readonly #secret: string;
  readonly #now: () => Moment;
  readonly #storage: ResultStorage;

  constructor(secret: string, now: () => Moment, storage: ResultStorage) {
    this.#storage = storage;
    this.#secret = secret;
    this.#now = now;
  }

  /** The location of an execution's published result. A link stops working when the caller's token does. */
  async resultOf(
    execution: Execution,
    requestUrl: string,
    caller: Caller,
  ): Promise<Spec | undefined> {
    const { published, jobId, jobVersion, id } = execution;
    const tokenId = caller.token?.id;
    // Bacalhau's client unpacks a download only if its path ends like this.
    const path = `${RESULTS_PATH}/${jobId}/${jobVersion}/${id}.tar.gz`;
    if (published?.Type === "local") {
      const URL = this.#linkTo(path, requestUrl, tokenId);
      return { Type: "urlDownload", Params: { URL } };
    }
    const Params = await this.#storage.presignResult(execution, LINK_LIFETIME_MS);
    if (!Params) return published;
    // A presigned S3 URL can't be revoked, so a caller with a token gets our link, which redirects to S3.
    if (tokenId !== undefined) Params.PreSignedURL = this.#linkTo(path, requestUrl, tokenId);
    return { Type: "s3PreSigned", Params };
  }

  /** The presigned URL to which the link for an S3 result redirects. */
  async redirectFor(execution: Execution): Promise<string | undefined> {
    return (await this.#storage.presignResult(execution, REDIRECT_LIFETIME_MS))?.PreSignedURL;
  }

  #linkTo(path: string, requestUrl: string, tokenId: string | undefined): string {
    const expires = String(this.#now().steadyMs + LINK_LIFETIME_MS);
    const query = new URLSearchParams({
      expires,
      ...(tokenId && { token_id: tokenId }),
      signature: this.#sign(path, expires, tokenId),
    });
    return `${new URL(requestUrl).origin}${path}?${query}`;
  }

  /**
   * Returns the ID of the token that the link was issued to, if any.
   * @throws if the signature is wrong or the link has expired.
   */
  verify(requestUrl: string): string | undefined {
    const { pathname, searchParams } = new URL(requestUrl);
    const expires = searchParams.get("expires") ?? "";
    const tokenId = searchParams.get("token_id") ?? undefined;
    const given = Buffer.from(searchParams.get("signature") ?? "");
    const expected = Buffer.from(this.#sign(pathname, expires, tokenId));
    const isSigned = given.length === expected.length && timingSafeEqual(given, expected);
    if (isSigned && Number(expires) >= this.#now().steadyMs) return tokenId;
    throw new DunlinError(
      "Forbidden",
      isSigned ? "This link has expired" : "This link's signature is wrong",
      "Get a new one from the job's /results, and quote it in the shell.",
    );
  }

  #sign(path: string, expires: string, tokenId: string | undefined): string {
    const signed = JSON.stringify([path, expires, tokenId]);
    return createHmac("sha256", this.#secret).update(signed).digest("base64url");
  }
}
