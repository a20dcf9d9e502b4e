import type { BigIntStats } from "node:fs";
import { lookUp } from "../../../../core/platform/host-files.ts";
import { FILETYPE, SET_TIME, WasiError } from "./abi.ts";
import { realtimeNs } from "./clocks.ts";
import { inodeOf } from "./disk-quota.ts";
import type { Place } from "./file-system.ts";
import type { GuestMemory } from "./guest-memory.ts";

const REMEMBERED_FILES_MAX = 4096;

export interface Filestat {
  dev: bigint;
  ino: bigint;
  type: number;
  /** Only WASI 0.2 has a file type for a FIFO. */
  isFifo?: boolean;
  nlink: bigint;
  size: bigint;
  atimeNs: bigint;
  mtimeNs: bigint;
  ctimeNs: bigint;
  /** A script's `stat` has fields that WASI lacks. */
  onHost?: BigIntStats;
}

type Times = Pick<Filestat, "atimeNs" | "mtimeNs">;

export interface TimeChange extends Times {
  flags: number;
}

/**
 * The stat of something with no host file: a standard stream, or a directory that only leads to
 * mounts.
 */
export function virtualStat(type: number, inode: number): Filestat {
  return {
    dev: 0n,
    ino: BigInt(inode),
    type,
    nlink: 1n,
    size: 0n,
    atimeNs: 0n,
    mtimeNs: 0n,
    ctimeNs: 0n,
  };
}

export function writeFilestat(memory: GuestMemory, address: number, stat: Filestat): void {
  const view = memory.blank(address, 64);
  const { dev, ino, type, nlink, size, atimeNs, mtimeNs, ctimeNs } = stat;
  [dev, ino, BigInt(type), nlink, size, atimeNs, mtimeNs, ctimeNs].forEach((value, index) => {
    view.setBigUint64(index * 8, value, true);
  });
}

/**
 * Reads and sets file metadata. No runtime can set a time to the nanosecond, so the times that a
 * guest has set are remembered, and shown to it for as long as the file keeps their rounded values.
 */
export class Metadata {
  readonly #exact = new Map<string, { asked: Times; stored: Times }>();

  of(stats: BigIntStats): Filestat {
    const { dev, ino, nlink, size, ctimeNs } = stats;
    const known = this.#exact.get(inodeOf(stats));
    const timeOf = (key: keyof Times): bigint =>
      known?.stored[key] === stats[key] ? known.asked[key] : stats[key];
    return {
      dev,
      ino,
      type: typeOf(stats),
      isFifo: stats.isFIFO(),
      nlink,
      size,
      atimeNs: timeOf("atimeNs"),
      mtimeNs: timeOf("mtimeNs"),
      ctimeNs,
      onHost: stats,
    };
  }

  /** Returns `undefined` if the file does not exist. */
  at({ hostPath, point }: Place): Filestat | undefined {
    const stats = lookUp(hostPath);
    if (stats) return this.of(stats);
    return point && hostPath === undefined
      ? virtualStat(FILETYPE.directory, point.inode)
      : undefined;
  }

  setTimes(
    change: TimeChange,
    stat: () => BigIntStats,
    apply: (atime: number, mtime: number) => void,
  ): void {
    const choose = (key: keyof Times, given: number, now: number): bigint => {
      if (change.flags & given && change.flags & now) throw new WasiError("EINVAL");
      if (change.flags & given) return BigInt.asUintN(64, change[key]);
      return change.flags & now ? realtimeNs() : this.of(stat())[key];
    };
    const asked = {
      atimeNs: choose("atimeNs", SET_TIME.access, SET_TIME.accessNow),
      mtimeNs: choose("mtimeNs", SET_TIME.modify, SET_TIME.modifyNow),
    };
    apply(Number(asked.atimeNs) / 1e9, Number(asked.mtimeNs) / 1e9);

    const stored = stat();
    if (this.#exact.size >= REMEMBERED_FILES_MAX) this.#exact.clear();
    this.#exact.set(inodeOf(stored), {
      asked,
      stored: { atimeNs: stored.atimeNs, mtimeNs: stored.mtimeNs },
    });
  }
}

function typeOf(stats: BigIntStats): number {
  if (stats.isFile()) return FILETYPE.file;
  if (stats.isDirectory()) return FILETYPE.directory;
  if (stats.isSymbolicLink()) return FILETYPE.symlink;
  if (stats.isCharacterDevice()) return FILETYPE.characterDevice;
  if (stats.isBlockDevice()) return FILETYPE.blockDevice;
  return stats.isSocket() ? FILETYPE.socket : FILETYPE.unknown;
}
