// QuickJS's own methods ignore the locale and its options, and sort text by code point.

import { DATE_METHODS } from "../host-interface.ts";
import { defineMethods } from "./errors.ts";
import { host } from "./host.ts";
import { lazy } from "./load-lazy.ts";

type Local = { toLocaleString(...settings: unknown[]): string } | null | undefined;

function settingsOf(locales?: unknown, options?: unknown): string {
  if (locales === undefined && options === undefined) return "{}";
  return JSON.stringify({ locales, options });
}

for (const { prototype } of [Number, BigInt])
  defineMethods(prototype, {
    toLocaleString(this: number | bigint, locales?: unknown, options?: unknown): unknown {
      const value = prototype === Number.prototype ? Number(this) : String(this);
      return host.intl("NumberFormat", settingsOf(locales, options), "format", value);
    },
  });

for (const name of DATE_METHODS)
  defineMethods(Date.prototype, {
    [name](this: Date, ...[locales, options]: unknown[]): string {
      const settings = name.includes("Locale") ? settingsOf(locales, options) : "{}";
      return host.formatDate(name, settings, Date.prototype.getTime.call(this));
    },
  });

defineMethods(String.prototype, {
  localeCompare(this: string, other: unknown, locales?: unknown, options?: unknown): unknown {
    return host.intl("Collator", settingsOf(locales, options), "compare", `${this}`, `${other}`);
  },
  toLocaleUpperCase(this: string, locales?: unknown): string {
    return host.changeCase(true, settingsOf(locales), `${this}`);
  },
  toLocaleLowerCase(this: string, locales?: unknown): string {
    return host.changeCase(false, settingsOf(locales), `${this}`);
  },
});

for (const prototype of [Array.prototype, Object.getPrototypeOf(Uint8Array.prototype)])
  defineMethods(prototype, {
    toLocaleString(this: Local[], ...settings: unknown[]): string {
      return Array.from(this, (item) => item?.toLocaleString(...settings)).join();
    },
  });

Object.defineProperty(globalThis, "Intl", {
  configurable: true,
  get: () => lazy("intl").intl,
  // A package may bring its own.
  set: (value) => defineMethods(globalThis, { Intl: value }),
});
