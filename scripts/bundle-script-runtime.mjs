// Puts what JavaScript tasks need beside the runner: QuickJS, and the runtime that runs inside it.
// The runtime is compiled to QuickJS's bytecode, which loads several times faster than its source.
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { build, stop } from "esbuild";
import { QuickJS } from "quickjs-wasi";

const GUEST = "agent/engines/wasm/runner/javascript/guest";
const OUT = "dist/bin/runner";
const QUICKJS = "node_modules/quickjs-wasi";

const common = {
  outdir: OUT,
  write: false,
  bundle: true,
  target: "es2023",
  // Names stay, because console.log shows the names of classes.
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: "external",
  footer: { js: "})" },
};

const runtime = await build({
  ...common,
  entryPoints: [`${GUEST}/runtime.ts`],
  format: "esm",
  banner: { js: '((hostCalls, runtimeExports) => {"use strict";' },
});

/** A lazy file gets the rest of the runtime from guest/load-lazy.ts, so only packages are bundled. */
const sharesRuntime = {
  name: "shares-runtime",
  setup: ({ onResolve }) =>
    onResolve({ filter: /\.ts$|^[^.]/ }, ({ path, kind }) =>
      kind === "entry-point" || path === "readable-stream" ? undefined : { path, external: true },
    ),
};

const lazy = await build({
  ...common,
  entryPoints: [`${GUEST}/lazy/*.ts`],
  entryNames: "lazy-[name]",
  format: "cjs",
  banner: { js: '((module, require) => {"use strict";' },
  plugins: [sharesRuntime],
});
await stop();

const vm = await QuickJS.create({ wasm: readFileSync(`${QUICKJS}/quickjs.wasm`) });
for (const { path, text } of [...runtime.outputFiles, ...lazy.outputFiles]) {
  if (path.endsWith(".js"))
    writeFileSync(`${OUT}/${basename(path, ".js")}.qjs`, vm.compile(text, ""));
  else if (text !== "") writeFileSync(path, text);
}

copyFileSync(`${QUICKJS}/quickjs.wasm`, `${OUT}/quickjs.wasm`);
copyFileSync(`${QUICKJS}/LICENSE`, `${OUT}/quickjs.LICENSE.txt`);
copyFileSync("node_modules/readable-stream/LICENSE", `${OUT}/readable-stream.LICENSE.txt`);
