import type { FilePattern } from "../../core/model/file-pattern.ts";
import type { FileSource } from "../../core/model/trigger.ts";
import type { Clock } from "../../core/platform/clock.ts";
import type { PathPolicy } from "../sources/path-policy.ts";
import type { Feed } from "./feed.ts";

/** While the queue is full, a follower looks for space this often. */
export const FULL_CHECK_MS = 100;

export interface FollowerOptions {
  source: FileSource;
  pattern: FilePattern;
  policy: PathPolicy;
  feed: Feed;
  clock: Clock;
  signal: AbortSignal;
}

/** Turns files into messages. Its methods are never called at the same time. */
export interface Follower {
  /** The paths at which it knows a file. */
  readonly paths: Iterable<string>;
  load(): Promise<void>;
  isRelevant(path: string): boolean;
  /** Looks at paths that may have changed. With `isFirst`, they are all that a new job finds. */
  examine(paths: Set<string>, isFirst: boolean): Promise<void>;
  /** Does a little of the waiting work, and returns the time until there is more. `hasChanges` says that paths wait to be examined. */
  work(hasChanges: boolean): Promise<number>;
  close(): Promise<void>;
}
