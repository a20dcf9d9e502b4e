import { basename, dirname, resolve, sep } from "node:path";
import type { BuildFailure, Message, Plugin, TransformOptions } from "esbuild";
import { DunlinError, invalid } from "../base/errors.ts";
import { decodeText } from "../base/text.ts";
import { formatBytes, MiB } from "../base/units.ts";
import { builtinModuleOf, unsupportedImport } from "../model/task/engines/javascript.ts";
import { type Clock, systemClock } from "./clock.ts";
import { type Esbuild, withEsbuild } from "./esbuild-process.ts";

/** A node parses the whole script at the start of each run. */
const SCRIPT_BYTES_MAX = 8 * MiB;

/** esbuild takes about 9 KiB of memory for each level of nesting. */
const OPEN_BRACKETS_MAX = 5000;

/** The first line of a compiled script. Such a script is not compiled again. */
const COMPILED_MARK = "// Compiled by Dunlin\n";

/** esbuild renames classes and functions, which a script would see in their `name`. */
const OUTPUT = {
  target: "es2023",
  keepNames: true,
  sourcemap: "inline",
  sourcesContent: false,
} as const;

export interface ScriptSource {
  /** The name in error messages and stack traces. Without an extension, the code may be either language. */
  name: string;
  bytes: Uint8Array;
  /** Where the script is on this machine. Without it no file is read, and only built-in modules can be imported. */
  path?: string;
  /** Called before an imported file is read. */
  onImport?(path: string): Promise<void>;
}

/**
 * Makes one ES module of a JavaScript or TypeScript file and its imports, with a source map.
 * @throws a validation error that names the file and line of the first mistake.
 */
export async function compileScript(
  source: ScriptSource,
  clock: Clock = systemClock,
): Promise<Uint8Array> {
  checkSize(source.name, source.bytes);
  const text = decodeText(source.bytes, source.name);
  if (text.startsWith(COMPILED_MARK)) return Buffer.from(text);
  checkNesting(source.name, text);
  const compiled = await withEsbuild(source.name, clock, async (esbuild) => {
    const stripped = await stripTypes(esbuild, text, source);
    checkHandlerExports(source.name, stripped);
    return bundle(esbuild, stripped, text, source);
  });
  checkSize(`${source.name}, with its imports,`, compiled);
  return compiled;
}

/** A compiled script without its last line, which no person can read. Other texts stay as they are. */
export function withoutSourceMap(text: string): string {
  const at = text.startsWith(COMPILED_MARK) ? text.lastIndexOf("//# sourceMappingURL=") : -1;
  return at < 0 ? text : text.slice(0, at);
}

/** This step sees only the entry file, so only that file learns that it is the main module. */
async function stripTypes(esbuild: Esbuild, text: string, { name }: ScriptSource): Promise<string> {
  const options: TransformOptions = {
    ...OUTPUT,
    sourcefile: name,
    // A comment that survived could name a source map on the orchestrator's disk.
    legalComments: "none",
    define: { ...locationOf(name), "import.meta.main": "true", "require.main": "module" },
  };
  const transform = async (loader: "js" | "ts"): Promise<string> =>
    (await esbuild.transform(text, { ...options, loader })).code;
  try {
    if (/\.[cm]?js$/i.test(name)) return await transform("js");
    if (/\.[cm]?ts$/i.test(name)) return await transform("ts");
    return await transform("js").catch(() => transform("ts"));
  } catch (error) {
    throw mistakeIn(
      error,
      ({ location }) => `${name}:${location?.line}:${(location?.column ?? 0) + 1}`,
    );
  }
}

async function bundle(
  esbuild: Esbuild,
  contents: string,
  original: string,
  { name, path, onImport }: ScriptSource,
): Promise<Uint8Array> {
  const directory = path === undefined ? undefined : dirname(resolve(path));
  try {
    const { outputFiles } = await esbuild.build({
      ...OUTPUT,
      stdin: { contents, sourcefile: name, resolveDir: directory },
      absWorkingDir: directory ?? resolve(sep),
      outfile: "bundle.js",
      write: false,
      bundle: true,
      format: "esm",
      // A package's build for browsers and workers needs the fewest of Node's modules.
      platform: "browser",
      conditions: ["worker", "module"],
      define: { ...locationOf("bundled.js"), "process.env.NODE_ENV": "process.env.NODE_ENV" },
      tsconfigRaw: directory === undefined ? {} : undefined,
      banner: { js: COMPILED_MARK.trim() },
      charset: "utf8",
      logLevel: "silent",
      plugins: [imports(directory !== undefined, onImport)],
    });
    return outputFiles[0]?.contents ?? new Uint8Array();
  } catch (error) {
    throw mistakeIn(
      error,
      ({ location }) => {
        if (!location) return name;
        const { file, line, column, length, lineText } = location;
        if (file !== basename(name)) return `${file}:${line}:${column + 1}`;
        // The entry's lines have moved in the first step, so the offending word is looked up.
        const word = Buffer.from(lineText)
          .toString("utf8", column, column + length)
          .replace(/^"|"$/g, "");
        const index = original
          .split("\n")
          .findIndex((each) => each.includes(word) && /import|require|from/.test(each));
        return index < 0 ? name : `${name}:${index + 1}`;
      },
      directory !== undefined,
    );
  }
}

/** Without its `export`, a handler is never called, and its job would use up messages for nothing. */
function checkHandlerExports(name: string, stripped: string): void {
  const declaration = /^(?:async function|function|const) (onMessage|onTick)\b/gm;
  // esbuild has removed the comments, and has added a call of `__name` for each function.
  for (const [, unused] of stripped.matchAll(declaration))
    if (stripped.match(new RegExp(`(?<!__name\\(|")\\b${unused}\\b`, "g"))?.length === 1)
      throw invalid(
        `${name} defines ${unused}, and neither exports nor uses it`,
        `Write \`export function ${unused}\`.`,
      );
}

/** A script appears to lie in the root of its sandbox. */
function locationOf(name: string): Record<string, string> {
  const [file, root] = [JSON.stringify(`/${name}`), '"/"'];
  return {
    "import.meta.url": JSON.stringify(
      new URL(`file:///${name.replace(/[%?#]/g, encodeURIComponent)}`).href,
    ),
    "import.meta.filename": file,
    "import.meta.dirname": root,
    __filename: file,
    __dirname: root,
  };
}

function imports(mayReadFiles: boolean, onImport: ScriptSource["onImport"]): Plugin {
  return {
    name: "imports",
    setup(build) {
      build.onResolve({ filter: /^/ }, ({ path }) => {
        if (builtinModuleOf(path)) return { path, external: true };
        return mayReadFiles ? undefined : { errors: [{ text: `Could not resolve "${path}"` }] };
      });
      if (onImport)
        build.onLoad({ filter: /^/, namespace: "file" }, ({ path }) =>
          onImport(path).then(() => undefined),
        );
    },
  };
}

function mistakeIn(
  error: unknown,
  placeOf: (message: Message) => string,
  mayReadFiles = false,
): unknown {
  const [first] = (error as Partial<BuildFailure>).errors ?? [];
  if (!first) return error;
  // esbuild has no code for this error.
  const [, specifier] = /^Could not resolve "(.*)"$/.exec(first.text) ?? [];
  if (mayReadFiles && specifier && /^\.{0,2}\//.test(specifier))
    return invalid(
      `${placeOf(first)}: There is no file ${JSON.stringify(specifier)}`,
      "A relative path starts at the directory of the file that imports it.",
    );
  const { message, hint } =
    specifier === undefined
      ? { message: first.text, hint: "Correct the script, and submit it again." }
      : unsupportedImport(specifier);
  return invalid(`${placeOf(first)}: ${message}`, hint);
}

function checkNesting(name: string, text: string): void {
  let open = 0;
  for (const [bracket] of text.matchAll(/[()[\]{}]/g)) {
    open = "([{".includes(bracket) ? open + 1 : Math.max(0, open - 1);
    if (open <= OPEN_BRACKETS_MAX) continue;
    throw invalid(
      `${name} has more than ${OPEN_BRACKETS_MAX} brackets open at once, counting those in strings`,
      "Send deeply nested data as an input, and read it from the script.",
    );
  }
}

function checkSize(what: string, { length }: Uint8Array): void {
  if (length <= SCRIPT_BYTES_MAX) return;
  throw new DunlinError(
    "TooLarge",
    `${what} has ${formatBytes(length)}, and a script may have ${formatBytes(SCRIPT_BYTES_MAX)}`,
    "Send data as an input, and read it from the script.",
  );
}
