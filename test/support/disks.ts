import { execFileSync } from "node:child_process";
import { appendFileSync, readdirSync, rmSync, statfsSync, statSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { available, outputOf, scratch } from "./environment.ts";

export const MiB = 2 ** 20;

export const canMount = () =>
  available(
    "a disk of their own (root, and the right to mount)",
    outputOf("unshare", "--mount", "mount", "-t", "tmpfs", "tmpfs", scratch()) === "",
  );

/** A small file system for one test, to be an agent's data directory. */
export function smallDisk(mebibytes, inodes = 10_000) {
  const directory = scratch();
  const options = `size=${mebibytes}m,nr_inodes=${inodes}`;
  execFileSync("mount", ["-t", "tmpfs", "-o", options, "tmpfs", directory]);
  onTestFinished(() => void execFileSync("umount", ["--lazy", directory]));
  const filler = join(directory, "filler");
  const disk = {
    directory,
    list: (name) => readdirSync(join(directory, "agent", name)),
    freeMiB() {
      const { bavail, bsize } = statfsSync(directory);
      return (bavail * bsize) / MiB;
    },
    reserveMiB: () =>
      disk
        .list("reserve")
        .map((name) => statSync(join(directory, "agent/reserve", name), { throwIfNoEntry: false }))
        .reduce((sum, found) => sum + (found?.size ?? 0) / MiB, 0),
    /** As another program would, until only that much is left. */
    fill(leftMiB = 0) {
      for (
        let spareMiB = disk.freeMiB() - leftMiB;
        spareMiB > 0;
        spareMiB = disk.freeMiB() - leftMiB
      ) {
        try {
          appendFileSync(filler, Buffer.alloc(Math.min(4, spareMiB) * MiB));
        } catch (error) {
          // The product writes from other threads, and may have taken the last blocks.
          if (error.code !== "ENOSPC") throw error;
          return;
        }
      }
    },
    empty: () => rmSync(filler),
  };
  return disk;
}
