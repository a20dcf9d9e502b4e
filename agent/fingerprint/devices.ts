import { basename } from "node:path";
import type { Devices } from "../../core/model/node.ts";
import { gpusOf } from "./gpus.ts";
import type { SystemFiles } from "./system-files.ts";

/** A Pi has a dozen video devices with no camera attached: its codecs and its image processor. */
const NOT_A_CAMERA = /codec|isp|rpivid|hevc|[ed][ne]coder/i;

const DEVICES_MAX = 32;

/** Lists the attached devices. It starts programs only for a new GPU, so it can run every minute. */
export async function readDevices(files: SystemFiles): Promise<Devices> {
  const [board, gpus, cameras, serialPorts] = await Promise.all([
    boardOf(files),
    gpusOf(files),
    camerasOf(files),
    serialPortsOf(files),
  ]);
  const capped = (items: string[]): string[] =>
    items.slice(0, DEVICES_MAX).map((item) => item.slice(0, 256));
  return {
    board: board.slice(0, 256),
    gpus: capped(gpus.map(({ name }) => name)),
    ...(gpus.length > 0 && {
      gpuDetails: gpus.slice(0, DEVICES_MAX).map(({ paths: _, ...gpu }) => gpu),
    }),
    cameras: capped(cameras),
    serialPorts: capped(serialPorts),
  };
}

async function boardOf(files: SystemFiles): Promise<string> {
  return (
    (await files.text("/proc/device-tree/model")) ??
    (await files.text("/sys/class/dmi/id/product_name")) ??
    ""
  );
}

async function camerasOf(files: SystemFiles): Promise<string[]> {
  const cameras: string[] = [];
  for (const device of await files.list("/sys/class/video4linux", /^video\d+$/)) {
    // A USB camera has a second device, with index 1, for its metadata.
    const isFirst = ((await files.number(`${device}/index`)) ?? 0) === 0;
    if (isFirst && !NOT_A_CAMERA.test((await files.text(`${device}/name`)) ?? ""))
      cameras.push(`/dev/${basename(device)}`);
  }
  return cameras;
}

/** `ttyS` is left out: PCs list dozens of them whether or not a port is there. */
async function serialPortsOf(files: SystemFiles): Promise<string[]> {
  return (await files.list("/sys/class/tty", /^tty(USB|ACM|AMA|THS)\d+$/)).map(
    (port) => `/dev/${basename(port)}`,
  );
}
