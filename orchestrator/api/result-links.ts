import { createHmac, timingSafeEqual } from "node:crypto";
import { DunlinError } from "../../core/model/errors.ts";
import type { Moment } from "../../core/model/evaluation.ts";
import type { Execution } from "../../core/model/execution.ts";
import type { Spec } from "../../core/model/task.ts";
import { LINK_LIFETIME_MS, type ResultStorage } from "../jobs/result-storage.ts";

export const RESULTS_PATH = "/api/v1/results";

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

  /** Where a user gets the execution's result, if it published one. */
  async resultOf(execution: Execution, requestUrl: string): Promise<Spec | undefined> {
    const { published, jobId, jobVersion, id } = execution;
    if (published?.Type !== "local") {
      const Params = await this.#storage.presignResult(execution);
      return Params ? { Type: "s3PreSigned", Params } : published;
    }
    // Bacalhau's client unpacks a download only if its path ends like this.
    const path = `${RESULTS_PATH}/${jobId}/${jobVersion}/${id}.tar.gz`;
    const expires = String(this.#now().steadyMs + LINK_LIFETIME_MS);
    const query = `expires=${expires}&signature=${this.#sign(path, expires)}`;
    return {
      Type: "urlDownload",
      Params: { URL: `${new URL(requestUrl).origin}${path}?${query}` },
    };
  }

  /** @throws unless the URL is one of ours, unchanged and still fresh. */
  verify(requestUrl: string): void {
    const { pathname, searchParams } = new URL(requestUrl);
    const expires = searchParams.get("expires") ?? "";
    const given = Buffer.from(searchParams.get("signature") ?? "");
    const expected = Buffer.from(this.#sign(pathname, expires));
    const isSigned = given.length === expected.length && timingSafeEqual(given, expected);
    if (isSigned && Number(expires) >= this.#now().steadyMs) return;
    throw new DunlinError(
      "Forbidden",
      isSigned ? "This link has expired" : "This link's signature is wrong",
      "Get a new one from the job's /results, and quote it in the shell.",
    );
  }

  #sign(path: string, expires: string): string {
    return createHmac("sha256", this.#secret).update(`${path}\n${expires}`).digest("base64url");
  }
}
