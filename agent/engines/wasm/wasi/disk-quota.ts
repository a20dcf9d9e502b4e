import type { BigIntStats } from "node:fs";
import { RunError } from "../../../../core/model/failure.ts";
import { ENTRY_COST_BYTES, formatBytes } from "../../../../core/model/resources.ts";

export function inodeOf({ dev, ino }: BigIntStats): string {
  return `${dev}:${ino}`;
}

interface Account {
  bytes: number;
  names: number;
  opens: number;
  isDeleted: boolean;
}

/**
 * Counts what a run adds to the disk, in any mount. Deleting gives back only what the run itself
 * added, and only once the file is closed too. Holes count, since an archive fills them in.
 */
export class DiskQuota {
  readonly #bytesMax: number;
  readonly #accounts = new Map<string, Account>();
  #used = 0;

  constructor(bytesMax: number) {
    this.#bytesMax = bytesMax;
  }

  /** Call before making a file, a directory or a link, and `named` after. */
  checkRoomForName(): void {
    this.#check(ENTRY_COST_BYTES);
  }

  named(inode: string): void {
    this.#update(inode, (account) => ({ ...account, names: account.names + 1 }));
  }

  /** Call before a file grows, or when it shrinks. */
  resize(inode: string, byBytes: number): void {
    if (byBytes === 0) return;
    this.#update(inode, (account) => ({ ...account, bytes: Math.max(0, account.bytes + byBytes) }));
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

  #update(inode: string, change: (account: Account) => Account): void {
    const before = this.#accounts.get(inode) ?? { bytes: 0, names: 0, opens: 0, isDeleted: false };
    const after = change(before);
    const growth = costOf(after) - costOf(before);
    this.#check(growth);
    this.#used += growth;
    if (costOf(after) === 0 && after.opens === 0) this.#accounts.delete(inode);
    else this.#accounts.set(inode, after);
  }

  #check(growth: number): void {
    if (growth <= 0 || this.#used + growth <= this.#bytesMax) return;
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
