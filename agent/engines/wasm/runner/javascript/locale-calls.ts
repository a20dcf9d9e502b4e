import { collectGarbage } from "../../../../../core/platform/runtime.ts";
import { INTL_METHODS, type LocaleCalls } from "./host-interface.ts";

type Formatter = Record<string, (a: unknown, b: unknown) => unknown>;
type Settings = { locales?: string; options?: object };

const FORMATTERS_MAX = 256;
const SETTINGS_LENGTH_MAX = 4096;
const LIST_LENGTH_MAX = 10_000;

/** QuickJS has no locale data, so the host's formats numbers and dates, and compares text. */
export function localeCalls(): LocaleCalls {
  // Making a formatter takes far longer than using it.
  const formatters = new Map<string, Formatter>();
  return {
    intl(kind, settings, method, a, b) {
      const methods = Object.hasOwn(INTL_METHODS, kind) ? INTL_METHODS[kind] : undefined;
      if (!methods?.includes(method)) throw new TypeError(`Intl has no ${kind}.${method}`);
      if (Array.isArray(a) && a.length > LIST_LENGTH_MAX)
        throw new RangeError(`Intl can format a list of at most ${LIST_LENGTH_MAX} items`);
      let formatter = formatters.get(kind + settings);
      if (!formatter) {
        const { locales, options } = parsed(settings);
        formatter = Reflect.construct(Reflect.get(Intl, kind), [locales, options]) as Formatter;
        if (formatters.size === FORMATTERS_MAX) {
          formatters.clear();
          // A formatter's data lies outside the heap, so the runtime would be slow to free it.
          collectGarbage();
        }
        formatters.set(kind + settings, formatter);
      }
      return formatter[method]?.(a, b);
    },
    formatDate: (ms) => new Date(ms).toString(),
    changeCase(toUpper, settings, text) {
      const method = toUpper ? "toLocaleUpperCase" : "toLocaleLowerCase";
      return String(text)[method](parsed(settings).locales);
    },
  };
}

function parsed(settings: string): Settings {
  if (typeof settings === "string" && settings.length <= SETTINGS_LENGTH_MAX)
    return JSON.parse(settings);
  throw new RangeError(`A locale and its options may have ${SETTINGS_LENGTH_MAX} characters`);
}
