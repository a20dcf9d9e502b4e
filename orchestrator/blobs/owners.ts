import type { Job } from "../../core/model/job.ts";
import type { Store } from "../../core/platform/store.ts";
import { keys } from "../state/layout.ts";

const REFS_PER_PAGE = 64;

/**
 * Tells whose a blob is. Knowing a digest gives no right to its bytes, so a blob belongs only to the
 * namespaces of the jobs that claim it: those that were sent with it, or whose runs uploaded it.
 */
export class BlobOwners {
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
  }

  /** No namespaces stands for all of them, as in a token. */
  async include(digest: string, namespaces: readonly string[]): Promise<boolean> {
    if (namespaces.length === 0) return true;
    const prefix = keys.blobUse(digest, keys.blobOf("", 0).split("/")[0]);
    for (let after: string | undefined; ; ) {
      const claims = await this.#store.list({ prefix, after, limit: REFS_PER_PAGE });
      for (const jobId of new Set(
        claims.map(({ key }) => key.slice(prefix.length).split("/")[1]),
      )) {
        const job = await this.#store.get<Job>(keys.job(jobId));
        if (job && namespaces.includes(job.spec.Namespace)) return true;
      }
      if (claims.length < REFS_PER_PAGE) return false;
      after = claims.at(-1)?.key;
    }
  }
}
