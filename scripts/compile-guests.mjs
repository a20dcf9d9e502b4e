// Compiles the AssemblyScript guests that are named. Run by build.mjs.
// They share one process, because the compiler takes longer to warm up than to compile one.
import { main } from "assemblyscript/asc";

const CONFIG = "node_modules/@assemblyscript/wasi-shim/asconfig.json";

for (const guest of process.argv.slice(2)) {
  console.error(`Building ${guest}.wasm…`);
  const args = ["--config", CONFIG, `${guest}.ts`, "--optimize", "--outFile", `${guest}.wasm`];
  const { error } = await main(args, { stdout: process.stdout, stderr: process.stderr });
  if (!error) continue;
  console.error(error.message);
  process.exit(1);
}
