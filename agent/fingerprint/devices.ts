import { basename } from "node:path";
import type { Devices } from "../../core/model/node.ts";
import type { SystemFiles } from "./system-files.ts";

const PCI_VENDORS: Record<string, string> = {
  "0x10de": "NVIDIA",
  "0x1002": "AMD",
  "0x8086": "Intel",
};

/** A Pi has a dozen video devices with no camera attached: its codecs and its image processor. */
const NOT_A_CAMERA = /codec|isp|rpivid|hevc|[ed][ne]coder/i;

const DEVICES_MAX = 32;

export interface Gpu {
  /** The name, which starts with the vendor. */
  name: string;
  /** NVIDIA GPUs come first, so their index is also their number in NVIDIA's driver. */
  index: number;
  /** The device files that a container needs, unless the vendor's runtime provides them. */
  paths: string[];
}

/** Lists the attached devices. It starts no program, so it is cheap enough to run every minute. */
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

export async function gpusOf(files: SystemFiles): Promise<Gpu[]> {
  // A Jetson's GPU is on no PCI bus, and it has no nvidia-smi.
  const compatible = (await files.text("/proc/device-tree/compatible")) ?? "";
  const chip = /nvidia,(tegra\d+)/.exec(compatible)?.[1];
  if (chip) return [{ name: `NVIDIA ${chip}`, index: 0, paths: [] }];

  const gpus: Gpu[] = [];
  for (const gpu of await files.list("/proc/driver/nvidia/gpus")) {
    const model = /^Model:\s*(?:NVIDIA )?(.*)$/m.exec(
      (await files.text(`${gpu}/information`)) ?? "",
    )?.[1];
    gpus.push({ name: `NVIDIA ${model ?? ""}`.trim(), index: gpus.length, paths: [] });
  }
  // Computing needs a render node. An NVIDIA GPU also needs NVIDIA's driver, handled above.
  for (const node of await files.list("/sys/class/drm", /^renderD\d+$/)) {
    const vendor = PCI_VENDORS[(await files.text(`${node}/device/vendor`)) ?? ""];
    if (!vendor || vendor === "NVIDIA") continue;
    const name = `${vendor} ${(await files.text(`${node}/device/device`)) ?? ""}`.trim();
    const hasRocm = vendor === "AMD" && (await files.list("/sys/class/kfd")).length > 0;
    gpus.push({
      name,
      index: gpus.length,
      paths: [`/dev/dri/${basename(node)}`, ...(hasRocm ? ["/dev/kfd"] : [])],
    });
  }
  return gpus;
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
