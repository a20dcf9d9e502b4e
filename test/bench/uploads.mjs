// Uploads a large file with the command, and runs a large module twice. It needs Linux and curl.
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs, promisify } from "node:util";
import { commandToRun } from "../../dist/core/platform/runtime.js";
import {
  Bench,
  COMMAND,
  callApi,
  fromRoot,
  percentile,
  residentMiB,
  show,
  timeOf,
} from "./harness.mjs";
import { writeNoise } from "./noise.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    mebibytes: { type: "string", default: "1024" },
  },
});
const MEBIBYTES = Number(flags.mebibytes);
const MODULE_BYTES = 25_000_000;
const HELLO_PATH = fromRoot("wasm-examples/hello/hello.wasm");
const run = promisify(execFile);
const bench = new Bench(flags.runtime);

/** Runs the command, and gives its time and its peak memory. */
async function dunlin(apiUrl, ...args) {
  const runtime = { name: flags.runtime, executable: flags.runtime };
  const [executable, ...rest] = commandToRun(runtime, COMMAND);
  const stdio = ["ignore", "pipe", "pipe"];
  const child = bench.spawn(executable, [...rest, ...args], { env: { DUNLIN_API: apiUrl }, stdio });
  let peakMiB = 0;
  const sampling = setInterval(() => {
    try {
      peakMiB = residentMiB(child.pid, "VmHWM");
    } catch {
      // The command has just ended.
    }
  }, 50);
  const printed = Promise.all([text(child.stdout), text(child.stderr)]);
  const ms = await timeOf(() => once(child, "close")).finally(() => clearInterval(sampling));
  const [stdout, stderr] = await printed;
  if (child.exitCode !== 0) throw new Error(stderr);
  return { ms, peakMiB, stdout };
}

/** `hello.wasm` with a custom section of random bytes. */
function largeModule() {
  const length = [0, 7, 14, 21, 28].map(
    (at) => ((MODULE_BYTES >>> at) & 127) | (at < 28 ? 128 : 0),
  );
  const header = Buffer.from([0, ...length, 1, 120]);
  return Buffer.concat([readFileSync(HELLO_PATH), header, randomBytes(MODULE_BYTES - 2)]);
}

/** A proxy that counts the bytes that go to the API. */
async function counterBefore(apiUrl) {
  const counter = { bytes: 0 };
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: "127.0.0.1", port: new URL(apiUrl).port, noDelay: true });
    near.on("data", ({ length }) => (counter.bytes += length));
    near.on("error", () => far.destroy()).pipe(far);
    far.on("error", () => near.destroy()).pipe(near);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return Object.assign(counter, { url: `http://127.0.0.1:${server.address().port}` });
}

const rate = (ms) => `${Math.round((MEBIBYTES / ms) * 1000)} MiB/s, ${(ms / 1000).toFixed(1)} s`;

try {
  bench.showMachine();
  const { apiUrl, orchestrator, agent } = await bench.startFleet();
  const small = await dunlin(apiUrl, "run", HELLO_PATH);
  const idle = [orchestrator, agent].map(({ pid }) => residentMiB(pid, "VmHWM"));

  const path = join(bench.directory, "noise");
  const digest = writeNoise(path, MEBIBYTES);
  await run("sync");
  const args = ["run", HELLO_PATH, "--upload", path, "--detach", "-o", "json"];
  const first = await dunlin(apiUrl, ...args);
  const { Job } = await callApi(apiUrl, "GET", `jobs/${JSON.parse(first.stdout).JobID}?wait=5m`);
  if (Job.State.StateType !== "Completed") throw new Error(Job.State.Message);
  const peaks = [orchestrator, agent].map(({ pid }) => residentMiB(pid, "VmHWM"));
  show(`Upload of ${MEBIBYTES} MiB`, rate(first.ms));
  show("Command's peak memory", `${first.peakMiB} MiB; with a small job ${small.peakMiB} MiB`);
  show("Orchestrator's peak memory", `${peaks[0]} MiB; before ${idle[0]} MiB`);
  show("Agent's peak memory", `${peaks[1]} MiB; before ${idle[1]} MiB`);

  // Another namespace must send the bytes again.
  const url = `${apiUrl}/api/v1/orchestrator/uploads/${digest}?namespace=curl&size=${MEBIBYTES * 2 ** 20}`;
  await run("sync");
  show(
    "The same with curl, unhashed",
    rate(await timeOf(() => run("curl", ["-sSfX", "PATCH", "-T", path, url]))),
  );
  rmSync(path);

  const [module, counter] = [join(bench.directory, "large.wasm"), await counterBefore(apiUrl)];
  writeFileSync(module, largeModule());
  await run("sync");
  for (const [name, file, count] of [
    ["First run of a 25 MB module", module, 1],
    ["Rerun, median of 9", module, 9],
    ["Run of hello.wasm, median of 9", HELLO_PATH, 9],
  ]) {
    const times = [];
    counter.bytes = 0;
    while (times.length < count) times.push((await dunlin(counter.url, "run", file)).ms);
    show(
      name,
      `${Math.round(percentile(times, 0.5))} ms, ${Math.round(counter.bytes / count)} bytes sent`,
    );
  }
} finally {
  await bench.close();
}
