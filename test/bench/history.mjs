// The API and a restart, as the store fills with finished jobs. They are copies of one that really ran.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { openLevelStore } from "../../dist/core/platform/level-store.js";
import { keys, STORE_DIRECTORY } from "../../dist/orchestrator/state/layout.js";
import { changesFor } from "../../dist/orchestrator/state/plan-changes.js";
import { Records } from "../../dist/orchestrator/state/records.js";
import {
  Bench,
  callApi,
  freePort,
  helloRunner,
  residentMiB,
  show,
  timeEach,
  timeOf,
  until,
} from "./harness.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    jobs: { type: "string", default: "1000000" },
  },
});
const JOBS = Number(flags.jobs);
const REQUESTS = 500;
const COPIES_PER_COMMIT = 500;
/** For LevelDB to finish merging what was written far faster than jobs could end. */
const SETTLING_MS = 20_000;

const bench = new Bench(flags.runtime);
const jobIds = [];

async function copyUpTo(count, modelId) {
  const store = await openLevelStore(join(bench.directory, "data/orchestrator", STORE_DIRECTORY));
  const records = new Records(store);
  const job = await records.job(modelId);
  const [execution] = await records.executionsOf(job);
  const { items: events } = await records.history(job.id, job.version, { limit: 100 });
  const watermark = await store.get(keys.watermark);

  function copy() {
    const [jobId, executionId] = [`j-${crypto.randomUUID()}`, `e-${crypto.randomUUID()}`];
    jobIds.push(jobId);
    watermark.endedCount++;
    const spec = { ...job.spec, Name: jobId };
    const times = { createdSequence: ++watermark.sequence, modifiedAtMs: Date.now() };
    const plan = {
      nodes: [],
      acks: [],
      queues: new Map(),
      removedNodeIds: [],
      jobs: [{ after: { ...job, ...times, id: jobId, spec } }],
      executions: [{ ...execution, jobId, id: executionId }],
      events: events.map((event) => ({ ...event, jobId, sequence: ++watermark.sequence })),
    };
    return changesFor(plan, ++watermark.steadyMs);
  }
  while (jobIds.length < count) {
    const changes = Array.from({ length: COPIES_PER_COMMIT }, copy).flat();
    await store.commit([...changes, { key: keys.watermark, value: watermark }], { sync: false });
  }
  await sleep(SETTLING_MS);
  await store.close();
}

async function measure({ apiUrl, pid }) {
  const runHello = helloRunner(apiUrl);
  const get = (path) => callApi(apiUrl, "GET", path);
  await until("the agent", async () => (await get("fleet")).Items[0].State !== "Offline");
  const fresh = [];
  await timeEach(REQUESTS, async () => fresh.push((await runHello()).ID));
  const known = jobIds.length > 0 ? jobIds : fresh;
  const anyJob = () => known[Math.floor(Math.random() * known.length)];
  show("  Submit to result", await timeEach(REQUESTS, runHello));
  show("  Get any job", await timeEach(REQUESTS, () => get(`jobs/${anyJob()}?include=executions`)));
  show("  List the newest 100", await timeEach(REQUESTS, () => get("jobs?limit=100&reverse=true")));
  show(
    "  A page of a search that finds nothing",
    await timeEach(20, () => get("jobs?labels=no%3Dsuch")),
  );
  show("  Memory", `${residentMiB(pid)} MiB, ${residentMiB(pid, "RssAnon")} without mapped files`);
  return fresh[0];
}

try {
  bench.showMachine();
  const options = { mqttPort: await freePort(), flags: ["--retain-jobs", String(2 * JOBS)] };
  let { orchestrator, apiUrl } = await bench.startFleet([], {}, options);
  console.log("An empty store");
  const modelId = await measure({ ...orchestrator, apiUrl });
  for (const count of [JOBS / 10, JOBS]) {
    await orchestrator.kill("SIGTERM");
    await copyUpTo(count, modelId);
    console.log(`${count} finished jobs`);
    orchestrator = await bench.startOrchestrator(options);
    await measure(orchestrator);
    await orchestrator.kill();
    const restartMs = await timeOf(async () => {
      orchestrator = await bench.startOrchestrator(options);
    });
    show("  Restart after a SIGKILL", `${restartMs.toFixed(0)} ms`);
  }
} finally {
  await bench.close();
}
