// Compiles the AssemblyScript guests that are named. Run by build.mjs.
// They share one process, because the compiler takes longer to warm up than to compile one.
import { writeFileSync } from "node:fs";
import { main } from "assemblyscript/asc";
import { name, sized } from "../dist/core/model/wasm/reader.js";
import { SIMD_BUILD_SECTION } from "../dist/core/model/wasm/sections.js";

const CONFIG = "node_modules/@assemblyscript/wasi-shim/asconfig.json";
/** These carry a second build, which the nodes that have SIMD run. */
const WITH_SIMD_BUILD = ["modules/grep"];

async function compile(guest, ...flags) {
  let binary;
  const args = ["--config", CONFIG, `${guest}.ts`, "--optimize", "--outFile", "out.wasm", ...flags];
  const { error } = await main(args, {
    stdout: process.stdout,
    stderr: process.stderr,
    writeFile: (_path, bytes) => (binary = bytes),
  });
  if (!error) return binary;
  console.error(error.message);
  process.exit(1);
}

async function simdSectionOf(guest) {
  const build = await compile(guest, "--enable", "simd");
  const content = Buffer.concat([Uint8Array.from(name(SIMD_BUILD_SECTION)), build]);
  return [Uint8Array.of(0), sized(content)];
}

for (const guest of process.argv.slice(2)) {
  console.error(`Building ${guest}.wasm…`);
  const sections = WITH_SIMD_BUILD.includes(guest) ? await simdSectionOf(guest) : [];
  writeFileSync(`${guest}.wasm`, Buffer.concat([await compile(guest), ...sections]));
}
