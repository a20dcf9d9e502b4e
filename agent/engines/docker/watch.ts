import {
  diskFull,
  type Failure,
  failure,
  failureOf,
  RunError,
} from "../../../core/base/failure.ts";
import { formatBytes, MiB } from "../../../core/base/units.ts";
import { graceMsOf } from "../../../core/model/grace-period.ts";
import { demandOf, diskBytesMax } from "../../../core/model/task/task.ts";
import { sleep } from "../../../core/platform/clock.ts";
import { abortable } from "../../../core/platform/promises.ts";
import { freeBytesAt } from "../../disk/free-space.ts";
import { sizeOfTree } from "../../sources/tree-size.ts";
import { type EngineRun, type Exit, SUSPENDED } from "../engine.ts";
import { DockerRefusal } from "./api.ts";
import { findDevice, type HostDevice } from "./device-policy.ts";
import { LogCopier, type LogSource } from "./log-copier.ts";
import type { MemoryGuard } from "./memory-guard.ts";

/** These failures get no grace period, in which the task would use even more memory or disk. */
const KILLED_AT_ONCE: ReadonlySet<string> = new Set([
  "MemoryLimit",
  "DiskLimit",
  "DiskFull",
  "OutputLimit",
]);
const KILLED_EXIT_CODE = 137;
const LOG_PAUSE_MS_MIN = 1000;
const LOG_PAUSE_MS_MAX = 60_000;
const DEVICE_CHECK_MS = 1000;
const CHECKS_PER_DISK_CHECK = 5;
/** The threshold is not zero, because the store may just have freed some of the disk reserve. */
const FULL_BELOW_BYTES = 2 * MiB;

export interface Watched extends LogSource {
  relayId: string | undefined;
  devices: HostDevice[];
  /** Present where the host can't limit a container's memory. */
  memoryGuard?: MemoryGuard;
}

/**
 * Watches a started container until it exits, and stops it if the run's signal aborts or it exceeds
 * a limit. When the agent is only shutting down, the container is left running.
 */
export async function watchContainer(run: EngineRun, watched: Watched): Promise<Exit> {
  const { id, isPodman, containers, clock } = watched;
  const watching = new AbortController();
  const copier = new LogCopier(run, watched);
  const copying = new AbortController();
  // Podman garbles a fast-growing log that is followed, so its log is polled. Docker's log is
  // followed, and reopened if the stream breaks.
  const keepCopying = async (): Promise<never> => {
    for (;;) {
      const [startMs, framesBefore] = [clock.monotonicMs(), copier.framesCopied];
      await copier.copy({ follows: !isPodman, signal: copying.signal }).catch(() => {});
      // Each pass reads from the start, so passes that may recur get a tenth of the time.
      const mayRecur = isPodman || copier.framesCopied === framesBefore;
      const elapsedMs = mayRecur ? clock.monotonicMs() - startMs : 0;
      const pauseMs = Math.max(LOG_PAUSE_MS_MIN, 10 * elapsedMs);
      await sleep(clock, Math.min(pauseMs, LOG_PAUSE_MS_MAX), copying.signal);
    }
  };
  const following = keepCopying().catch(() => {});
  // When Docker shuts down, it stops its containers and reports ordinary exits. Under systemd a new
  // daemon then answers at the same socket, so only an open connection reveals the restart.
  let wasLost = false;
  if (!isPodman)
    void containers.untilLost(id, watching.signal).then(
      () => {
        wasLost = true;
      },
      (error: unknown) => {
        wasLost = !(error instanceof DockerRefusal);
      },
    );
  // Docker may end a followed log late, or before its last lines.
  const finishLog = async (): Promise<void> => {
    copying.abort();
    await following;
    await copier.copy({ follows: false, isFinal: true, signal: watching.signal });
  };

  const overMemory = watched.memoryGuard?.watch(id, demandOf(run.task).Memory, watching.signal);
  const exceededLimit = Promise.race(
    [checkLimits(run, watched, watching.signal), overMemory ?? []].flat(),
  );

  try {
    const exited = containers.wait(id, watching.signal);
    const code = await abortable(Promise.race([exited, exceededLimit]), run.signal);
    const [{ State }] = await Promise.all([containers.inspect(id), finishLog()]);
    if (wasLost)
      throw new RunError(
        "NodeError",
        "Docker was restarted while the task ran",
        "See Docker's log on the node.",
      );
    if (code !== 0 && !State.OOMKilled && (await writesToFullDisk(run))) {
      const message = `The node's disk is full, and the task exited with code ${code}`;
      return { code, likelyCause: diskFull(message).failure };
    }
    return { code, likelyCause: likelyCauseOf(code, State.OOMKilled, run) };
  } catch (error) {
    if (error === SUSPENDED) throw error;
    // If Docker itself is gone, the error says so already.
    await stopFor(error, run, watched, exceededLimit)
      .then(finishLog)
      .catch(() => {});
    throw error;
  } finally {
    watching.abort();
    copying.abort();
    await following;
  }
}

/** Gives the container its grace period, unless it has exceeded a limit or does so meanwhile. */
async function stopFor(
  reason: unknown,
  { job }: EngineRun,
  { id, containers }: Watched,
  exceededLimit: Promise<never>,
): Promise<void> {
  if (harmsNode(reason)) return containers.stop(id, 0);
  const stopped = containers.stop(id, job?.graceMs ?? graceMsOf());
  const killed = exceededLimit.catch((error) =>
    harmsNode(error) ? containers.stop(id, 0) : stopped,
  );
  await Promise.race([stopped, killed]);
}

function harmsNode(reason: unknown): boolean {
  return KILLED_AT_ONCE.has(failureOf(reason).code);
}

/** Polls the devices, the relay and the disk use, and throws at the first failure. */
async function checkLimits(
  run: EngineRun,
  { id, relayId, devices, containers, clock }: Watched,
  signal: AbortSignal,
): Promise<never> {
  let bytesBefore = 0;
  for (let checks = 1; ; checks++) {
    await sleep(clock, DEVICE_CHECK_MS, signal);
    for (const { path, identity } of devices) {
      if ((await findDevice(path))?.identity === identity) continue;
      // A container keeps its original device, so only a new container can use it again.
      throw new RunError(
        "DeviceLost",
        `The device ${path} was unplugged`,
        "Check its cable and its power.",
      );
    }
    if (checks % CHECKS_PER_DISK_CHECK !== 0) continue;
    if (
      relayId &&
      (await containers.inspect(relayId).catch(() => undefined))?.State.Running === false
    )
      throw new RunError(
        "NodeError",
        "The relay to the task's proxy has stopped",
        "See Docker's log.",
      );
    const { SizeRw: ownBytes = 0, Mounts } =
      (await containers.inspect(id, { withSize: true }).catch(() => undefined)) ?? {};
    const volumes = (Mounts ?? [])
      .filter(({ Type }) => Type === "volume")
      .map(({ Source }) => Source);
    let bytes = ownBytes;
    for (const path of [...run.results.map(({ hostPath }) => hostPath), ...volumes])
      bytes += await sizeOfTree(path);
    if (bytes > diskBytesMax(run.task))
      throw new RunError(
        "DiskLimit",
        `The task wrote more than ${formatBytes(diskBytesMax(run.task))}`,
        "Raise Resources.Disk.",
      );
    if (bytes > bytesBefore && (await writesToFullDisk(run)))
      throw diskFull("The node's disk is full, so the task could not write");
    bytesBefore = bytes;
  }
}

/** The agent can't see a container's failed writes, so it checks the disks' free space. */
async function writesToFullDisk({ workspace, mounts }: EngineRun): Promise<boolean> {
  const writable = mounts.filter(({ writable }) => writable).map(({ hostPath }) => hostPath);
  const free = await Promise.all([workspace.root, ...writable].map(freeBytesAt));
  return Math.min(...free) < FULL_BELOW_BYTES;
}

function likelyCauseOf(
  code: number,
  wasOutOfMemory: boolean,
  { task }: EngineRun,
): Failure | undefined {
  const limit = formatBytes(demandOf(task).Memory);
  if (wasOutOfMemory)
    return failure(
      "MemoryLimit",
      `The task ran out of memory, with a limit of ${limit}`,
      "Raise Resources.Memory.",
    );
  if (code !== KILLED_EXIT_CODE) return undefined;
  // Podman does not always report an OOM kill.
  return failure(
    "NonZeroExit",
    `The task exited with code ${code}`,
    `The task was killed, most likely at its memory limit of ${limit}.`,
  );
}
