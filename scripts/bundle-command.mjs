// Bundles the `dunlin` command and its runner. Run by build.mjs.
// A few files in place of a thousand start sooner and take less memory, most of all from an SD card.
import { copyFileSync } from "node:fs";
import { build, stop } from "esbuild";
import { deferImports, keepTogether } from "./bundle-for-startup.mjs";

const common = {
  outdir: "dist/bin",
  platform: "node",
  target: "node20",
  format: "esm",
  bundle: true,
  mainFields: ["module", "main"],
  // What a command imports on first use stays out of memory until then.
  splitting: true,
  // Identifiers are not minified, so that stack traces stay readable.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 120,

  legalComments: "linked",
  // These packages load native code, Wasm or more code from beside their own files.
  external: ["esbuild", "level", "pg", "systeminformation", "@bytecodealliance/jco-transpile"],
};

await build({
  ...common,
  entryPoints: { dunlin: "cli/main.ts" },
  plugins: [
    // Most commands import these and never use them.
    deferImports([
      "@exodus/bytes/encoding-lite.js",
      "croner",
      "jsonc-parser",
      "pino",
      "re2js",
      "string-width",
      "tar-stream",
      "yaml",
    ]),
    // The commands that call the API need most of what these two import.
    keepTogether(["cli/program/program.ts", "cli/commands/run.ts"]),
  ],
  // For the libraries that are CommonJS.
  banner: {
    js: `import { createRequire as requireFor } from "node:module"; const require = requireFor(import.meta.url);`,
  },
});
await build({
  ...common,
  outdir: "dist/bin/runner",
  entryPoints: ["main", "watch-parent"].map((name) => `agent/engines/wasm/runner/${name}.ts`),
});
copyFileSync(
  "node_modules/@sqlite.org/sqlite-wasm/dist/sqlite3.wasm",
  "dist/bin/runner/sqlite3.wasm",
);

await stop();
