export interface Difference {
  path: PropertyKey[];
  before: unknown;
  after: unknown;
}

/**
 * The orchestrator derives this field from a module, so it is no part of what the user asked for. A
 * spec that another version of Dunlin stored may lack it, or list other features for the same module.
 */
const isDerived = (path: PropertyKey[]): boolean =>
  path.at(-1) === "WasmFeatures" && path.at(-2) === "Params";

/** Where two job specs, or the same part of two specs, differ. */
export function differences(
  before: unknown,
  after: unknown,
  path: PropertyKey[] = [],
): Difference[] {
  if (isDerived(path)) return [];
  if (typeof before !== "object" || typeof after !== "object" || before === null || after === null)
    return before === after ? [] : [{ path, before, after }];
  const [left, right] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return [...new Set([...left.keys(), ...right.keys()])].flatMap((key) =>
    differences(left.get(key), right.get(key), [
      ...path,
      Array.isArray(before) ? Number(key) : key,
    ]),
  );
}
