import type { Publisher } from "./publisher.ts";

/** Keeps results on the orchestrator, since nobody can reach an agent. */
export const localPublisher: Publisher = {
  // Without result directories, the orchestrator makes the archive from the log that it has anyway.
  needsArchive: ({ ResultPaths }) => ResultPaths.length > 0,

  async publish({ upload, archive, blobs, signal }) {
    const Params: Record<string, string> = {};
    if (archive) {
      await blobs.upload(upload, archive, signal);
      Params.Blob = archive.sha256;
    }
    return { Type: "local", Params };
  },
};
