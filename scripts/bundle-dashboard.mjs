// Bundles the dashboard whose folder is given. Run by build.mjs.
import { join } from "node:path";
import { build, stop } from "esbuild";

const [folder] = process.argv.slice(2);
const options = { outdir: "dist/dashboard", format: "esm", bundle: true, minify: true };

// lazy.ts is a bundle of its own, which the dashboard loads on demand.
const leaveOutLazy = {
  name: "leave-out-lazy",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^\.\/lazy\.ts$/ }, () => ({ path: "/assets/lazy.js", external: true })),
};
await build({ ...options, entryPoints: [join(folder, "state/lazy.ts")] });
await build({
  ...options,
  entryPoints: ["main.tsx", "main.css", "index.html", "icon.svg"].map((name) => join(folder, name)),
  loader: { ".html": "copy", ".svg": "copy" },
  plugins: [leaveOutLazy],
});
await stop();
