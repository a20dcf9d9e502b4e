import { DunlinError, invalid } from "../../core/base/errors.ts";
import type { Chunks } from "../../core/base/frames.ts";
import { packArchive } from "../../core/platform/archive.ts";
import type { SnapshotStore } from "../../core/platform/store.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import { audit } from "../state/audit.ts";
import type { Parts } from "../state/parts.ts";
import { backupEntries } from "./archive.ts";
import { type Restored, stageRestore } from "./restore.ts";

interface BackupsOptions extends Parts {
  directory: string;
  store: SnapshotStore;
  blobs: BlobStore;
  caCertificate: string;
  adoptRestore?(): Promise<void>;
  /** Restarts the orchestrator, which finishes a restore. */
  reopen(): void;
}

/** Backs up and restores an orchestrator while it runs. */
export class Backups {
  readonly #options: BackupsOptions;
  #isRestoring = false;

  constructor(options: BackupsOptions) {
    this.#options = options;
  }

  async *make(by: string): AsyncGenerator<Uint8Array> {
    const { writer, now, directory, store, blobs } = this.#options;
    const hold = blobs.hold(() => true);
    try {
      await writer.write((transaction) =>
        audit(transaction, by, "Made a backup, which holds the fleet's keys"),
      );
      yield* packArchive(backupEntries(directory, store, blobs, now().wallMs));
    } finally {
      await hold.close();
    }
  }

  /** The restore takes effect once `answered` resolves, so that the caller gets its reply first. */
  async restore(archive: Chunks, by: string, answered: Promise<void>): Promise<Restored> {
    const { writer, directory, store, caCertificate, reopen } = this.#options;
    if (this.#isRestoring)
      throw new DunlinError("ResourceInUse", "A restore is under way", "Wait for it.");
    const checkCa = (certificate: string): void => {
      if (certificate === caCertificate || writer.state.nodes().length === 0) return;
      throw invalid(
        "That backup is of another fleet, and would lock out this one's nodes",
        "Restore it into an empty directory, with --data-dir.",
      );
    };
    this.#isRestoring = true;
    let hasStopped = false;
    // Any job that the orchestrator accepted or started after this point would be silently lost.
    const stopWriting = (): Promise<void> => {
      hasStopped = true;
      return writer.close();
    };
    try {
      const options = { directory, current: store, by, checkCa, stopWriting };
      const restored = await stageRestore(archive, options);
      await this.#options.adoptRestore?.();
      return restored;
    } finally {
      if (hasStopped) void answered.then(reopen);
      else this.#isRestoring = false;
    }
  }
}
