import type { Job } from "../../core/model/job.ts";
import type { Store } from "../../core/platform/store.ts";
import { keys } from "../state/layout.ts";
import { pagesUnder } from "../state/pages.ts";

const REFS_PER_PAGE = 64;

/**
 * Checks who owns a blob. Knowing a digest gives no right to its bytes, so a blob belongs only to the
 * namespaces that have sent them: as an upload, with a job, or as a run's log or result.
 */
export class BlobOwners {
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
  }

  /** Whether one of the namespaces owns the blob. An empty list means every namespace, as in a token. */
  async include(digest: string, namespaces: readonly string[]): Promise<boolean> {
    if (namespaces.length === 0) return true;
    for (const namespace of namespaces)
      if (await this.#store.get(keys.blobUse(digest, keys.upload(namespace, digest)))) return true;
    const prefix = keys.blobUse(digest, keys.blobOf("", 0).split("/")[0]);
    for await (const refs of pagesUnder(this.#store, prefix, REFS_PER_PAGE)) {
      const jobIds = new Set(refs.map(({ key }) => key.slice(prefix.length).split("/")[1]));
      for (const jobId of jobIds) {
        const job = await this.#store.get<Job>(keys.job(jobId));
        if (job && namespaces.includes(job.spec.Namespace)) return true;
      }
    }
    return false;
  }
}
