import type { Duplex } from "node:stream";

/** Joins two connections until either closes. An error of one is passed on to the other. */
export function splice(a: Duplex, b: Duplex): void {
  for (const [from, to] of [
    [a, b],
    [b, a],
  ] as const) {
    const close = (): void => void to.end(() => to.destroy());
    from.on("error", (error) => to.destroy(error)).on("close", close);
    if (from.destroyed) to.destroy(from.errored ?? undefined);
    else from.pipe(to);
  }
}
