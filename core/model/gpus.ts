import { listSome, plural } from "../base/messages.ts";
import { formatBytes } from "../base/units.ts";
import type { Counts } from "./resources.ts";

export const GPU_VENDORS = ["NVIDIA", "AMD", "Intel"] as const;
export type GpuVendor = (typeof GPU_VENDORS)[number];

export interface Gpu {
  /** NVIDIA GPUs come first, so their index is also their number in NVIDIA's driver. */
  index: number;
  /** The name, which starts with the vendor. */
  name: string;
  vendor: string;
  /** Absent if it is unknown, or if the GPU shares the system's memory. */
  memoryBytes?: number;
  pciAddress?: string;
}

/** What a task asks of each of its GPUs. An empty filter matches every GPU. */
export interface GpuFilter {
  vendor?: string;
  model?: string;
  memoryBytesMin?: number;
}

/** How many GPUs are asked for, and how many of those have each filter. */
interface GpuDemand {
  GPU: number;
  gpuFilters?: Counts;
}

const NO_FILTER = "{}";

/** A model matches whole words of the name, so that `A10` is not taken for `A100`. */
export function matchesGpu(gpu: Gpu, { vendor, model, memoryBytesMin = 0 }: GpuFilter): boolean {
  const wordsOf = (text: string): string =>
    ` ${text
      .toLowerCase()
      .match(/[a-z\d]+/g)
      ?.join(" ")} `;
  return (
    (vendor === undefined || vendor === gpu.vendor) &&
    (model === undefined || wordsOf(gpu.name).includes(wordsOf(model))) &&
    (gpu.memoryBytes ?? 0) >= memoryBytesMin
  );
}

/** The `gpuFilters` of a task that asks for this many GPUs. */
export function countedFilter(filter: GpuFilter, count: number): Counts | undefined {
  const key = JSON.stringify(filter);
  return key === NO_FILTER ? undefined : { [key]: count };
}

/**
 * Describes a request that may find no GPU, such as "1 GPU by AMD". Each task takes the first free GPU
 * that it matches when it starts, so a request must be met whichever GPUs the others have taken.
 */
export function unmetGpuRequest(
  gpus: readonly Gpu[],
  { GPU, gpuFilters }: GpuDemand,
): string | undefined {
  if (!gpuFilters) return undefined;
  const filtered = Object.values(gpuFilters).reduce((sum, count) => sum + count, 0);
  const requests = Object.entries({ ...gpuFilters, [NO_FILTER]: GPU - filtered })
    .filter(([, count]) => count > 0)
    .map(([key, count]) => {
      const filter = JSON.parse(key) as GpuFilter;
      return { filter, count, matching: gpus.filter((gpu) => matchesGpu(gpu, filter)) };
    });
  const unmet = requests.find((own) => {
    const takenAtWorst = requests
      .filter((other) => other !== own)
      .map(({ count, matching }) =>
        Math.min(count, matching.filter((gpu) => own.matching.includes(gpu)).length),
      );
    return takenAtWorst.reduce((left, taken) => left - taken, own.matching.length) < own.count;
  });
  return unmet && describeRequest(unmet.count, unmet.filter);
}

function describeRequest(count: number, { vendor, model, memoryBytesMin }: GpuFilter): string {
  const parts = [
    plural(count, "GPU"),
    vendor && `by ${vendor}`,
    model && `of the model ${model}`,
    memoryBytesMin && `with at least ${formatBytes(memoryBytesMin)}`,
  ];
  return parts.filter(Boolean).join(" ");
}

export function describeGpus(gpus: readonly Pick<Gpu, "name" | "memoryBytes">[]): string {
  const names = gpus.map(
    ({ name, memoryBytes }) =>
      `${name} (${memoryBytes ? formatBytes(memoryBytes) : "memory unknown"})`,
  );
  return listSome(names, 8);
}
