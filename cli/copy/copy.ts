import { DunlinError, invalid } from "../../core/base/errors.ts";
import type { DunlinClient } from "../client/client.ts";
import type { RetryPolicy } from "../client/retry.ts";

export const FILES_AT_ONCE = 4;

/** One run of `dunlin node cp`. */
export interface Copy {
  client: DunlinClient;
  node: string;
  isRecursive: boolean;
  done: { Files: number; Bytes: number; Skipped: string[] };
}

/** A link that drops gets about a minute to come back. */
export const WHEN_CUT: RetryPolicy = {
  backoff: { firstMs: 500, maxMs: 10_000 },
  shouldRetry: (error, failures) =>
    error instanceof DunlinError && error.retryable && failures < 10,
};

export function requireRecursive({ isRecursive }: Copy, path: string, isToStream = false): void {
  if (!isRecursive || isToStream)
    throw invalid(`${path} is a directory`, "Add -r to copy it to a directory.");
}
