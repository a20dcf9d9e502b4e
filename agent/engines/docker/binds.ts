import { join, relative } from "node:path";
import { contains } from "../../../core/platform/files.ts";
import type { Mount } from "../engine.ts";

export function bind(Source: string, Target: string, isWritable: boolean): object {
  return { Type: "bind", Source, Target, ReadOnly: !isWritable };
}

/** Docker makes only the top of a bind read-only, so each submount gets its own bind. */
export function bindsFor(mounts: Mount[], mountPoints: string[]): object[] {
  return mounts.flatMap(({ hostPath, guestPath, writable }) => {
    const deeper = mounts.filter(
      (other) => other.guestPath !== guestPath && contains(guestPath, other.guestPath),
    );
    const below = (writable ? [] : mountPoints)
      .filter((point) => point !== hostPath && contains(hostPath, point))
      .map((point) => ({ point, target: join(guestPath, relative(hostPath, point)) }))
      .filter(({ target }) => !deeper.some((other) => contains(other.guestPath, target)));
    return [
      bind(hostPath, guestPath, writable),
      ...below.map(({ point, target }) => bind(point, target, false)),
    ];
  });
}

/** Parses the text of /proc/self/mountinfo. */
export function mountPointsIn(mountInfo = ""): string[] {
  const points = mountInfo.split("\n").flatMap((line) => line.split(" ")[4] ?? []);
  const unescaped = (point: string): string =>
    point.replace(/\\([0-7]{3})/g, (_, octal: string) =>
      String.fromCharCode(Number.parseInt(octal, 8)),
    );
  return [...new Set(points.map(unescaped))];
}
