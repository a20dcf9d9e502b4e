import { refuseOptions } from "../errors.ts";

const ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
const UNCLONEABLE = [Promise, WeakMap, WeakSet, WeakRef, URL, URLSearchParams];

/** The global `structuredClone`. */
export function clone(root: unknown, options?: object): unknown {
  refuseOptions("structuredClone", options, "transfer");
  const copies = new Map<unknown, object>();

  function copyOf(value: unknown): unknown {
    const isPlain = typeof value !== "function" && typeof value !== "symbol";
    if (isPlain && (typeof value !== "object" || value === null)) return value;
    if (!isPlain || UNCLONEABLE.some((type) => value instanceof type))
      throw new DOMException(`${String(value)} could not be cloned.`, "DataCloneError");
    const known = copies.get(value);
    if (known) return known;
    const special = emptyCopyOf(value);
    const copy = special ?? (Array.isArray(value) ? new Array(value.length) : {});
    copies.set(value, copy);
    const copyProperty = (key: string, enumerable: boolean): void => {
      const item = copyOf(Reflect.get(value, key));
      Object.defineProperty(copy, key, {
        value: item,
        enumerable,
        writable: true,
        configurable: true,
      });
    };
    if (value instanceof Map)
      for (const [key, item] of value) (copy as typeof value).set(copyOf(key), copyOf(item));
    else if (value instanceof Set)
      for (const item of value) (copy as typeof value).add(copyOf(item));
    else if (value instanceof Error)
      for (const key of "cause" in value ? ["stack", "cause"] : ["stack"]) copyProperty(key, false);
    else if (!special) for (const key of Object.keys(value)) copyProperty(key, true);
    return copy;
  }

  /** Returns nothing for an array or an ordinary object, whose properties are all there is to copy. */
  function emptyCopyOf(value: object): object | undefined {
    if (value instanceof Map) return new Map();
    if (value instanceof Set) return new Set();
    if (value instanceof Date) return new Date(value.getTime());
    if (value instanceof RegExp) return new RegExp(value);
    if (value instanceof ArrayBuffer) return value.slice(0);
    if (value instanceof Error)
      return new (ERRORS.find(({ name }) => name === value.name) ?? Error)(value.message);
    if ([Number, String, Boolean, BigInt].some((type) => value instanceof type))
      return Object(value.valueOf());
    if (!ArrayBuffer.isView(value)) return undefined;
    // A Buffer becomes a plain Uint8Array.
    const type = Reflect.get(globalThis, Reflect.get(value, Symbol.toStringTag));
    const length = Reflect.get(value, "length") ?? value.byteLength;
    return new type(copyOf(value.buffer), value.byteOffset, length);
  }

  return copyOf(root);
}
