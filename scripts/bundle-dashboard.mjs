// Bundles the dashboard whose folder is given. Run by build.mjs.
import { join } from "node:path";
import { build, stop } from "esbuild";

const [folder] = process.argv.slice(2);

await build({
  entryPoints: ["main.tsx", "main.css", "index.html", "icon.svg"].map((name) => join(folder, name)),
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: "dist/dashboard",
  format: "esm",
  bundle: true,
  minify: true,
});
await stop();
