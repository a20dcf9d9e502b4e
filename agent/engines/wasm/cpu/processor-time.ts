import { readFileSync } from "node:fs";

const MS_PER_TICK = 10;

/** The processor time that all threads of a process have used. It is 0 where there is no /proc. */
export function usedMsOf(pid: number): number {
  // The fields follow the program's name, which may hold spaces.
  const fields = textOf(`/proc/${pid}/stat`).split(") ").at(-1)?.split(" ");
  return sumOfTicks(fields?.slice(11, 13));
}

/** The time for which cores have been idle or have waited for a disk, summed over all cores. */
export function idleMs(): number {
  return sumOfTicks(textOf("/proc/stat").split(/\s+/, 6).slice(4));
}

function sumOfTicks(fields: string[] = []): number {
  return MS_PER_TICK * fields.reduce((sum, ticks) => sum + Number(ticks), 0);
}

function textOf(path: string): string {
  try {
    return readFileSync(path, "latin1");
  } catch {
    return "";
  }
}
