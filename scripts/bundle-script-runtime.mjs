// Puts what JavaScript tasks need beside the runner: QuickJS, and the runtime that runs inside it.
import { copyFileSync } from "node:fs";
import { build, stop } from "esbuild";

const OUT = "dist/bin/runner";

await build({
  entryPoints: ["agent/engines/wasm/runner/javascript/guest/runtime.ts"],
  outfile: `${OUT}/runtime.js`,
  bundle: true,
  format: "esm",
  target: "es2023",
  // Names stay, because console.log shows the names of classes.
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: "linked",
  banner: { js: '((hostCalls, runtimeExports) => {"use strict";' },
  footer: { js: "})" },
});
await stop();

copyFileSync("node_modules/quickjs-wasi/quickjs.wasm", `${OUT}/quickjs.wasm`);
copyFileSync("node_modules/quickjs-wasi/LICENSE", `${OUT}/quickjs.LICENSE.txt`);
