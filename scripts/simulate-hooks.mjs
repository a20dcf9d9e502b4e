// Lets plain Node load the simulation: its files have no types, and the product comes from dist/.
import { readFile } from "node:fs/promises";

const ROOT = new URL("..", import.meta.url).href;

export function resolve(specifier, context, next) {
  if (!specifier.endsWith(".ts")) return next(specifier, context);
  const path = new URL(specifier, context.parentURL).href.slice(ROOT.length);
  const url = ROOT + (path.startsWith("test/") ? path : `dist/${path.replace(/ts$/, "js")}`);
  return { url, shortCircuit: true };
}

export async function load(url, context, next) {
  if (!url.endsWith(".ts")) return next(url, context);
  return { format: "module", source: await readFile(new URL(url)), shortCircuit: true };
}
