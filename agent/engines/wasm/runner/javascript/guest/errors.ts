/** An error with a `code`, as Node's have. */
export function codedError(type: ErrorConstructor, code: string, message: string): Error {
  return Object.assign(new type(message), { code });
}

export function wrongType(name: string, expected: string, value: unknown): Error {
  const message = `The "${name}" argument must be ${expected}, not ${value === null ? "null" : typeof value}`;
  return codedError(TypeError, "ERR_INVALID_ARG_TYPE", message);
}

export function outOfRange(message: string): Error {
  return codedError(RangeError, "ERR_OUT_OF_RANGE", message);
}

export function abortError(cause: unknown): Error {
  const error = new Error("The operation was aborted", { cause });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}

export function unsupported(what: string): Error {
  const message = `A script can't use ${what}. See docs/reference/javascript.md for what it can use.`;
  return codedError(Error, "ERR_NOT_SUPPORTED", message);
}

/** Functions that throw an error with their own name. QuickJS would say only "not a function". */
export function missing(owner: string, names: string): Record<string, () => never> {
  const entries = names.split(/\s+/).map((name) => {
    // Some of the names are classes, and `new` can't call an arrow function.
    function missingFunction(): never {
      throw unsupported(`${owner}.${name}`);
    }
    return [name, missingFunction];
  });
  return Object.fromEntries(entries);
}

/** Adds or replaces methods that are not enumerable, as a class's own are. */
export function defineMethods(target: object, methods: object): void {
  for (const [name, value] of Object.entries(methods))
    Object.defineProperty(target, name, { value, writable: true, configurable: true });
}

/** Throws if one of the options is set, since ignoring it would give a wrong result. */
export function refuseOptions(call: string, options: unknown, ...names: string[]): void {
  const name = options ? names.find((each) => Reflect.get(Object(options), each)) : undefined;
  if (name) throw unsupported(`the option ${name} of ${call}`);
}
