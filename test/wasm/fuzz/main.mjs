// Fuzzes the Wasm reader and rewriter with mutations of our own guests, on whichever runtime runs this.
// Usage, after a build: node test/wasm/fuzz/main.mjs SEED COUNT [MORE.wasm...]
import { readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse } from "@bytecodealliance/jco-transpile/wasm-tools";
import {
  enableFeatures,
  ownSupport,
  probeOf,
} from "../../../dist/agent/engines/wasm/binary/runtime-features.js";
import { WASM_FEATURES } from "../../../dist/core/model/wasm/features.js";
import { check } from "./check.mjs";
import { mutate, randomFrom, sectionsOf } from "./mutate.mjs";

const GUESTS = [
  "wasm-examples/hello/hello",
  "wasm-examples/fetch/fetch",
  "modules/tail",
  "modules/grep",
  "test/guests/shell",
];

const [seed = "1", count = "1000", ...more] = process.argv.slice(2);
const read = (path) => readFileSync(new URL(path, import.meta.url));
const texts = read("features.wat")
  .toString()
  .split(/^(?=\(module)/m)
  .slice(1);
const seeds = [
  ...GUESTS.map((guest) => read(`../../../${guest}.wasm`)),
  ...(await Promise.all(texts.map((text) => parse(text)))),
  ...WASM_FEATURES.map(probeOf),
  ...more.map((path) => readFileSync(path)),
].map((bytes) => ({ bytes, sections: sectionsOf(bytes) }));

await enableFeatures();
const { features } = ownSupport();
const random = randomFrom(Number(seed));
const outcomes = {};
let slowestMs = 0;
for (let index = 0; index < Number(count); index++) {
  const input = mutate(seeds[index % seeds.length], seeds[random(seeds.length)], random);
  const startMs = performance.now();
  try {
    const outcome = check(input, features);
    outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
  } catch (error) {
    const path = join(tmpdir(), `dunlin-fuzz-${seed}-${index}.wasm`);
    writeFileSync(path, input);
    console.error(`${path}: ${error.stack}`);
    process.exitCode = 1;
  }
  slowestMs = Math.max(slowestMs, Math.round(performance.now() - startMs));
  // Lets the runtime free the modules that it has compiled.
  if (index % 100 === 0) await new Promise((resolve) => setTimeout(resolve));
}
console.log(JSON.stringify({ outcomes, slowestMs }));
