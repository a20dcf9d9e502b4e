import { INTL_METHODS } from "../../host-interface.ts";
import { defineMethods, missing } from "../errors.ts";
import { host } from "../host.ts";

/** A date crosses to the host as its time, and a `BigInt` as its digits. */
function sendable(value: unknown): unknown {
  if (value instanceof Date) return value.getTime();
  if (typeof value === "bigint") return String(value);
  return typeof value === "object" && value && Symbol.iterator in value
    ? [...(value as Iterable<unknown>)]
    : value;
}

function formatterType(kind: string, methods: string[]): object {
  // Scripts call these with and without `new`.
  function Formatter(locales?: unknown, options?: unknown): object {
    const settings = JSON.stringify({ locales, options });
    const formatter = Object.create(Formatter.prototype);
    for (const name of methods)
      defineMethods(formatter, {
        [name]: (a?: unknown, b?: unknown) =>
          host.intl(kind, settings, name, sendable(a), sendable(b)),
      });
    // A bad locale or option fails here, as in Node.
    formatter.resolvedOptions();
    return formatter;
  }
  return Object.assign(Formatter, missing(`Intl.${kind}`, "supportedLocalesOf"));
}

export const intl = {
  ...missing("Intl", "getCanonicalLocales Locale Segmenter supportedValuesOf"),
  ...Object.fromEntries(
    Object.entries(INTL_METHODS).map(([kind, methods]) => [kind, formatterType(kind, methods)]),
  ),
};
