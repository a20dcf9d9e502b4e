// The orchestrator's logic and its real store, with a simulated fleet in the same process.
import { mkdtempSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { readSubmission } from "../../dist/core/jobfile/schema/job-schema.js";
import { FIELD_FEATURES } from "../../dist/core/model/field-features.js";
import { systemClock } from "../../dist/core/platform/clock.js";
import { systemRandom } from "../../dist/core/platform/ids.js";
import { openLevelStore } from "../../dist/core/platform/level-store.js";
import { createLogger } from "../../dist/core/platform/logger.js";
import { limitHeapGrowth } from "../../dist/core/platform/runtime.js";
import { startOrchestrator } from "../../dist/orchestrator/orchestrator.js";
import { keys } from "../../dist/orchestrator/state/layout.js";
import { fromRoot, percentile, residentMiB, show, timeOf, timesOf } from "./harness.mjs";
import { keyIdOf, ProtocolAgents } from "./protocol-agents.mjs";

const { values: flags } = parseArgs({ options: { nodes: { type: "string", default: "100000" } } });
const NODES = Number(flags.nodes);
/** Small jobs arrive on a schedule, so that a stall counts against every job that it delays. */
const SMALL_JOB_EVERY_MS = 20;
const FRESH_CONTACT_MS = 5000;

/** As large as a real agent's, with labels and a path that only this node has. */
const infoOf = (index) => ({
  version: "0.1.0",
  platform: "linux-arm64",
  labels: {
    Architecture: "arm64",
    "Operating-System": "linux",
    Runtime: "node",
    Cores: "4",
    Board: "raspberry-pi-4-model-b",
    site: `site-${index % 1000}`,
    name: `n${index}`,
  },
  hardware: {
    cpu: "Cortex-A72",
    cores: 4,
    memoryBytes: 2 ** 32,
    diskBytes: 3e10,
    os: "Debian GNU/Linux 12",
  },
  devices: {
    board: "Raspberry Pi 4 Model B Rev 1.5",
    serial: keyIdOf(index).slice(16),
    gpus: [],
    cameras: [],
    serialPorts: [],
  },
  capacity: { CPU: 3.2, Memory: 3e9, Disk: 2e10 + index, GPU: 0 },
  executionsMax: 64,
  runnerBytes: 9 * 2 ** 20,
  wasm: {
    runtime: "node",
    version: "20.20.2",
    features: ["simd", "bulk-memory", "multi-value", "reference-types", "exceptions", "tail-call"],
  },
  features: ["health-reports", ...Object.values(FIELD_FEATURES)],
  engines: ["simulated", "wasm", "javascript", "python", "sql", "files"],
  sources: ["inline", "local", "localDirectory", "urlDownload", "s3", "oci", "job"],
  publishers: ["local", "noop", "http", "s3managed"],
  allowedPaths: ["/var/log", `/data/n${index}`],
  network: "none",
  caveats: [],
  holdsBids: false,
  inputsTag: `tag-${index}`,
});
const hasPath = (index, path) => path === "/var/log" || path === `/data/n${index}`;

function jobOf(Type, { ends = true, path, ...more } = {}) {
  const InputSources = path && [
    { Source: { Type: "local", Params: { SourcePath: path } }, Target: "/in" },
  ];
  const Engine = { Type: "simulated", Params: { ends } };
  return readSubmission({ Type, Tasks: [{ Name: "t", Engine, InputSources }], ...more });
}

async function enrol(store) {
  for (let from = 0; from < NODES; from += 1000) {
    const changes = Array.from({ length: Math.min(1000, NODES - from) }, (_, at) => {
      const [id, keyId, info] = [`n${from + at}`, keyIdOf(from + at), infoOf(from + at)];
      const record = { membership: "APPROVED", infoRevision: 1, incarnation: "i", reportsAcked: 0 };
      return { key: keys.node(id), value: { ...record, id, keyId, info } };
    });
    await store.commit(changes, { sync: false });
  }
}

const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;
const spread = (times) =>
  `median ${percentile(times, 0.5).toFixed(2)} ms, p99 ${percentile(times, 0.99).toFixed(2)} ms`;

await limitHeapGrowth();
const directory = mkdtempSync(fromRoot(".dunlin-bench-"));
const store = await openLevelStore(directory);
try {
  await enrol(store);
  const agents = new ProtocolAgents(NODES, infoOf, hasPath);
  const platform = { clock: systemClock, random: systemRandom, logger: createLogger("warn") };
  let orchestrator;
  async function timed(name, work) {
    const before = process.cpuUsage();
    const ms = await timeOf(work);
    const { user, system } = process.cpuUsage(before);
    show(name, `${seconds(ms)} (processor ${seconds((user + system) / 1000)})`);
  }
  await timed(`Starting with ${NODES} nodes`, async () => {
    orchestrator = await startOrchestrator({
      ...platform,
      store,
      dial: agents.dial,
      rootSecret: "x",
    });
  });
  const { jobs, writer } = orchestrator;
  const never = new AbortController();
  async function run(submission) {
    const job = await jobs.waitForEnd(await jobs.submit(submission), 600_000, AbortSignal.any([]));
    if (job.state !== "Completed") throw new Error(job.message);
    return job;
  }
  async function withSmallJobs(name, work) {
    const [times, running] = [[], []];
    let dueMs = performance.now();
    const submitting = setInterval(() => {
      for (; dueMs <= performance.now(); dueMs += SMALL_JOB_EVERY_MS) {
        const startMs = dueMs;
        running.push(run(jobOf("batch")).then(() => times.push(performance.now() - startMs)));
      }
    }, 1);
    await timed(name, work);
    clearInterval(submitting);
    await Promise.all(running);
    show(
      `  ${times.length} small jobs meanwhile`,
      `${spread(times)}, slowest ${Math.round(Math.max(...times))} ms`,
    );
  }

  await timed("All connected", () => agents.connect());
  // A node that was heard from just now would be spared its bid.
  await sleep(FRESH_CONTACT_MS);
  await withSmallJobs("An ops job on all", async () => {
    const { message } = await run(jobOf("ops"));
    if (!message.startsWith(`${NODES} of ${NODES}`)) throw new Error(message);
  });
  show("Peak memory so far", `${residentMiB(process.pid, "VmHWM")} MiB`);

  const anyNode = () => Math.floor(Math.random() * NODES);
  for (const [name, more] of [
    ["no input", () => ({})],
    ["a path that all have", () => ({ path: "/var/log" })],
    ["a path that one has", () => ({ path: `/data/n${anyNode()}` })],
    [
      "a path and a label",
      () => ({ path: "/var/log", Constraints: [`site=site-${anyNode() % 1000}`] }),
    ],
  ]) {
    const placing = [];
    const whole = await timesOf(300, async () => {
      const submission = jobOf("batch", more());
      const submitted = await writer.write(async (transaction) => {
        const startMs = performance.now();
        const result = await jobs.submitIn(transaction, submission, undefined, {});
        placing.push(performance.now() - startMs);
        return result;
      });
      const { state, message } = await jobs.waitForEnd(submitted, 60_000, never.signal);
      if (state !== "Completed") throw new Error(message);
    });
    show(`Placing a job with ${name}`, `${spread(placing)}; to its result, ${spread(whole)}`);
  }

  let daemon;
  await withSmallJobs("A daemon on all", async () => {
    daemon = await jobs.submit(jobOf("daemon", { ends: false }));
    while (writer.state.slotTableOf(daemon.jobId).counts.placed < NODES) await sleep(50);
  });
  show("Peak memory so far", `${residentMiB(process.pid, "VmHWM")} MiB`);
  await withSmallJobs("Stopping the daemon", async () => {
    await jobs.stop(daemon.jobId, "Stopped");
    await jobs.waitForEnd(daemon, 600_000, never.signal);
  });
  show("Peak memory", `${residentMiB(process.pid, "VmHWM")} MiB`);
  await orchestrator.close();
} finally {
  await store.close();
  rmSync(directory, { recursive: true });
}
