export interface Difference {
  path: PropertyKey[];
  before: unknown;
  after: unknown;
}

/** Where two JSON values differ. */
export function differences(
  before: unknown,
  after: unknown,
  path: PropertyKey[] = [],
): Difference[] {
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

/** As a diff shows one. A side that lacks the field has no line. */
export function linesOfDifference(path: string, before: unknown, after: unknown): string[] {
  const line = (sign: string, value: unknown): string[] =>
    value === undefined ? [] : [`${sign} ${path}: ${JSON.stringify(value)}`];
  return [...line("-", before), ...line("+", after)];
}
