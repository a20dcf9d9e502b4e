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
import { findDevice, type HostDevice } from "../../fingerprint/host-device.ts";
import { readSystemMemory, type SystemFiles } from "../../fingerprint/system-files.ts";
import { sizeOfTree } from "../../sources/tree-size.ts";
import { type EngineRun, type Exit, SUSPENDED } from "../engine.ts";
import { DockerRefusal, dockerFault } from "./api.ts";
import { LogCopier, type LogSource } from "./log-copier.ts";

/** These failures get no grace period, in which the task would use even more memory or disk. */
const KILLED_AT_ONCE = ["MemoryLimit", "DiskLimit", "DiskFull", "OutputLimit"];
const KILLED_EXIT_CODE = 137;
const LOG_PAUSE_MS_MIN = 1000;
const LOG_PAUSE_MS_MAX = 60_000;
const MEMORY_CHECK_MS = 500;
/** The device is short of memory when less than this fraction is available. */
const AVAILABLE_RATIO_MIN = 0.15;
const DEVICE_CHECK_MS = 1000;
const CHECKS_PER_DISK_CHECK = 5;
/** The threshold is not zero, because the store may just have freed some of the disk reserve. */
const FULL_BELOW_BYTES = 2 * MiB;

export interface Watched extends LogSource {
  relayId: string | undefined;
  devices: HostDevice[];
  files: SystemFiles;
  /** True where the host can't limit a container's memory. */
  needsMemoryGuard: boolean;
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
      () => (wasLost = true),
      (error: unknown) => (wasLost = !(error instanceof DockerRefusal)),
    );
  // Docker may end a followed log late, or before its last lines.
  const finishLog = async (): Promise<void> => {
    copying.abort();
    await following;
    await copier.copy({ follows: false, isFinal: true, signal: watching.signal });
  };

  const checks = watched.needsMemoryGuard ? [checkMemory, checkLimits] : [checkLimits];
  const exceededLimit = Promise.race(checks.map((check) => check(run, watched, watching.signal)));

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
    return { code, likelyCause: await likelyCauseOf(code, State.OOMKilled, run) };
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
  return KILLED_AT_ONCE.includes(failureOf(reason).code);
}

/**
 * Replaces the memory cgroup on a host that has none, such as stock Raspberry Pi OS. A sum of
 * resident sizes counts shared pages more than once, and Docker starts a program to list them, so a
 * container is measured only while the device is short of memory.
 */
async function checkMemory(run: EngineRun, watched: Watched, signal: AbortSignal): Promise<never> {
  const { id, containers, files, clock } = watched;
  const limitBytes = demandOf(run.task).Memory;
  for (;;) {
    await sleep(clock, MEMORY_CHECK_MS, signal);
    const { totalBytes, availableBytes } = await readSystemMemory(files);
    const isShort = availableBytes < totalBytes * AVAILABLE_RATIO_MIN;
    const bytes = isShort ? await containers.residentBytesOf(id).catch(() => 0) : 0;
    if (bytes > limitBytes)
      throw new RunError(
        "MemoryLimit",
        `The task took ${formatBytes(bytes)}, with a limit of ${formatBytes(limitBytes)}, while the node was short of memory`,
        "Raise Resources.Memory.",
      );
  }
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
    const relay = relayId ? await containers.inspect(relayId).catch(() => undefined) : undefined;
    if (relay?.State.Running === false)
      throw dockerFault("The relay to the task's proxy has stopped");
    const { SizeRw: ownBytes = 0, Mounts } =
      (await containers.inspect(id, { withSize: true }).catch(() => undefined)) ?? {};
    const volumes = (Mounts ?? [])
      .filter(({ Type }) => Type === "volume")
      .map(({ Source }) => Source);
    let resultBytes = 0;
    for (const { hostPath } of run.results) resultBytes += await sizeOfTree(hostPath);
    let bytes = ownBytes + resultBytes;
    for (const path of volumes) bytes += await sizeOfTree(path);
    // Files do not show which task wrote them.
    const othersBytes = Math.min(resultBytes, run.othersBytesMax ?? 0);
    if (bytes - othersBytes > diskBytesMax(run.task))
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

async function likelyCauseOf(
  code: number,
  wasOutOfMemory: boolean,
  run: EngineRun,
): Promise<Failure | undefined> {
  const limit = formatBytes(demandOf(run.task).Memory);
  if (wasOutOfMemory)
    return failure(
      "MemoryLimit",
      `The task ran out of memory, with a limit of ${limit}`,
      "Raise Resources.Memory.",
    );
  if (code !== 0 && (await writesToFullDisk(run)))
    return diskFull(`The node's disk is full, and the task exited with code ${code}`).failure;
  if (code !== KILLED_EXIT_CODE) return undefined;
  // Podman does not always report an OOM kill.
  return failure(
    "NonZeroExit",
    `The task exited with code ${code}`,
    `The task was killed, most likely at its memory limit of ${limit}.`,
  );
}
