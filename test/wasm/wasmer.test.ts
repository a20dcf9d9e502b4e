import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { beforeAll, expect, test } from "vitest";
import { fromRoot } from "../support/environment.ts";
import { HELLO, inline, SHELL } from "../support/guests.ts";
import { useSandbox } from "../support/sandbox.ts";

const { init, WASI } = createRequire(import.meta.url)("@wasmer/wasi");
const { run } = useSandbox();
beforeAll(() => init());

const READINGS = readFileSync(fromRoot("wasm-examples/summarise/readings.csv"));

async function runOnWasmer(module, args, env) {
  const wasi = new WASI({ args: ["guest", ...args], env, preopens: { "/": "/" } });
  wasi.fs.createDir("/out");
  wasi.fs.open("/readings.csv", { write: true, create: true }).write(READINGS);
  wasi.instantiate(await WebAssembly.compile(module), {});
  const exitCode = wasi.start();
  return { exitCode, stdout: wasi.getStdoutString(), stderr: wasi.getStderrString() };
}

test.for([
  ["arguments", HELLO, ["one", "två ord"]],
  [
    "variables, both streams and an exit code",
    SHELL,
    ["env GREETING", "env NONE", "warn careful", "exit 42"],
  ],
  ["reading a file", SHELL, ["cat readings.csv"]],
  ["a file that is missing", SHELL, ["cat nothing"]],
  [
    "writing, renaming and listing",
    SHELL,
    ["mkdir out/d", "write out/d/a text", "cat out/d/a", "mv out/d/a out/d/b", "ls out/d"],
  ],
])("@wasmer/wasi agrees with Dunlin on %s", async ([, module, args]) => {
  const Env = { GREETING: "hei" };
  const task = {
    Env,
    InputSources: [{ Source: inline(READINGS), Target: "/readings.csv" }],
    ResultPaths: [{ Name: "out", Path: "/out" }],
  };
  const { exitCode, stdout, stderr } = await run(module, args, { task });
  expect(stdout).not.toBe("");
  expect({ exitCode, stdout, stderr }).toEqual(await runOnWasmer(module, args, Env));
});
