import type { Closable } from "../../core/platform/cleanup.ts";
import type { SnapshotStore } from "../../core/platform/store.ts";
import type { Authority } from "../access/authority.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import type { DiskBudget } from "../blobs/disk-budget.ts";
import type { Lease } from "./postgres/lease.ts";

/** A file in the data directory of an orchestrator that has used `--store`. */
export const SHARED_MARK = "in-postgresql";

/** All that an orchestrator has for as long as it leads. */
export interface Term extends Closable {
  store: SnapshotStore;
  blobs: BlobStore;
  budget: DiskBudget;
  authority: Authority;
  /** Absent where a lock on the data directory makes it the only one. */
  lease?: Lease;
  onCommit?(): void;
  /** Once a backup has been staged in the data directory, and nothing writes any more. */
  adoptRestore?(): Promise<void>;
}
