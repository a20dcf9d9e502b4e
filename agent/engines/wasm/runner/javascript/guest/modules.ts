import {
  type BuiltinModule,
  builtinModuleOf,
  unsupportedImport,
} from "../../../../../../core/model/task/engines/javascript.ts";
import { PATH_FUNCTIONS } from "../host-interface.ts";
import { Buffer } from "./buffer.ts";
import { console } from "./console.ts";
import { codedError, missing, unsupported, wrongType } from "./errors.ts";
import { clearTimer, setImmediate, setInterval, setTimeout } from "./event-loop.ts";
import { EventEmitter } from "./events.ts";
import { fs, promises } from "./fs.ts";
import { host } from "./host.ts";
import { lazy } from "./load-lazy.ts";
import { process } from "./process.ts";
import { StringDecoder } from "./text.ts";
import { fileURLToPath, pathToFileURL, URL, URLSearchParams } from "./url.ts";

export const timers = {
  setTimeout,
  setInterval,
  setImmediate,
  clearTimeout: clearTimer,
  clearInterval: clearTimer,
  clearImmediate: clearTimer,
};

let timeOrigin: number | undefined;

export const performance = {
  ...missing("performance", "mark measure getEntries getEntriesByName timerify"),
  now: (): number => host.now(),
  get timeOrigin(): number {
    timeOrigin ??= Date.now() - host.now();
    return timeOrigin;
  },
};

const path: Record<string, unknown> = {
  ...missing("path", "matchesGlob"),
  win32: missing("path.win32", PATH_FUNCTIONS.join(" ")),
  sep: "/",
  delimiter: ":",
  toNamespacedPath: (given: string) => given,
};
for (const name of PATH_FUNCTIONS)
  path[name] = (...given: unknown[]) => {
    // A function that `map` calls gets more arguments than it takes.
    const count = /^(join|resolve)$/.test(name) ? given.length : name === "relative" ? 2 : 1;
    const takesSuffix = name === "basename" && given[1] !== undefined;
    const args = Array.from({ length: takesSuffix ? 2 : count }, (_, index) => given[index]);
    for (const each of name === "format" ? [] : args)
      if (typeof each !== "string") throw wrongType("path", "a string", each);
    return host.path(name, args);
  };
path.posix = path;

const os = {
  ...missing(
    "os",
    `availableParallelism cpus freemem homedir hostname loadavg machine networkInterfaces release
    totalmem type uptime userInfo version`,
  ),
  EOL: "\n",
  tmpdir: (): string => process.env.TMPDIR?.replace(/(?<=.)\/$/, "") || "/tmp",
  platform: (): string => process.platform,
  arch: (): string => process.arch,
  endianness: (): string => "LE",
};

/** Text names a file in lazy/ and one of its exports. */
const MODULES: Record<BuiltinModule, object | `${string} ${string}`> = {
  assert: "assert assert",
  "assert/strict": "assert strict",
  buffer: { ...missing("buffer", "isAscii isUtf8 transcode"), Buffer, atob, btoa },
  console,
  crypto: "crypto crypto",
  events: EventEmitter,
  fs,
  "fs/promises": promises,
  os,
  path,
  "path/posix": path,
  perf_hooks: { performance },
  process,
  readline: "readline readline",
  "readline/promises": "readline promises",
  stream: "stream stream",
  "stream/consumers": "stream consumers",
  "stream/promises": "stream promises",
  string_decoder: { StringDecoder },
  timers,
  "timers/promises": "event-promises timers",
  url: {
    ...missing("url", "domainToASCII domainToUnicode format parse resolve urlToHttpOptions"),
    ...{ URL, URLSearchParams, fileURLToPath, pathToFileURL },
  },
  util: "util util",
  zlib: "zlib zlib",
};

export function require(specifier: string): object {
  const name = builtinModuleOf(specifier);
  if (!name) {
    const { message, hint } = unsupportedImport(specifier);
    throw codedError(Error, "ERR_MODULE_NOT_FOUND", `${message}. ${hint}`);
  }
  const module = MODULES[name];
  if (typeof module !== "string") return module;
  const [file = "", exported = ""] = module.split(" ");
  return lazy(file)[exported] as object;
}

require.resolve = (): never => {
  throw unsupported("require.resolve");
};

export function moduleSource(specifier: string): string {
  const names = Object.keys(require(specifier)).filter((name) => !/^(_|default$)/.test(name));
  return `const all = require(${JSON.stringify(specifier)});
    export default all;
    export const { ${names.join(", ")} } = all;`;
}
