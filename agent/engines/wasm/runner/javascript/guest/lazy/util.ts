import { missing, wrongType } from "../errors.ts";
import { nextTick, setImmediate, setTimeout } from "../event-loop.ts";
import { host } from "../host.ts";
import { format, formatWithOptions, inspect, stripVTControlCharacters } from "../inspect.ts";
import { TextDecoder, TextEncoder } from "../text.ts";
import { isDeepEqual } from "./deep-equal.ts";

type Call = (...args: unknown[]) => unknown;

const CUSTOM = Symbol.for("nodejs.util.promisify.custom");

function promisify(call: Call): Call {
  if (typeof call !== "function") throw wrongType("original", "a function", call);
  if (call === (setTimeout as Call) || call === (setImmediate as Call))
    return require("node:timers/promises")[
      call === (setTimeout as Call) ? "setTimeout" : "setImmediate"
    ];
  return (
    Reflect.get(call, CUSTOM) ??
    function (this: unknown, ...args: unknown[]) {
      return new Promise((resolve, reject) =>
        call.call(this, ...args, (error: unknown, value: unknown) =>
          error ? reject(error) : resolve(value),
        ),
      );
    }
  );
}

function callbackify(call: (...args: unknown[]) => Promise<unknown>): Call {
  return function (this: unknown, ...args) {
    const callback = args.pop() as Call;
    call.apply(this, args).then(
      (value) => nextTick(() => callback(null, value)),
      (error) =>
        nextTick(() => callback(error || new Error("Promise was rejected with falsy value"))),
    );
  };
}

function parseArgs(config: { args?: string[] } = {}): object {
  const args = config.args ?? process.argv.slice(2);
  const parsed = host.parseArgs({ ...config, args }) as { values: object };
  Object.setPrototypeOf(parsed.values, null);
  return parsed;
}

const TYPES = { Date, Map, Set, Promise, RegExp, ArrayBuffer, Uint8Array, NativeError: Error };

export const util = {
  ...missing("util", "aborted debuglog getSystemErrorName MIMEType parseEnv styleText toUSVString"),
  ...{ format, formatWithOptions, inspect, stripVTControlCharacters, TextDecoder, TextEncoder },
  parseArgs,
  callbackify,
  promisify: Object.assign(promisify, { custom: CUSTOM }),
  isDeepStrictEqual: (a: unknown, b: unknown): boolean => isDeepEqual(a, b, true),
  inherits(child: Call, parent: Call): void {
    Object.defineProperty(child, "super_", { value: parent, writable: true, configurable: true });
    Object.setPrototypeOf(child.prototype, parent.prototype);
  },
  deprecate(call: Call, message: string): Call {
    let hasWarned = false;
    return function (this: unknown, ...args) {
      if (!hasWarned) process.emitWarning(message);
      hasWarned = true;
      return new.target ? Reflect.construct(call, args) : call.apply(this, args);
    };
  },
  types: {
    ...missing(
      "util.types",
      "isAnyArrayBuffer isAsyncFunction isBoxedPrimitive isProxy isTypedArray",
    ),
    ...Object.fromEntries(
      Object.entries(TYPES).map(([name, type]) => [
        `is${name}`,
        (value: unknown) => value instanceof type,
      ]),
    ),
  },
};
