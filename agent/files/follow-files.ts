import { setMaxListeners } from "node:events";
import { FilePattern } from "../../core/model/file-pattern.ts";
import type { FileSource } from "../../core/model/trigger.ts";
import { Alarm, type Clock, sleep } from "../../core/platform/clock.ts";
import { exists } from "../../core/platform/files.ts";
import type { PathPolicy } from "../sources/path-policy.ts";
import type { QueueAccess } from "../streams/intake.ts";
import { Feed } from "./feed.ts";
import { FinishedFiles } from "./finished-files.ts";
import type { Follower, FollowerOptions } from "./follower.ts";
import { LineFollower } from "./line-follower.ts";
import { Watcher } from "./watcher.ts";

/** The time between scans is a multiple of the last one's duration, which bounds their share of the CPU. */
const SCAN = { intervalMsMin: 2000, idleRatio: 500, neededRatio: 10 };
/** The changes of this time are handled together, so that a busy writer does not cause a read each. */
const GATHER_MS = 5;
const DIRECTORY_CHECK_MS = 250;
const STARTED = "started";

export interface FollowOptions {
  source: FileSource;
  policy: PathPolicy;
  access: QueueAccess;
  clock: Clock;
  signal: AbortSignal;
}

/**
 * Feeds the job's input queue from its files while `consume` runs. If either fails, the other is
 * stopped through the signal.
 */
export async function whileFollowing(
  { source, policy, access, clock, signal: outer }: FollowOptions,
  consume: (signal: AbortSignal) => Promise<never>,
): Promise<never> {
  const stop = new AbortController();
  const onAbort = (): void => stop.abort(outer.reason);
  outer.throwIfAborted();
  outer.addEventListener("abort", onAbort);
  const { signal } = stop;
  setMaxListeners(0, signal);
  const pattern = new FilePattern(source.Path);
  const feed = new Feed(access, clock);
  const consumeOnceMountable = async (): Promise<never> => {
    while (source.Each === "file" && !(await exists(pattern.root)))
      await sleep(clock, DIRECTORY_CHECK_MS, signal);
    return consume(signal);
  };
  const parts = [follow({ source, pattern, policy, feed, clock, signal }), consumeOnceMountable()];
  await Promise.all(parts.map((part) => part.catch((error: unknown) => stop.abort(error))));
  outer.removeEventListener("abort", onAbort);
  feed.close();
  throw signal.reason;
}

async function follow(options: FollowerOptions): Promise<never> {
  const { source, pattern, feed, clock, signal } = options;
  const follower: Follower =
    source.Each === "file" ? new FinishedFiles(options) : new LineFollower(options);
  const alarm = new Alarm(clock);
  let wake = (): void => {};
  const onChange = (): void => wake();
  const isRelevant = (path: string): boolean => follower.isRelevant(path);
  const watcher = new Watcher({ pattern, clock, isRelevant, onChange });
  let lastScan = { endMs: Number.NEGATIVE_INFINITY, tookMs: 0 };

  async function scan(isFirst: boolean): Promise<void> {
    const startMs = clock.monotonicMs();
    const { paths, isVacant, problem } = await watcher.scan();
    feed.wait("directory", problem);
    // The files of a disk that is not mounted yet must not be forgotten, and then read again.
    if (!isVacant) for (const path of follower.paths) paths.add(path);
    for (const path of feed.troubledPaths) paths.add(path);
    await follower.examine(paths, isFirst);
    const endMs = clock.monotonicMs();
    // The first scan also opens and records every file, so it says little about the next.
    lastScan = { endMs, tookMs: lastScan.endMs < 0 ? 0 : endMs - startMs };
  }

  function scanInMs(): number {
    const intervalMs = watcher.needsScan
      ? lastScan.tookMs * SCAN.neededRatio
      : Math.max(SCAN.intervalMsMin, lastScan.tookMs * SCAN.idleRatio);
    return lastScan.endMs + intervalMs - clock.monotonicMs();
  }

  signal.addEventListener("abort", onChange);
  try {
    const settings = `${source.Each} ${source.Path}`;
    const isFirst = (await feed.load<string>(STARTED)).get("") !== settings;
    await follower.load();
    await scan(isFirst);
    if (isFirst) await feed.saveNow(STARTED, settings);
    for (;;) {
      signal.throwIfAborted();
      if (scanInMs() <= 0) await scan(false);
      if (watcher.hasChanges) await follower.examine(await watcher.takeChanges(), false);
      const idleMs = await follower.work(watcher.hasChanges);
      await feed.commitIfLarge();
      if (idleMs <= 0) continue;
      await sleep(clock, GATHER_MS, signal);
      if (watcher.hasChanges || signal.aborted) continue;
      await new Promise<void>((resolve) => {
        wake = resolve;
        alarm.set(Math.min(idleMs, scanInMs()), resolve);
      });
    }
  } finally {
    alarm.clear();
    watcher.close();
    await follower.close();
  }
}
