import { RunError } from "../../../core/model/failure.ts";
import { STDERR, STDOUT } from "../../../core/model/frames.ts";
import { formatBytes } from "../../../core/model/resources.ts";
import { demandOf, diskBytesMax } from "../../../core/model/task.ts";
import { type Clock, sleep } from "../../../core/platform/clock.ts";
import { abortable } from "../../../core/platform/promises.ts";
import { sizeOfTree } from "../../sources/tree-size.ts";
import { type EngineRun, type Exit, STOPPED, SUSPENDED } from "../engine.ts";
import type { Containers } from "./containers.ts";
import { findDevice, type Plugged } from "./device-policy.ts";

const STOP_GRACE_SECONDS = 10;
const DEVICE_CHECK_MS = 1000;
const CHECKS_PER_DISK_CHECK = 5;

export interface Watched {
  id: string;
  devices: Plugged[];
  containers: Containers;
  clock: Clock;
}

/**
 * Follows a started container to its end, and ends it if the run's signal aborts or it breaks a limit.
 * When the agent is only shutting down, the container is left running.
 */
export async function watchContainer(run: EngineRun, watched: Watched): Promise<Exit> {
  const { id, containers } = watched;
  const leaving = new AbortController();
  let framesSeen = 0;
  const copyLog = async (follows: boolean): Promise<void> => {
    let index = 0;
    for await (const { type, bytes } of containers.logs(id, follows, leaving.signal)) {
      if (index++ < framesSeen) continue;
      framesSeen++;
      if (type === STDOUT || type === STDERR) run.write(type, bytes, { standsAlone: true });
    }
  };
  const following = copyLog(true).catch(() => {});
  // Docker may end a followed log late, or before its last lines.
  const finishLog = (): Promise<void> => copyLog(false);

  try {
    const exited = containers.wait(id, leaving.signal);
    const code = await abortable(
      Promise.race([exited, checkLimits(run, watched, leaving.signal)]),
      run.signal,
    );
    const [{ State }] = await Promise.all([containers.inspect(id), finishLog()]);
    return { code, likelyCause: State.OOMKilled ? outOfMemory(run).failure : undefined };
  } catch (error) {
    if (error === SUSPENDED) throw error;
    // If Docker itself is gone, the error says so already.
    await containers
      .stop(id, error === STOPPED ? STOP_GRACE_SECONDS : 0)
      .then(finishLog)
      .catch(() => {});
    throw error;
  } finally {
    leaving.abort();
    await following;
  }
}

/** Ends only by throwing. */
async function checkLimits(
  run: EngineRun,
  { id, devices, containers, clock }: Watched,
  signal: AbortSignal,
): Promise<never> {
  for (let checks = 1; ; checks++) {
    await sleep(clock, DEVICE_CHECK_MS, signal);
    for (const { path, identity } of devices) {
      if ((await findDevice(path))?.identity === identity) continue;
      // A container keeps the device that it started with, so only a new one can have it back.
      throw new RunError(
        "DeviceLost",
        `The device ${path} was unplugged`,
        "Check its cable and its power.",
      );
    }
    if (checks % CHECKS_PER_DISK_CHECK !== 0) continue;
    let bytes =
      (await containers.inspect(id, { withSize: true }).catch(() => undefined))?.SizeRw ?? 0;
    for (const { hostPath } of run.results) bytes += await sizeOfTree(hostPath);
    if (bytes > diskBytesMax(run.task))
      throw new RunError(
        "DiskLimit",
        `The task wrote more than ${formatBytes(diskBytesMax(run.task))}`,
        "Raise Resources.Disk.",
      );
  }
}

function outOfMemory({ task }: EngineRun): RunError {
  const message = `The task ran out of memory, with a limit of ${formatBytes(demandOf(task).Memory)}`;
  return new RunError("MemoryLimit", message, "Raise Resources.Memory.");
}
