import type { CustomResources } from "../../agent/fingerprint/custom-resources.ts";
import { invalid } from "../../core/base/errors.ts";
import { parseBytes, parseCpu } from "../../core/base/units.ts";
import {
  BUILT_IN_KINDS,
  CUSTOM_COUNT_MAX,
  CUSTOM_KINDS_MAX,
  CUSTOM_NAME,
  CUSTOM_NAME_HINT,
  isBuiltIn,
  type Resources,
} from "../../core/model/resources.ts";
import { wholeNumberUpTo } from "./flag-values.ts";

const LIMIT_HINT = "Write it like cpu=8, memory=16GiB, disk=1TB, gpu=2 or tpu=1.";
const RESOURCE_HINT =
  "Give a count, like tpu=2, or repeat the flag for each device, like tpu=/dev/apex_0.";

/** Applies changes such as `cpu=8`, `tpu=1`, `cpu=none` and `none` to limits on resources. */
export function withLimits(before: Partial<Resources>, changes: string[]): Partial<Resources> {
  const { Custom, ...builtIn } = before;
  const limits = new Map(Object.entries({ ...builtIn, ...Custom }));
  for (const change of changes) {
    if (/^none$/i.test(change)) limits.clear();
    else {
      const { kind, amount } = parseLimit(change);
      if (amount === undefined) limits.delete(kind);
      else limits.set(kind, amount);
    }
  }
  const custom = [...limits].filter(([kind]) => !isBuiltIn(kind));
  if (custom.length > CUSTOM_KINDS_MAX) throw tooMany();
  return {
    ...Object.fromEntries([...limits].filter(([kind]) => isBuiltIn(kind))),
    ...(custom.length > 0 && { Custom: Object.fromEntries(custom) }),
  };
}

export function checkLimit(change: string, earlier: string[]): string {
  withLimits({}, [...earlier, change]);
  return change;
}

function parseLimit(change: string): { kind: string; amount: number | undefined } {
  const [, typed = "", amount = ""] = /^([\w-]+)=(.+)$/.exec(change) ?? [];
  const name = typed.toLowerCase();
  const kind = BUILT_IN_KINDS.find((each) => each.toLowerCase() === name) ?? name;
  if (/^none$/i.test(amount) && (isBuiltIn(kind) || CUSTOM_NAME.test(kind)))
    return { kind, amount: undefined };
  if (kind === "CPU") return { kind, amount: parseCpu(amount) };
  if (kind === "Memory" || kind === "Disk") return { kind, amount: Math.floor(parseBytes(amount)) };
  // A slip such as `cpus=8` or `mem=1` would otherwise limit a resource that no node has.
  const isCustom = CUSTOM_NAME.test(kind) && !/^(cpus|cores|gpus|mem|ram|disks)$/.test(kind);
  if (kind !== "GPU" && !(isCustom && /^\d+$/.test(amount)))
    throw invalid("not a limit", LIMIT_HINT);
  return { kind, amount: wholeNumberUpTo(CUSTOM_COUNT_MAX)(amount) };
}

/** Reads an agent's `--resource` flags. */
export function parseResources(pairs: string[]): CustomResources {
  const resources = new Map<string, number | string[]>();
  const seen = new Set<string>();
  for (const pair of pairs) {
    const [, typed, value = ""] = /^([^=]+)=(.+)$/.exec(pair) ?? [];
    if (typed === undefined) throw invalid(`--resource ${pair} is not NAME=COUNT`, RESOURCE_HINT);
    if (!CUSTOM_NAME.test(typed))
      throw invalid(`--resource ${pair} has no usable name`, CUSTOM_NAME_HINT);
    const name = typed.toLowerCase();
    const earlier = resources.get(name);
    const paths = value.split(",").map((path) => path.trim());
    const isCount = /^\d+$/.test(value);
    if (!isCount && !paths.every((path) => /^\/[^*]+$/.test(path)))
      throw invalid(`--resource ${pair} has neither a count nor a device's path`, RESOURCE_HINT);
    if (earlier !== undefined && (isCount || typeof earlier === "number"))
      throw invalid(`--resource ${name} is given twice`, RESOURCE_HINT);
    for (const path of isCount ? [] : paths) {
      if (seen.has(path))
        throw invalid(`--resource names ${path} twice`, "A device belongs to one resource.");
      seen.add(path);
    }
    resources.set(
      name,
      isCount
        ? wholeNumberUpTo(CUSTOM_COUNT_MAX)(value)
        : [...((earlier as string[]) ?? []), ...paths],
    );
  }
  if (resources.size > CUSTOM_KINDS_MAX) throw tooMany();
  return resources;
}

/** The earlier flags count too, so that `agent install` can't store a list that the agent would refuse. */
export function checkResource(pair: string, earlier: string[]): string {
  parseResources([...earlier, pair]);
  return pair;
}

function tooMany(): Error {
  return invalid(`There are more than ${CUSTOM_KINDS_MAX} custom resources`, "Use fewer.");
}
