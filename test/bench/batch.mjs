// The rate at which the orchestrator accepts jobs, in batches and one by one, and its answers meanwhile.
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { stringify } from "yaml";
import { DunlinClient } from "../../dist/cli/client/index.js";
import {
  Bench,
  fromManyClients,
  fromRoot,
  percentile,
  processorSeconds,
  show,
  timeOf,
} from "./harness.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    jobs: { type: "string", default: "10000" },
    "sync-ms": { type: "string" },
  },
});
const JOBS = Number(flags.jobs);
const HELLO = readFileSync(fromRoot("wasm-examples/hello/hello.wasm"));
/** The same module with a custom section of 3 MiB, whose size is in LEB128. */
const LARGE = Buffer.concat([
  HELLO,
  Buffer.from([0, 0x80, 0x80, 0xc0, 0x01, 1, 120]),
  randomBytes(3 * 2 ** 20 - 2),
]);
const bench = new Bench(flags.runtime);

/** No node joins, so the jobs wait, and only their submission is measured. */
const jobOf = (index) => ({
  Type: "batch",
  Tasks: [
    {
      Name: "main",
      Engine: { Type: "wasm", Params: { EntryModule: "hello.wasm", Parameters: [`${index}`] } },
      Timeouts: { QueueTimeout: "1h" },
    },
  ],
});
const jobsOf = (length) => Array.from({ length }, (_, index) => jobOf(index));

/** Gives the work that submits the jobs in one request. */
function inOneBatch(jobs, module) {
  return async (client) => {
    const { Refused, Items } = await client.submitBatch(jobs, [["hello.wasm", module]]);
    if (Refused > 0) throw new Error(JSON.stringify(Items.find((item) => item.Error)));
  };
}

const oneByOne = (count) => (client) =>
  fromManyClients(count, () => client.submit(jobOf(0), [["hello.wasm", HELLO]]));

async function measure(title, count, work) {
  const { apiUrl, pid } = await bench.startOrchestrator({ dataDir: title });
  const [client, prober] = [new DunlinClient(apiUrl), new DunlinClient(apiUrl)];
  await inOneBatch(jobsOf(200), HELLO)(client);
  const [probes, beforeSeconds] = [[], processorSeconds(pid)];
  let isDone = false;
  const probe = async () => {
    for (; !isDone; await sleep(5)) probes.push(await timeOf(() => prober.version()));
  };
  const submitting = timeOf(() => work(client)).finally(() => {
    isDone = true;
  });
  const [ms] = await Promise.all([submitting, probe()]);
  const processorMs = ((processorSeconds(pid) - beforeSeconds) * 1000) / count;
  const [p99, longest] = [0.99, 1].map((share) => Math.round(percentile(probes, share)));
  show(
    title,
    `${Math.round((count / ms) * 1000)} jobs/s, processor ${processorMs.toFixed(2)} ms a job; other requests: p99 ${p99} ms, longest ${longest} ms`,
  );
  await bench.stopAll();
}

try {
  bench.showMachine();
  if (flags["sync-ms"]) bench.slowSyncs(Number(flags["sync-ms"]));
  const few = Math.ceil(JOBS / 5);
  const yaml = jobsOf(JOBS)
    .map((job) => stringify(job))
    .join("---\n");
  await measure(`${few} jobs, one by one from 64 clients`, few, oneByOne(few));
  await measure(`A batch of ${JOBS}`, JOBS, inOneBatch(jobsOf(JOBS), HELLO));
  await measure(`A batch of ${JOBS} in YAML`, JOBS, inOneBatch(yaml, HELLO));
  await measure(`A batch of ${JOBS} with a 3 MiB module`, JOBS, inOneBatch(jobsOf(JOBS), LARGE));
} finally {
  await bench.close();
}
