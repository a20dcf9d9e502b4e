import type { Labels } from "./selectors.ts";

/** Lets a job onto nodes with that taint. Without a value, any value will do. */
export interface Toleration {
  Key: string;
  Value?: string;
}

/** The first taint that keeps the job off the node, as `key=value`. */
export function untolerated(
  taints: Labels,
  tolerations: readonly Toleration[],
): string | undefined {
  const found = Object.entries(taints).find(
    ([key, value]) => !tolerations.some(({ Key, Value = value }) => Key === key && Value === value),
  );
  return found && formatTaint(found);
}

function formatTaint([key, value]: [string, string]): string {
  return value === "" ? key : `${key}=${value}`;
}

export function formatTaints(taints: Labels): string {
  return Object.entries(taints).map(formatTaint).join(" ");
}
