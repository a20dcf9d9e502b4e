import { closeSync, fdatasyncSync, openSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Bench, fromRoot, jobRunner, show, timeEach } from "./harness.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    jobs: { type: "string", default: "1000" },
  },
});
const JOBS = Number(flags.jobs);
const WARM_UP_JOBS = 50;
const BURST_CLIENTS = 64;

const bench = new Bench(flags.runtime);

function helloRunner(apiUrl) {
  const URL = `data:;base64,${readFileSync(fromRoot("wasm-examples/hello/hello.wasm"), "base64")}`;
  const Params = { EntryModule: { Source: { Type: "inline", Params: { URL } } } };
  return jobRunner(apiUrl, { Type: "wasm", Params }, "Hello, world!\n");
}

async function timeSyncs() {
  const fd = openSync(join(bench.directory, "probe"), "a");
  const result = await timeEach(200, () => {
    writeSync(fd, Buffer.alloc(4096));
    fdatasyncSync(fd);
  });
  closeSync(fd);
  return result;
}

try {
  const { apiUrl } = await bench.startFleet();
  const runHello = helloRunner(apiUrl);

  bench.showMachine();
  show("One synced write to this disk", await timeSyncs());
  show(`Hello, the first ${WARM_UP_JOBS}`, await timeEach(WARM_UP_JOBS, runHello));
  show(`Hello, warm, ${JOBS} in a row`, await timeEach(JOBS, runHello));

  const startMs = performance.now();
  const each = Math.ceil(JOBS / BURST_CLIENTS);
  await Promise.all(Array.from({ length: BURST_CLIENTS }, () => timeEach(each, runHello)));
  const perSecond = (each * BURST_CLIENTS * 1000) / (performance.now() - startMs);
  show(
    `Hello, ${each * BURST_CLIENTS} from ${BURST_CLIENTS} clients at once`,
    `${Math.round(perSecond)} a second`,
  );
} finally {
  await bench.close();
}
