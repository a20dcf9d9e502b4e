import type { Closable } from "../../core/platform/cleanup.ts";
import type { SnapshotStore } from "../../core/platform/store.ts";
import type { Authority } from "../access/authority.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import type { DiskBudget } from "../blobs/disk-budget.ts";
import type { Lease } from "./postgres/lease.ts";

/** A file in the data directory of an orchestrator that has used `--store`. */
export const SHARED_MARK = "in-postgresql";

/** The resources that an orchestrator holds while it leads. */
export interface Term extends Closable {
  store: SnapshotStore;
  blobs: BlobStore;
  budget: DiskBudget;
  authority: Authority;
  /** Absent for local storage, where a lock on the data directory keeps other orchestrators out. */
  lease?: Lease;
  onCommit?(): void;
  /** Imports a staged backup into shared storage. Called after the writer has stopped. */
  adoptRestore?(): Promise<void>;
}
