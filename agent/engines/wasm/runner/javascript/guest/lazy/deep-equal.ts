type Pair = [unknown, unknown];

const BOXES = [Date, Number, String, Boolean, BigInt, Symbol];

const tagOf = (value: unknown): string => Object.prototype.toString.call(value);

function keysOf(value: object, isStrict: boolean): (string | symbol)[] {
  if (!isStrict) return Object.keys(value);
  return Reflect.ownKeys(value).filter((key) =>
    Object.prototype.propertyIsEnumerable.call(value, key),
  );
}

/** Node's rules for `deepStrictEqual`, or for the loose `deepEqual`. */
export function isDeepEqual(first: unknown, second: unknown, isStrict: boolean): boolean {
  /** The pairs that are being compared, so that a cycle ends. */
  const open: Pair[] = [];

  function equal(a: unknown, b: unknown): boolean {
    if (Object.is(a, b)) return true;
    const objects = [a, b].filter((each) => typeof each === "object" && each !== null).length;
    // biome-ignore lint/suspicious/noDoubleEquals: The loose comparison is defined by it.
    if (objects < 2) return !isStrict && objects === 0 && a == b;
    if (isStrict && Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
    if (tagOf(a) !== tagOf(b)) return false;
    if (open.some(([left, right]) => left === a && right === b)) return true;
    open.push([a, b]);
    const result =
      sameContent(a as object, b as object) && sameProperties(a as object, b as object);
    open.pop();
    return result;
  }

  function sameContent(a: object, b: object): boolean {
    const same = (...names: string[]): boolean =>
      names.every((name) => equal(Reflect.get(a, name), Reflect.get(b, name)));
    if (Array.isArray(a)) return same("length");
    if (BOXES.some((type) => a instanceof type)) return Object.is(a.valueOf(), b.valueOf());
    if (a instanceof RegExp) return same("source", "flags", "lastIndex");
    if (a instanceof Error) return same("name", "message", "cause", "errors");
    if (a instanceof URL || a instanceof URLSearchParams) return String(a) === String(b);
    if (a instanceof DataView) return same("buffer", "byteOffset", "byteLength");
    if (a instanceof ArrayBuffer) return equal(new Uint8Array(a), new Uint8Array(b as ArrayBuffer));
    if (!(a instanceof Map || a instanceof Set)) return true;
    const rest = [...(b as Set<unknown>)];
    const take = (item: unknown): boolean => {
      const at = rest.findIndex((other) => equal(item, other));
      return at >= 0 && rest.splice(at, 1).length > 0;
    };
    return same("size") && [...a].every(take);
  }

  function sameProperties(a: object, b: object): boolean {
    const [own, others] = [keysOf(a, isStrict), new Set(keysOf(b, isStrict))];
    const matches = (key: string | symbol): boolean =>
      others.has(key) && equal(Reflect.get(a, key), Reflect.get(b, key));
    return own.length === others.size && own.every(matches);
  }

  return equal(first, second);
}
