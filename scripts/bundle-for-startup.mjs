// Two esbuild plugins that shorten the command's start. The source needs to know of neither.
import { isBuiltin } from "node:module";
import { relative, resolve } from "node:path";
import { build } from "esbuild";

/**
 * Loads Node's modules, and the given packages, when one of their exports is first used. A static
 * import would load them at the start, and would evaluate each export of a module of Node's, such
 * as Web Crypto. Each package gets a CommonJS file, because only `require` loads synchronously.
 */
export function deferImports(packages) {
  const fileOf = (name) => `packages/${name.replace(/\W+/g, "-")}`;
  return {
    name: "defer-imports",
    setup({ onResolve, onLoad, onEnd, initialOptions }) {
      onResolve({ filter: /^[^./]/, namespace: "file" }, ({ path, kind, importer }) => {
        // Dunlin imports by name. A library may need the module itself, which a stand-in is not.
        const isOwn = !/[\\/]node_modules[\\/]/.test(importer.slice(process.cwd().length));
        if (isOwn && kind === "import-statement" && (isBuiltin(path) || packages.includes(path)))
          return { path, namespace: "deferred" };
      });
      onResolve({ filter: /^/, namespace: "deferred" }, ({ path }) =>
        path === "defer" ? { path, namespace: "defer" } : { path, external: true },
      );
      onLoad({ filter: /^/, namespace: "defer" }, () => ({
        contents: `module.exports = ${defer};`,
      }));
      onLoad({ filter: /^/, namespace: "deferred" }, ({ path }) => {
        const target = JSON.stringify(isBuiltin(path) ? path : `./${fileOf(path)}.cjs`);
        return { contents: `module.exports = require("defer")(() => require(${target}));` };
      });
      onEnd(async () => {
        await build({
          ...initialOptions,
          format: "cjs",
          splitting: false,
          entryPoints: Object.fromEntries(packages.map((name) => [fileOf(name), name])),
          outExtension: { ".js": ".cjs" },
          banner: {},
          plugins: [],
        });
      });
    },
  };
}

/**
 * Makes a stand-in for a module. esbuild gives each importer an object with the stand-in's
 * prototype, on which an export is cached at its first use. Calling the stand-in calls the default export.
 */
function defer(load) {
  const get = (_, name, importer) => {
    const value = load()[name];
    Object.defineProperty(importer, name, { value });
    return value;
  };
  return Object.setPrototypeOf((...args) => load().default(...args), new Proxy({}, { get }));
}

/**
 * Keeps the given files, with all that they import, in few chunks. esbuild makes a chunk for each
 * set of entry points that share a file, and each chunk costs half a millisecond to load. So each
 * dynamic import gets an entry point that imports all of these files first.
 */
export function keepTogether(files) {
  const imports = files.map((file) => `import ${JSON.stringify(resolve(file))};`).join("");
  return {
    name: "keep-together",
    setup({ onResolve, onLoad }) {
      onResolve({ filter: /^\..*\.ts$/ }, ({ path, kind, resolveDir }) => {
        // A relative path keeps the chunks' names the same in every checkout.
        if (kind === "dynamic-import")
          return { path: relative(".", resolve(resolveDir, path)), namespace: "entry" };
      });
      onLoad({ filter: /^/, namespace: "entry" }, ({ path }) => ({
        contents: `${imports} export * from ${JSON.stringify(resolve(path))};`,
        resolveDir: ".",
      }));
    },
  };
}
