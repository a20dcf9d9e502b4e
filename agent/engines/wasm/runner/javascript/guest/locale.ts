// QuickJS's own methods ignore the locale and its options, and sort text by code point.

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

const DATE = { year: "numeric", month: "numeric", day: "numeric" };
const TIME = { hour: "numeric", minute: "numeric", second: "numeric" };
const DATE_OPTIONS = [...Object.keys(DATE), "weekday", "dateStyle"];
const TIME_OPTIONS = [...Object.keys(TIME), "dayPeriod", "fractionalSecondDigits", "timeStyle"];

// The host's own methods would make a new formatter for each call.
for (const [name, defaults, choices] of [
  ["toLocaleString", { ...DATE, ...TIME }, [...DATE_OPTIONS, ...TIME_OPTIONS]],
  ["toLocaleDateString", DATE, DATE_OPTIONS],
  ["toLocaleTimeString", TIME, TIME_OPTIONS],
] as const)
  defineMethods(Date.prototype, {
    [name](this: Date, locales?: unknown, given: Record<string, unknown> = {}): unknown {
      if (Number.isNaN(this.getTime())) return "Invalid Date";
      const isChosen = choices.some((option) => given[option] !== undefined);
      const settings = settingsOf(locales, isChosen ? given : { ...given, ...defaults });
      return host.intl("DateTimeFormat", settings, "format", this.getTime());
    },
  });

const { getTime } = Date.prototype;
defineMethods(Date.prototype, {
  toString(this: Date): string {
    return host.formatDate(getTime.call(this));
  },
  toTimeString(this: Date): string {
    return host.formatDate(getTime.call(this)).replace(/^(\S+ ){4}/, "");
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
