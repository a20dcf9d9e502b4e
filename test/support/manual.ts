import { readdirSync, readFileSync } from "node:fs";
import { fromRoot } from "./environment.ts";

export const PAGES = [
  "README.md",
  "wasm-examples/README.md",
  ...readdirSync(fromRoot("docs"), { recursive: true })
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];

export const textOf = (page) => readFileSync(fromRoot(page), "utf8");

/** A page's code blocks, each with the prose that leads up to it. */
export function blocksOf(page) {
  return [...textOf(page).matchAll(/(.*?)^```(\w*)\n(.*?)^```$/gms)].map(
    ([, before, language, text]) => ({ before, language, text }),
  );
}

/** With continued lines joined. */
export const linesOf = (text) =>
  text
    .replace(/\\\n\s*/g, "")
    .trim()
    .split("\n");
