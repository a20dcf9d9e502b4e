import { formatBytes } from "../base/units.ts";

/** Cores, bytes, bytes and devices. */
export interface Resources {
  CPU: number;
  Memory: number;
  Disk: number;
  GPU: number;
}

/** What an execution holds on its node. Quotas count only its resources. */
export interface Reservation extends Resources {
  /** How many Wasm runners it may use at once. Each takes some of the node's memory for itself. */
  runners?: number;
}

export const NO_RESOURCES: Resources = { CPU: 0, Memory: 0, Disk: 0, GPU: 0 };

export function addResources(a: Resources, b: Resources, sign: 1 | -1 = 1): Resources {
  return {
    // CPU is rounded to millicores, so that adding and subtracting never drifts.
    CPU: Math.round((a.CPU + sign * b.CPU) * 1000) / 1000,
    Memory: a.Memory + sign * b.Memory,
    Disk: a.Disk + sign * b.Disk,
    GPU: a.GPU + sign * b.GPU,
  };
}

export function sumResources(all: Iterable<Resources>): Resources {
  let sum = NO_RESOURCES;
  for (const each of all) sum = addResources(sum, each);
  return sum;
}

export function subtractResources(a: Resources, b: Resources): Resources {
  return addResources(a, b, -1);
}

export const RESOURCE_KINDS = ["CPU", "Memory", "Disk", "GPU"] as const;

/** The first resource of which there is too little, if any. */
export function scarceResource(
  demand: Resources,
  available: Resources,
): keyof Resources | undefined {
  return RESOURCE_KINDS.find((kind) => demand[kind] > 0 && demand[kind] > available[kind]);
}

export function formatAmount(resources: Resources, kind: keyof Resources): string {
  const amount = resources[kind];
  return kind === "CPU" || kind === "GPU"
    ? `${amount} ${kind}`
    : `${formatBytes(amount)} of ${kind.toLowerCase()}`;
}

/** Each amount that is given, even one of 0. */
export function formatResources(amounts: Partial<Resources>): string {
  return RESOURCE_KINDS.filter((kind) => amounts[kind] !== undefined)
    .map((kind) => formatAmount({ ...NO_RESOURCES, ...amounts }, kind))
    .join(", ");
}

/** A form that fits a table's cell: without disk, and without amounts of 0. */
export function formatCompute({ CPU, Memory, GPU }: Partial<Resources>): string {
  const parts = [CPU && `${CPU} CPU`, Memory && formatBytes(Memory), GPU && `${GPU} GPU`];
  return parts.filter(Boolean).join(", ") || "none";
}
