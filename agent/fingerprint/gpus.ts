import { basename } from "node:path";
import { MiB } from "../../core/base/units.ts";
import type { Gpu, GpuVendor } from "../../core/model/gpus.ts";
import type { SystemFiles } from "./system-files.ts";

const PCI_VENDORS: Record<string, GpuVendor> = {
  "0x10de": "NVIDIA",
  "0x1002": "AMD",
  "0x8086": "Intel",
};

const NAME_LENGTH_MAX = 256;
/** `nvidia-smi` can hang on a broken driver, and the agent must start anyway. */
const DETAILS_WAIT_MS = 10_000;

export interface HostGpu extends Gpu {
  /** The device files that a container needs, unless the vendor's runtime provides them. */
  paths: string[];
}

type Found = Omit<HostGpu, "index">;

/** What systeminformation knows of one GPU. Its address lacks the domain if that is 0000. */
interface Details {
  busAddress?: string;
  model: string;
  /** In MiB. Its `vram` is no substitute, since that may be only the size of a PCI region. */
  memoryTotal?: number;
}

let known: { addresses: string; details: Details[]; hasWaited: Promise<unknown> } | undefined;

/** The GPUs that a container can be given. The kernel lists them, and systeminformation adds details. */
export async function gpusOf(files: SystemFiles): Promise<HostGpu[]> {
  const found = await findGpus(files);
  const details = await detailsOf(found.flatMap(({ pciAddress }) => pciAddress ?? []));
  return found.map((gpu, index) => {
    const { model, memoryTotal } =
      details.find(({ busAddress }) =>
        [busAddress, `0000:${busAddress}`].includes(gpu.pciAddress ?? "none"),
      ) ?? {};
    // NVIDIA's driver names its GPUs. The kernel gives only a number for the others.
    const own = gpu.vendor === "NVIDIA" ? undefined : model?.replace(/^\[AMD\/ATI\] */, "");
    const name = own ? `${gpu.vendor} ${own}` : gpu.name;
    const memoryBytes = memoryTotal ? Math.round(memoryTotal * MiB) : gpu.memoryBytes;
    return { ...gpu, index, name: name.slice(0, NAME_LENGTH_MAX), memoryBytes };
  });
}

/** systeminformation starts several programs, so it is asked once for each set of GPUs. */
async function detailsOf(pciAddresses: string[]): Promise<Details[]> {
  if (pciAddresses.length === 0) return [];
  const addresses = pciAddresses.join();
  if (known?.addresses !== addresses) {
    const asked = import("systeminformation/gpu").then(async ({ gpu }) => {
      entry.details = await gpu();
    });
    const timeout = new Promise((resolve) => setTimeout(resolve, DETAILS_WAIT_MS).unref());
    const hasWaited = Promise.race([asked.catch(() => {}), timeout]);
    const entry = { addresses, details: [] as Details[], hasWaited };
    known = entry;
  }
  const entry = known;
  await entry.hasWaited;
  return entry.details;
}

async function findGpus(files: SystemFiles): Promise<Found[]> {
  // A Jetson's GPU is on no PCI bus, and it has no nvidia-smi.
  const compatible = (await files.text("/proc/device-tree/compatible")) ?? "";
  const chip = /nvidia,(tegra\d+)/.exec(compatible)?.[1];
  if (chip) return [{ name: `NVIDIA ${chip}`, vendor: "NVIDIA", paths: [] }];

  const gpus: Found[] = [];
  for (const gpu of await files.list("/proc/driver/nvidia/gpus")) {
    const information = (await files.text(`${gpu}/information`)) ?? "";
    const model = /^Model:\s*(?:NVIDIA )?(.*)$/m.exec(information)?.[1];
    const name = `NVIDIA ${model ?? ""}`.trim();
    gpus.push({ name, vendor: "NVIDIA", pciAddress: basename(gpu).toLowerCase(), paths: [] });
  }
  // Computing needs a render node. An NVIDIA GPU also needs NVIDIA's driver, handled above.
  for (const node of await files.list("/sys/class/drm", /^renderD\d+$/)) {
    const vendor = PCI_VENDORS[(await files.text(`${node}/device/vendor`)) ?? ""];
    if (!vendor || vendor === "NVIDIA") continue;
    const hasRocm = vendor === "AMD" && (await files.list("/sys/class/kfd")).length > 0;
    const uevent = (await files.text(`${node}/device/uevent`)) ?? "";
    gpus.push({
      name: `${vendor} ${(await files.text(`${node}/device/device`)) ?? ""}`.trim(),
      vendor,
      memoryBytes: (await files.number(`${node}/device/mem_info_vram_total`)) || undefined,
      pciAddress: /^PCI_SLOT_NAME=(\S{1,32})$/m.exec(uevent)?.[1],
      paths: [`/dev/dri/${basename(node)}`, ...(hasRocm ? ["/dev/kfd"] : [])],
    });
  }
  return gpus;
}
