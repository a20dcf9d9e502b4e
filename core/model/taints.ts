import type { Labels } from "./selectors.ts";

/** They keep new work off the node, send it elsewhere if it fits there, and also stop the work that runs. */
export const TAINT_EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"] as const;
export type TaintEffect = (typeof TAINT_EFFECTS)[number];
export const DEFAULT_TAINT_EFFECT: TaintEffect = "NoSchedule";

export interface Taints {
  taints?: Labels;
  /** By key, the effects other than the default. */
  taintEffects?: Record<string, TaintEffect>;
}

/** Lets a job onto nodes with that taint. Without a value or an effect, any will do. */
export interface Toleration {
  Key: string;
  Value?: string;
  Effect?: TaintEffect;
}

export function effectOf({ taintEffects = {} }: Taints, key: string): TaintEffect {
  return (Object.hasOwn(taintEffects, key) && taintEffects[key]) || DEFAULT_TAINT_EFFECT;
}

/** The first taint with this effect that the job does not tolerate, as `key=value:Effect`. */
export function untolerated(
  node: Taints | undefined,
  tolerations: readonly Toleration[] = [],
  effect: TaintEffect = DEFAULT_TAINT_EFFECT,
): string | undefined {
  if (!node?.taints) return undefined;
  const found = Object.entries(node.taints).find(
    ([key, value]) =>
      effectOf(node, key) === effect &&
      !tolerations.some(
        ({ Key, Value = value, Effect = effect }) =>
          Key === key && Value === value && Effect === effect,
      ),
  );
  return found && formatTaint(...found, effect);
}

function formatTaint(key: string, value: string, effect: TaintEffect): string {
  const pair = value === "" ? key : `${key}=${value}`;
  return effect === DEFAULT_TAINT_EFFECT ? pair : `${pair}:${effect}`;
}

export function listTaints(node: Taints): string[] {
  return Object.entries(node.taints ?? {}).map(([key, value]) =>
    formatTaint(key, value, effectOf(node, key)),
  );
}

/** A node's taints, from the fields of the API's reply. */
export function formatTaints(node: {
  Taints: Labels;
  TaintEffects?: Taints["taintEffects"];
}): string {
  return listTaints({ taints: node.Taints, taintEffects: node.TaintEffects }).join(" ");
}
