// Installs and builds whatever is missing or stale. Plain JavaScript, since nothing is installed yet.
import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(join(dirname(fileURLToPath(import.meta.url)), ".."));

const SOURCE_FOLDERS = ["core", "orchestrator", "agent", "cli"];
const ASSEMBLYSCRIPT_GUESTS = [
  "wasm-examples/hello/hello",
  "wasm-examples/summarise/summarise",
  "test/guests/shell",
];
const INSTALLED = "node_modules/.package-lock.json";
const BUILT = "dist/.built";

/** Its output goes to stderr, so that `npm start` prints only Dunlin's own to stdout. */
function run(command, args, options) {
  const { status, error } = spawnSync(command, args, { stdio: ["ignore", 2, 2], ...options });
  if (status === 0) return;
  console.error(`${command} ${args.join(" ")} failed${error ? `: ${error.message}` : "."}`);
  process.exit(1);
}

function isStale(target, sources) {
  if (!existsSync(target)) return true;
  const builtAt = statSync(target).mtimeMs;
  return sources.some((source) => statSync(source).mtimeMs > builtAt);
}

function typeScriptIn(folder) {
  return readdirSync(folder, { recursive: true })
    .filter((name) => name.endsWith(".ts") && !name.endsWith(".test.ts"))
    .map((name) => join(folder, name));
}

function install() {
  if (existsSync("node_modules/typescript") && !isStale(INSTALLED, ["package-lock.json"])) return;
  console.error("Installing dependencies…");
  // Every native part ships prebuilt, so no install script has to run.
  const flags = ["--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
  run("npm", ["ci", ...flags], { shell: process.platform === "win32" });
}

function compile() {
  if (!isStale(BUILT, ["tsconfig.json", INSTALLED, ...SOURCE_FOLDERS.flatMap(typeScriptIn)]))
    return;
  console.error("Compiling…");
  rmSync("dist", { recursive: true, force: true });
  run(process.execPath, ["node_modules/typescript/bin/tsc"]);
  chmodSync("dist/cli/main.js", 0o755);
  writeFileSync(BUILT, "");
}

function compileGuests() {
  const asc = [
    "node_modules/assemblyscript/bin/asc.js",
    "--config",
    "node_modules/@assemblyscript/wasi-shim/asconfig.json",
  ];
  for (const guest of ASSEMBLYSCRIPT_GUESTS.filter((name) => existsSync(`${name}.ts`))) {
    if (!isStale(`${guest}.wasm`, typeScriptIn(dirname(guest)))) continue;
    console.error(`Building ${guest}.wasm…`);
    const command = [...asc, `${guest}.ts`, "--optimize", "--outFile", `${guest}.wasm`];
    run(process.execPath, "Deno" in globalThis ? ["run", "-A", ...command] : command);
  }
}

// Deno and Bun install for themselves, and run the source as it is.
if (!process.argv.includes("--guests-only")) {
  install();
  compile();
}
compileGuests();
