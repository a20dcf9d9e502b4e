import { EventEmitter } from "events";
import {
  type BuiltinModule,
  builtinModuleOf,
  unsupportedImport,
} from "../../../../../../core/model/task/engines/javascript.ts";
import { PATH_FUNCTIONS } from "../host-interface.ts";
import { Buffer } from "./buffer.ts";
import { console } from "./console.ts";
import { clearTimer, setImmediate, setInterval, setTimeout } from "./event-loop.ts";
import { fs, promises } from "./fs.ts";
import { codedError, host } from "./host.ts";
import { format, formatWithOptions, inspect } from "./inspect.ts";
import { process } from "./process.ts";
import { createInterface, Interface } from "./readline.ts";
import { TextDecoder, TextEncoder } from "./text.ts";
import { fileURLToPath, pathToFileURL, URL, URLSearchParams } from "./url.ts";

type Call = (...args: unknown[]) => unknown;

export const timers = {
  setTimeout,
  setInterval,
  setImmediate,
  clearTimeout: clearTimer,
  clearInterval: clearTimer,
  clearImmediate: clearTimer,
};

const timerPromises = {
  setTimeout: (ms?: number, value?: never) =>
    new Promise((resolve) => setTimeout(resolve, ms, value as never)),
  setImmediate: (value?: never) => new Promise((resolve) => setImmediate(resolve, value as never)),
};

const path: Record<string, unknown> = { sep: "/", delimiter: ":" };
for (const name of PATH_FUNCTIONS)
  path[name] = (...args: unknown[]) =>
    host.path(name, name === "basename" && args[1] === undefined ? args.slice(0, 1) : args);
path.posix = path;

function promisify(call: Call): Call {
  if (call === (setTimeout as Call)) return timerPromises.setTimeout as Call;
  return function (this: unknown, ...args) {
    return new Promise((resolve, reject) =>
      call.call(this, ...args, (error: unknown, value: unknown) =>
        error ? reject(error) : resolve(value),
      ),
    );
  };
}

function parseArgs(config: object = {}): object {
  const parsed = host.parseArgs({ args: process.argv.slice(2), ...config }) as { values: object };
  Object.setPrototypeOf(parsed.values, null);
  return parsed;
}

const MODULES: Record<BuiltinModule, object> = {
  buffer: { Buffer },
  console,
  events: EventEmitter,
  fs,
  "fs/promises": promises,
  path,
  process,
  readline: { createInterface, Interface },
  timers,
  "timers/promises": timerPromises,
  url: { URL, URLSearchParams, fileURLToPath, pathToFileURL },
  util: { format, formatWithOptions, inspect, parseArgs, promisify, TextDecoder, TextEncoder },
};

export function require(specifier: string): object {
  const name = builtinModuleOf(specifier);
  if (name) return MODULES[name];
  const { message, hint } = unsupportedImport(specifier);
  throw codedError(Error, "ERR_MODULE_NOT_FOUND", `${message}. ${hint}`);
}

export function moduleSource(specifier: string): string {
  const names = Object.keys(require(specifier)).filter((name) => !name.startsWith("_"));
  return `const all = require(${JSON.stringify(specifier)});
    export default all;
    export const { ${names.join(", ")} } = all;`;
}
