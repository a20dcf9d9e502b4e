// Installs and builds whatever is missing or stale. Plain JavaScript, since nothing is installed yet.
import { spawnSync } from "node:child_process";
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(join(dirname(fileURLToPath(import.meta.url)), ".."));

const SOURCE_FOLDERS = ["core", "orchestrator", "agent", "cli"];
const ASSEMBLYSCRIPT_GUESTS = [
  "wasm-examples/hello/hello",
  "wasm-examples/summarise/summarise",
  "wasm-examples/fetch/fetch",
  "wasm-examples/sensors/filter",
  "wasm-examples/sensors/hourly",
  "modules/grep",
  "modules/tail",
  "modules/copy",
  "test/guests/shell",
  "test/guests/bench/compute",
];
const DASHBOARD = "orchestrator/dashboard/app";
const INSTALLED = "node_modules/.dunlin-installed";
const IS_DENO = "Deno" in globalThis;
const IS_WINDOWS = process.platform === "win32";
const BUILT = "dist/.built";

/** Sends the command's output to stderr, so that `npm start` prints only Dunlin's own to stdout. */
function run(command, args, options) {
  const { status, error } = spawnSync(command, args, { stdio: ["ignore", 2, 2], ...options });
  if (status === 0) return;
  console.error(`${command} ${args.join(" ")} failed${error ? `: ${error.message}` : "."}`);
  process.exit(1);
}

function runScript(...args) {
  run(process.execPath, IS_DENO ? ["run", "--allow-all", ...args] : args);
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
  // npm keeps a record of its own, so an install done by hand counts too.
  const records = [INSTALLED, "node_modules/.package-lock.json"];
  const isFresh = records.some((record) => !isStale(record, ["package-lock.json"]));
  if (isFresh && existsSync("node_modules/typescript")) return;
  console.error("Installing dependencies…");
  if (IS_DENO) installWithDeno();
  else installWithNpm();
  writeFileSync(INSTALLED, "");
}

function installWithNpm() {
  // A parent npm passes its flags down as variables, and these ones must not affect this install.
  const isForeign = /^npm_config_(global|location|dry_run|package_lock_only|allow_scripts)$/i;
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !isForeign.test(name)),
  );
  // The compilers' binaries are optional dependencies.
  const wanted = ["--include=dev", "--include=optional"];
  // Every native part ships prebuilt, so no install script is needed. Dunlin's would rerun this file.
  const flags = ["--ignore-scripts", "--no-audit", "--no-fund"];
  run("npm", ["ci", ...wanted, ...flags], { env, shell: IS_WINDOWS });
}

/** `deno install` skips the project's optional dependencies, but the compiler needs their types. */
function installWithDeno() {
  const { optionalDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  const optional = Object.entries(optionalDependencies).map(
    ([name, range]) => `npm:${name}@${range}`,
  );
  run(process.execPath, ["install", "--quiet", "--no-save", ...optional]);
}

function compile() {
  const settings = [
    "tsconfig.json",
    "package-lock.json",
    "scripts/bundle-command.mjs",
    "scripts/speed-up-spreads.mjs",
    "scripts/bundle-for-startup.mjs",
    "scripts/bundle-script-runtime.mjs",
  ];
  if (!isStale(BUILT, [...settings, ...SOURCE_FOLDERS.flatMap(typeScriptIn)])) return;
  console.error("Compiling…");
  rmSync("dist", { recursive: true, force: true });
  runScript("node_modules/typescript/bin/tsc");
  runScript("scripts/bundle-command.mjs");
  runScript("scripts/speed-up-spreads.mjs");
  runScript("scripts/bundle-script-runtime.mjs");
  writeFileSync(BUILT, "");
}

function bundleDashboard() {
  const sources = readdirSync(DASHBOARD, { recursive: true }).map((name) => join(DASHBOARD, name));
  if (!isStale("dist/dashboard/main.js", sources)) return;
  // The bundler gets its own process, because Deno can't import what was installed after it started.
  runScript("scripts/bundle-dashboard.mjs", DASHBOARD);
}

function compileGuests() {
  const stale = ASSEMBLYSCRIPT_GUESTS.filter((guest) =>
    isStale(`${guest}.wasm`, typeScriptIn(dirname(guest))),
  );
  if (stale.length > 0) runScript("scripts/compile-guests.mjs", ...stale);
}

/**
 * To prepare a git dependency, npm runs `npm install` in a temporary clone. Under `-g` that is
 * global too, and so puts a link to the clone where the package is about to be unpacked. The
 * package would go when the clone does.
 *
 * package.json bundles one small dependency, since npm then unpacks this package before the others.
 * Otherwise it is unpacking them while the link comes and goes, and loses some of their files.
 */
function undoGlobalLink() {
  const { npm_config_global_prefix: prefix, npm_package_name: name } = process.env;
  if (!prefix || !name) return;
  const path = join(prefix, IS_WINDOWS ? "" : "lib", "node_modules", name);
  const isLink = lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
  if (!isLink || !existsSync(path) || realpathSync(path) !== realpathSync(".")) return;
  unlinkSync(path);
  mkdirSync(path);
}

/** Detects `npm ci --omit=dev` in a checkout, which a build would undo by installing the compilers. */
function isProductionInstall() {
  const { npm_command: command, npm_config_local_prefix: project, NODE_ENV } = process.env;
  const isOwnInstall = ["ci", "install"].includes(command) && project === process.cwd();
  const omitsDev = NODE_ENV === "production" || /\bdev\b/.test(process.env.npm_config_omit ?? "");
  return isOwnInstall && omitsDev && !existsSync("node_modules/typescript");
}

if (process.argv.includes("--prepare")) {
  // npm sets this only for its install in a temporary clone, so `npm link` keeps its link.
  if (process.env._PACOTE_NO_PREPARE_) undoGlobalLink();
  if (isProductionInstall()) process.exit();
}

install();
compile();
bundleDashboard();
compileGuests();
