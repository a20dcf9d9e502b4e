// Builds the component examples and the tests' components with jco, which it installs beside them.
import { execFileSync } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { componentEmbed, componentNew, parse } from "@bytecodealliance/jco-transpile/wasm-tools";

process.chdir(join(dirname(fileURLToPath(import.meta.url)), ".."));

const EXAMPLES = "wasm-examples/components";
const JCO = `${EXAMPLES}/node_modules/@bytecodealliance/jco`;
const RUST = `${EXAMPLES}/rust-service`;

const FROM_JAVASCRIPT = [
  [`${EXAMPLES}/call-api/main.js`, "command", `${EXAMPLES}/call-api/call-api.wasm`],
  [`${EXAMPLES}/service/main.js`, "service", `${EXAMPLES}/service/service.wasm`],
  ["test/guests/script.js", "both", "test/guests/script.component.wasm"],
];

/** jco ships the WIT of one version, and its JavaScript engine serves requests under another. */
function writeWit(directory) {
  const shipped = `${JCO}/lib/wit/builtin/0.2.12`;
  mkdirSync(join(directory, "deps"));
  writeFileSync(join(directory, "world.wit"), readFileSync(`${EXAMPLES}/world.wit`));
  for (const name of readdirSync(shipped)) {
    const text = readFileSync(join(shipped, name, "package.wit"), "utf8");
    for (const version of ["0.2.12", "0.2.10"])
      writeFileSync(
        join(directory, "deps", `${name}-${version}.wit`),
        text.replaceAll("0.2.12", version),
      );
  }
}

const adapter = (kind) => [
  "wasi_snapshot_preview1",
  readFileSync(`${JCO}/lib/wasi_snapshot_preview1.${kind}.wasm`),
];

/** Makes a component of a core module that follows the canonical ABI of `wasi:http/proxy`. */
async function writeHandler(target, binary, witPath) {
  const embedded = await componentEmbed({ binary, witPath, world: "proxy" });
  writeFileSync(target, await componentNew(embedded, [adapter("reactor")]));
}

if (!existsSync(JCO))
  execFileSync("npm", ["ci", "--ignore-scripts", "--no-audit", "--no-fund"], {
    cwd: EXAMPLES,
    stdio: "inherit",
  });

const wit = mkdtempSync(join(tmpdir(), "dunlin-wit-"));
try {
  writeWit(wit);
  for (const [source, world, target] of FROM_JAVASCRIPT) {
    if (existsSync(target) && statSync(target).mtimeMs > statSync(source).mtimeMs) continue;
    const args = ["componentize", source, "--wit", wit, "--world-name", world, "--out", target];
    execFileSync(process.execPath, [`${JCO}/dist/jco.js`, ...args], { stdio: "inherit" });
  }
  const forgetful = await parse(readFileSync("test/guests/forgetful.wat", "utf8"));
  await writeHandler("test/guests/forgetful.component.wasm", forgetful, wit);
  if (existsSync(`${RUST}/core.wasm`))
    await writeHandler(`${RUST}/rust-service.wasm`, readFileSync(`${RUST}/core.wasm`), wit);
  else console.log("The Rust handler is left out. Run wasm-examples/build-native.sh first.");
} finally {
  rmSync(wit, { recursive: true });
}

const shell = await componentNew(readFileSync("test/guests/shell.wasm"), [adapter("command")]);
writeFileSync("test/guests/shell.component.wasm", shell);
