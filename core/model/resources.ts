import { formatBytes } from "../base/units.ts";

/** How many there are of each thing. A count of 0 is left out, except in a quota or a node's capacity. */
export type Counts = Readonly<Record<string, number>>;

/** Cores, bytes, bytes and devices. */
export interface Resources {
  CPU: number;
  Memory: number;
  Disk: number;
  GPU: number;
  /** The resources that nodes' owners have named, such as `tpu`. */
  Custom?: Counts;
}

/** What an execution holds on its node. Quotas count only its resources. */
export interface Reservation extends Resources {
  /** How many Wasm runners it may use at once. Each takes some of the node's memory for itself. */
  runners?: number;
  /** How many of its GPUs must match each filter, by the filter's JSON. */
  gpuFilters?: Counts;
}

export const NO_RESOURCES: Resources = { CPU: 0, Memory: 0, Disk: 0, GPU: 0 };

export const BUILT_IN_KINDS = ["CPU", "Memory", "Disk", "GPU"] as const;
export type BuiltInKind = (typeof BUILT_IN_KINDS)[number];

/** A custom resource's name is in lower case, so it is never a built-in kind. */
export const CUSTOM_NAME = /^(?!(cpu|memory|disk|gpu|none)$)[a-z][a-z0-9-]{0,31}$/i;
export const CUSTOM_NAME_HINT =
  "Use up to 32 letters, digits and dashes, like tpu. The names cpu, memory, disk, gpu and none are taken.";
export const CUSTOM_KINDS_MAX = 16;
export const CUSTOM_COUNT_MAX = 1_000_000;

/** The built-in kinds, and the custom kinds that these amounts name. */
export function kindsOf({ Custom }: Partial<Resources>): readonly string[] {
  return Custom ? [...BUILT_IN_KINDS, ...Object.keys(Custom)] : BUILT_IN_KINDS;
}

export function isBuiltIn(kind: string): kind is BuiltInKind {
  return kind === "CPU" || kind === "Memory" || kind === "Disk" || kind === "GPU";
}

/** The amount of one kind, or `absent` if none is given. */
export function amountOf(amounts: Partial<Resources>, kind: string, absent = 0): number {
  return (isBuiltIn(kind) ? amounts[kind] : countOf(amounts.Custom, kind)) ?? absent;
}

function countOf(counts: Counts | undefined, key: string): number | undefined {
  return counts && Object.hasOwn(counts, key) ? counts[key] : undefined;
}

type Combine = (a: number, b: number) => number;

/** Combines two sets of counts, key by key. Returns nothing if every result is 0. */
export function combineCounts(
  a: Counts | undefined,
  b: Counts | undefined,
  combine: Combine,
): Counts | undefined {
  if (!a && !b) return undefined;
  const entries = Object.keys({ ...a, ...b })
    .map((key) => [key, combine(countOf(a, key) ?? 0, countOf(b, key) ?? 0)] as const)
    .filter(([, count]) => count !== 0);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** Combines two amounts of resources, kind by kind. */
export function combineResources(a: Resources, b: Resources, combine: Combine): Resources {
  const combined: Resources = {
    CPU: combine(a.CPU, b.CPU),
    Memory: combine(a.Memory, b.Memory),
    Disk: combine(a.Disk, b.Disk),
    GPU: combine(a.GPU, b.GPU),
  };
  const Custom = combineCounts(a.Custom, b.Custom, combine);
  if (Custom) combined.Custom = Custom;
  return combined;
}

const plus: Combine = (a, b) => a + b;
const minus: Combine = (a, b) => a - b;

export function addCounts(
  a: Counts | undefined,
  b: Counts | undefined,
  sign: 1 | -1 = 1,
): Counts | undefined {
  return combineCounts(a, b, sign > 0 ? plus : minus);
}

export function addResources(a: Resources, b: Resources, sign: 1 | -1 = 1): Resources {
  const sum: Resources = {
    CPU: a.CPU + sign * b.CPU,
    Memory: a.Memory + sign * b.Memory,
    Disk: a.Disk + sign * b.Disk,
    GPU: a.GPU + sign * b.GPU,
  };
  const Custom = addCounts(a.Custom, b.Custom, sign);
  if (Custom) sum.Custom = Custom;
  return inMillicores(sum);
}

/** CPU is rounded to millicores, so that adding and subtracting never drifts. */
function inMillicores(resources: Resources): Resources {
  resources.CPU = Math.round(resources.CPU * 1000) / 1000;
  return resources;
}

export function sumResources(all: Iterable<Resources>): Resources {
  let sum = NO_RESOURCES;
  for (const each of all) sum = addResources(sum, each);
  return sum;
}

export function subtractResources(a: Resources, b: Resources): Resources {
  return addResources(a, b, -1);
}

export function multiplyResources(resources: Resources, factor: number): Resources {
  return inMillicores(combineResources(resources, NO_RESOURCES, (amount) => amount * factor));
}

/** How far `a` exceeds `b` in each kind, or 0 where it does not. */
export function excessOver(a: Resources, b: Resources): Resources {
  return inMillicores(combineResources(a, b, (own, other) => Math.max(0, own - other)));
}

/** The first kind of which there is too little, if any. `absent` is the amount of a kind that is not given. */
export function scarceResource(
  demand: Resources,
  available: Partial<Resources>,
  absent = 0,
): string | undefined {
  // Every node of a search is checked, and a loop over the kinds takes several times as long.
  const { CPU, Memory, Disk, GPU, Custom } = demand;
  if (CPU > 0 && CPU > (available.CPU ?? absent)) return "CPU";
  if (Memory > 0 && Memory > (available.Memory ?? absent)) return "Memory";
  if (Disk > 0 && Disk > (available.Disk ?? absent)) return "Disk";
  if (GPU > 0 && GPU > (available.GPU ?? absent)) return "GPU";
  return (
    Custom &&
    Object.keys(Custom).find((name) => amountOf(demand, name) > amountOf(available, name, absent))
  );
}

export function formatAmount(amounts: Partial<Resources>, kind: string): string {
  const amount = amountOf(amounts, kind);
  return kind === "Memory" || kind === "Disk"
    ? `${formatBytes(amount)} of ${kind.toLowerCase()}`
    : `${amount} ${kind}`;
}

/** Each amount that is given, even one of 0. */
export function formatResources(amounts: Partial<Resources>): string {
  return kindsOf(amounts)
    .filter((kind) => !isBuiltIn(kind) || amounts[kind] !== undefined)
    .map((kind) => formatAmount(amounts, kind))
    .join(", ");
}

/** A form that fits a table's cell: without disk, and without amounts of 0. */
export function formatCompute(amounts: Partial<Resources>): string {
  const parts = kindsOf(amounts)
    .filter((kind) => kind !== "Disk" && amountOf(amounts, kind) > 0)
    .map((kind) =>
      kind === "Memory" ? formatBytes(amountOf(amounts, kind)) : formatAmount(amounts, kind),
    );
  return parts.join(", ") || "none";
}
