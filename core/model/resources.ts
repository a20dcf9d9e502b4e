import { invalid } from "./errors.ts";
import { quote } from "./wording.ts";

export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;

/** What a name costs on disk, even with nothing in it. */
export const ENTRY_COST_BYTES = 4 * KiB;

/** Cores, bytes, bytes and devices. */
export interface Resources {
  CPU: number;
  Memory: number;
  Disk: number;
  GPU: number;
}

export const NO_RESOURCES: Resources = { CPU: 0, Memory: 0, Disk: 0, GPU: 0 };

/** Reads `500m` or `1.5` as cores, cut to millicores. */
export function parseCpu(text: string): number {
  const [, amount, milli] = /^(\d{1,9}(?:\.\d*)?|\.\d+)(m?)$/.exec(compact(text)) ?? [];
  const millicores = Math.floor(milli ? Number(amount) : Number(amount) * 1000 + 1e-6);
  if (Number.isNaN(millicores) || (millicores === 0 && Number(amount) > 0)) {
    throw invalid(
      `${quote(text)} is not an amount of CPU`,
      "Write cores like 2 or 0.5, or millicores like 500m.",
    );
  }
  return millicores / 1000;
}

/** Reads `128MiB` (powers of 1024) or `1GB` (powers of 1000) as bytes. */
export function parseBytes(text: string): number {
  const [, amount, prefix, binary] =
    /^(\d+(?:\.\d*)?|\.\d+)(?:([kmgtpe])(i?))?b?$/.exec(compact(text)) ?? [];
  const power = prefix ? "kmgtpe".indexOf(prefix) + 1 : 0;
  const bytes = Math.round(Number(amount) * (binary ? 1024 : 1000) ** power);
  if (!Number.isSafeInteger(bytes)) {
    throw invalid(`${quote(text)} is not a size`, "Write it like 128MiB, 500MB or 1.5GiB.");
  }
  return bytes;
}

function compact(text: string): string {
  return text.toLowerCase().replaceAll(" ", "");
}

export function formatBytes(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

export function addResources(a: Resources, b: Resources, sign: 1 | -1 = 1): Resources {
  return {
    // Whole millicores, so that adding and taking away never drifts.
    CPU: Math.round((a.CPU + sign * b.CPU) * 1000) / 1000,
    Memory: a.Memory + sign * b.Memory,
    Disk: a.Disk + sign * b.Disk,
    GPU: a.GPU + sign * b.GPU,
  };
}

export function subtractResources(a: Resources, b: Resources): Resources {
  return addResources(a, b, -1);
}

const KINDS = ["CPU", "Memory", "Disk", "GPU"] as const;

/** The first resource of which there is too little, if any. */
export function scarceResource(
  demand: Resources,
  available: Resources,
): keyof Resources | undefined {
  return KINDS.find((kind) => demand[kind] > 0 && demand[kind] > available[kind]);
}

export function formatAmount(resources: Resources, kind: keyof Resources): string {
  const amount = resources[kind];
  return kind === "CPU" || kind === "GPU"
    ? `${amount} ${kind}`
    : `${formatBytes(amount)} of ${kind.toLowerCase()}`;
}
