// How much processor time a task that reserved a core gets beside six that reserved 100m and spin. Linux only.
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import loadWabt from "wabt";
import {
  Bench,
  batchJob,
  callApi,
  inline,
  processorSeconds,
  show,
  until,
  withDescendants,
} from "./harness.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    // An image that is on the machine and has `sh`. With it, containers are measured too.
    image: { type: "string" },
    seconds: { type: "string", default: "5" },
  },
});
const SETTLING_MS = 3000;

const SPINNER = (await loadWabt())
  .parseWat("", '(module (memory (export "memory") 1) (func (export "_start") (loop (br 0))))')
  .toBinary({}).buffer;
const SPIN = "while :; do :; done";
const ENGINES = {
  Wasm: { Type: "wasm", Params: { EntryModule: { Source: inline(SPINNER) } } },
  Docker: {
    Type: "docker",
    Params: {
      Image: flags.image,
      Parameters: ["sh", "-c", `trap exit TERM; ${SPIN} & ${SPIN} & wait`],
    },
  },
};

let bench = new Bench(flags.runtime);
const docker = (...args) => execFileSync("docker", args, { encoding: "utf8" }).match(/\S+/g) ?? [];

const containers = () => docker("ps", "--quiet", "--filter", "label=dunlin.agent");
const OTHERS_CONTAINERS = flags.image ? containers() : [];

/** The processes of every task of that engine. */
function processesOf(engine, agentPid) {
  if (engine === "Wasm") return withDescendants(agentPid).slice(1);
  return containers()
    .filter((id) => !OTHERS_CONTAINERS.includes(id))
    .flatMap((id) => docker("inspect", "--format", "{{.State.Pid}}", id))
    .flatMap(withDescendants);
}

/** The cores that each process uses. */
async function coresOf(pids, forMs) {
  const [before, startMs] = [pids.map(processorSeconds), performance.now()];
  await sleep(forMs);
  const seconds = (performance.now() - startMs) / 1000;
  return pids.map((pid, index) => (processorSeconds(pid) - before[index]) / seconds);
}

/** Starts each group of tasks in turn, on a new agent, and shows the cores that each group then uses. */
async function measure(...groups) {
  const fleet = await bench.startFleet(["--cpu", "1.6"]);
  const [jobIds, pidsByGroup] = [[], []];
  for (const [Count, engine, CPU] of groups) {
    const job = { ...batchJob(ENGINES[engine], { Resources: { CPU } }), Count };
    jobIds.push((await callApi(fleet.apiUrl, "PUT", "jobs", { Job: job })).JobID);
    await until("the tasks to spin", async () => {
      const pids = processesOf(engine, fleet.agentPid).filter(
        (pid) => !pidsByGroup.flat().includes(pid),
      );
      // A runner that has only started has used less.
      const spinning = pids.filter(
        (pid) => processorSeconds(pid) > (engine === "Wasm" ? 0.4 : 0.05),
      );
      return spinning.length === Count * (engine === "Wasm" ? 1 : 2) && pidsByGroup.push(spinning);
    });
  }
  await sleep(SETTLING_MS);
  const used = await Promise.all(pidsByGroup.map((pids) => coresOf(pids, 1000 * flags.seconds)));
  show(
    groups.map(([count, engine, CPU]) => `${count} ${engine} at ${CPU}`).join(", "),
    `${used.map((cores) => cores.reduce((sum, each) => sum + each).toFixed(2)).join(", ")} cores`,
  );
  for (const id of jobIds) await callApi(fleet.apiUrl, "DELETE", `jobs/${id}`);
  if (flags.image)
    await until("the containers to go", async () => processesOf("Docker").length === 0);
  await bench.close();
  bench = new Bench(flags.runtime);
}

try {
  bench.showMachine();
  await measure([1, "Wasm", "1"]);
  await measure([6, "Wasm", "100m"]);
  await measure([6, "Wasm", "100m"], [1, "Wasm", "1"]);
  if (flags.image) {
    await measure([6, "Docker", "100m"], [1, "Wasm", "1"]);
    await measure([6, "Wasm", "100m"], [1, "Docker", "1"]);
    await measure([2, "Wasm", "50m"], [1, "Docker", "1.5"]);
  }
} finally {
  await bench.close();
}
