import type { LocalPublisherParams } from "../../core/model/task/storage.ts";
import type { KeptResults } from "./kept-results.ts";
import type { Publisher } from "./publisher.ts";

/** Uploads results to the orchestrator, since users can't reach agents. `Keep` waits for a request. */
export function localPublisher(kept: KeptResults): Publisher<LocalPublisherParams> {
  return {
    async whyNot({ Keep }) {
      if (!Keep || !(await kept.isFull())) return undefined;
      return { reason: "keeps as many results as its --keep-size allows", temporary: true };
    },

    // Without result directories, the orchestrator builds the archive from the log.
    formFor: (_params, { ResultPaths }) => (ResultPaths.length > 0 ? "archive" : undefined),

    async publish({ Keep }, { upload, archive, blobs, signal }) {
      if (!archive) return { Type: "local", Params: {} };
      if (Keep) return kept.keep(upload, archive);
      await blobs.upload(upload, archive, signal);
      return { Type: "local", Params: { Blob: archive.sha256 } };
    },
  };
}
