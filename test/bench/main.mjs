import { once } from "node:events";
import { closeSync, fdatasyncSync, openSync, readFileSync, writeSync } from "node:fs";
import { Agent, request } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { Bench, fromRoot, show } from "./harness.mjs";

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
  const agent = new Agent({ keepAlive: true });
  const URL = `data:;base64,${readFileSync(fromRoot("wasm-examples/hello/hello.wasm"), "base64")}`;
  const Engine = {
    Type: "wasm",
    Params: { EntryModule: { Source: { Type: "inline", Params: { URL } } } },
  };
  const body = JSON.stringify({ Type: "batch", Tasks: [{ Name: "hello", Engine }] });
  return async () => {
    const outgoing = request(`${apiUrl}/api/v1/orchestrator/jobs?wait=60s`, {
      method: "POST",
      agent,
    });
    const [response] = await once(outgoing.end(body), "response");
    const reply = await json(response);
    if (reply.Executions?.Items.at(-1)?.RunOutput?.Stdout !== "Hello, world!\n") {
      throw new Error(`A job did not complete: ${JSON.stringify(reply)}`);
    }
  };
}

async function timeEach(count, work) {
  const times = [];
  while (times.length < count) {
    const startMs = performance.now();
    await work();
    times.push(performance.now() - startMs);
  }
  times.sort((a, b) => a - b);
  const at = (share) => times[Math.ceil(share * count) - 1].toFixed(2);
  return `median ${at(0.5)} ms, p99 ${at(0.99)} ms`;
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
