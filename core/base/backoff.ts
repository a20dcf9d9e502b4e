export interface Backoff {
  firstMs: number;
  maxMs: number;
}

/** The wait after the given number of failures in a row: doubling, up to a cap. */
export function backoffMs({ firstMs, maxMs }: Backoff, failures: number): number {
  return Math.min(maxMs, firstMs * 2 ** Math.min(failures - 1, 30));
}
