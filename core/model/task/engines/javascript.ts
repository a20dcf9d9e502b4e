/** The modules of Node that a script can import. */
export const BUILTIN_MODULES = [
  "assert",
  "assert/strict",
  "buffer",
  "console",
  "crypto",
  "events",
  "fs",
  "fs/promises",
  "os",
  "path",
  "path/posix",
  "perf_hooks",
  "process",
  "readline",
  "readline/promises",
  "stream",
  "stream/consumers",
  "stream/promises",
  "string_decoder",
  "timers",
  "timers/promises",
  "url",
  "util",
  "zlib",
] as const;
export type BuiltinModule = (typeof BUILTIN_MODULES)[number];

export function builtinModuleOf(specifier: string): BuiltinModule | undefined {
  return BUILTIN_MODULES.find((name) => specifier === name || specifier === `node:${name}`);
}

export function unsupportedImport(specifier: string): { message: string; hint: string } {
  return {
    message: `A script can't import ${JSON.stringify(specifier)}`,
    hint: `The built-in modules are ${BUILTIN_MODULES.map((name) => `node:${name}`).join(", ")}. \`dunlin run\` and \`dunlin job run\` also bundle the script's own files and its npm packages.`,
  };
}
