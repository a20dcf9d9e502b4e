// Bundles the dashboard whose folder is given. Run by build.mjs.
import { join } from "node:path";
import { build, stop } from "esbuild";

const [folder] = process.argv.slice(2);
const options = { outdir: "dist/dashboard", format: "esm", bundle: true, minify: true };

// The YAML library is a file of its own, which the dashboard loads on demand.
await build({ ...options, entryPoints: { yaml: "yaml" } });
await build({
  ...options,
  entryPoints: ["main.tsx", "main.css", "index.html", "icon.svg"].map((name) => join(folder, name)),
  loader: { ".html": "copy", ".svg": "copy" },
  alias: { yaml: "/assets/yaml.js" },
  external: ["/assets/yaml.js"],
});
await stop();
