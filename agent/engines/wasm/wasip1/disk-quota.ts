import type { BigIntStats } from "node:fs";
import { diskFull, isDiskFull, RunError } from "../../../../core/base/failure.ts";
import { ENTRY_COST_BYTES, formatBytes } from "../../../../core/base/units.ts";
import { lookUpParent } from "../../../../core/platform/host-files.ts";

export function inodeOf({ dev, ino }: BigIntStats): string {
  return `${dev}:${ino}`;
}

/** A full disk ends the run. An errno would be blamed on the task, or ignored and truncate results. */
export function fatalIfDiskFull(error: unknown): unknown {
  return isDiskFull(error)
    ? diskFull("The node's disk is full, so the task could not write")
    : error;
}

interface Account {
  bytes: number;
  names: number;
  opens: number;
  isDeleted: boolean;
}

/**
 * Counts what a run adds to the disk, in any mount. Deleting a file refunds only what the run
 * itself added, and only once the file is closed. Holes count, because an archive fills them in.
 */
export class DiskQuota {
  readonly #bytesMax: number;
  readonly #accounts = new Map<string, Account>();
  #used = 0;

  constructor(bytesMax: number) {
    this.#bytesMax = bytesMax;
  }

  /** Charges for the file, directory or link that `make` puts at the path. `make` returns its stats. */
  create<Made extends BigIntStats | undefined>(hostPath: string, make: () => Made): Made {
    this.#check(ENTRY_COST_BYTES);
    const stats = this.addName(hostPath, make);
    if (stats)
      this.#update(inodeOf(stats), (account) => ({ ...account, names: account.names + 1 }));
    return stats;
  }

  /** Charges for the growth of the path's directory, because deleting names never shrinks it. */
  addName<T>(hostPath: string, make: () => T): T {
    this.#check(0);
    const before = lookUpParent(hostPath);
    const made = make();
    const growth = Number((lookUpParent(hostPath)?.size ?? 0n) - (before?.size ?? 0n));
    if (before && growth > 0)
      this.#update(inodeOf(before), (account) => ({ ...account, bytes: account.bytes + growth }));
    return made;
  }

  /** Call before a file grows, or when it shrinks. */
  resize(inode: string, byBytes: number): void {
    if (byBytes === 0) return;
    const change = (account: Account): Account => ({
      ...account,
      bytes: Math.max(0, account.bytes + byBytes),
    });
    const account = this.#accountOf(inode);
    if (byBytes > 0) this.#check(costOf(change(account)) - costOf(account));
    this.#update(inode, change);
  }

  opened(inode: string): void {
    this.#update(inode, (account) => ({ ...account, opens: account.opens + 1 }));
  }

  closed(inode: string): void {
    this.#update(inode, (account) => ({ ...account, opens: account.opens - 1 }));
  }

  /** `stats` are from just before the name was removed. */
  unlinked(stats: BigIntStats): void {
    const isDeleted = stats.isDirectory() || stats.nlink <= 1n;
    this.#update(inodeOf(stats), (account) => ({
      ...account,
      names: Math.max(0, account.names - 1),
      isDeleted,
    }));
  }

  #accountOf(inode: string): Account {
    return this.#accounts.get(inode) ?? { bytes: 0, names: 0, opens: 0, isDeleted: false };
  }

  #update(inode: string, change: (account: Account) => Account): void {
    const before = this.#accountOf(inode);
    const after = change(before);
    this.#used += costOf(after) - costOf(before);
    if (costOf(after) === 0 && after.opens === 0) this.#accounts.delete(inode);
    else this.#accounts.set(inode, after);
  }

  #check(growth: number): void {
    if (this.#used + growth <= this.#bytesMax) return;
    throw new RunError(
      "DiskLimit",
      `The task wrote more than its disk limit of ${formatBytes(this.#bytesMax)}`,
      `Raise Resources.Disk. Each file counts as at least ${formatBytes(ENTRY_COST_BYTES)}.`,
    );
  }
}

function costOf({ bytes, names, opens, isDeleted }: Account): number {
  return isDeleted && opens === 0 ? 0 : Math.max(bytes, names * ENTRY_COST_BYTES);
}
