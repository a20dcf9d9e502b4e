// What an agent costs while it waits, whether it grows with work, and how soon it is of use after a start.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import {
  Bench,
  batchJob,
  callApi,
  fromManyClients,
  HELLO_ENGINE,
  helloRunner,
  percentile,
  processorSeconds,
  pssMiB,
  show,
  sumOver,
} from "./harness.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    jobs: { type: "string", default: "100000" },
  },
});
const JOBS = Number(flags.jobs);
const DRAINING_MS = 30_000;
/** Whole intervals of both the heartbeat and MQTT's keep-alive. */
const IDLE_MS = 180_000;
const STARTS = 9;
/** Ethernet, IPv4, and TCP with timestamps. */
const HEADER_BYTES = 14 + 20 + 32;

/** Both ways, on the connections that are open. */
function bytesOnWire(pid) {
  const sockets = execFileSync("ss", ["-HOtinp"], { encoding: "utf8" })
    .split("\n")
    .filter((line) => line.includes(`pid=${pid},`))
    .join(" ");
  const sum = (pattern) =>
    [...sockets.matchAll(pattern)].reduce((all, [, n]) => all + Number(n), 0);
  return sum(/ bytes_(?:sent|received):(\d+)/g) + HEADER_BYTES * sum(/ segs_(?:in|out):(\d+)/g);
}

const bytesWritten = (pid) =>
  Number(/^write_bytes: (\d+)/m.exec(readFileSync(`/proc/${pid}/io`, "utf8"))[1]);

function showMemory(when, { pid }) {
  show(`Memory ${when}`, `${pssMiB(pid)} MiB PSS, ${pssMiB(pid, "Pss_Anon")} without mapped files`);
}

async function showIdleCost({ pid }) {
  const [seconds, bytes] = [sumOver(pid, processorSeconds), bytesOnWire(pid)];
  const written = sumOver(pid, bytesWritten);
  await sleep(IDLE_MS);
  const share = (1000 * (sumOver(pid, processorSeconds) - seconds)) / IDLE_MS;
  const perDay = ((bytesOnWire(pid) - bytes) * 86_400_000) / IDLE_MS;
  show("Idle: processor", `${(100 * share).toFixed(2)}% of a core`);
  show("Idle: written to disk", `${sumOver(pid, bytesWritten) - written} bytes`);
  show("Idle: traffic", `${(perDay / 1e6).toFixed(2)} MB a day`);
}

const bench = new Bench(flags.runtime, { isAgentApart: true });
try {
  bench.showMachine();
  let { apiUrl, agent } = await bench.startFleet();
  const call = (...args) => callApi(apiUrl, ...args);

  await sleep(DRAINING_MS);
  showMemory("before any job", agent);

  // A job waits for it. Its result is a bound on its first bid.
  const times = [];
  while (times.length < STARTS) {
    await agent.kill("SIGTERM");
    const job = batchJob(HELLO_ENGINE, { Timeouts: { QueueTimeout: 60 } });
    const { JobID } = await call("POST", "jobs", job);
    const startMs = performance.now();
    agent = await bench.start(["agent"], /is connected/);
    const { State } = (await call("GET", `jobs/${JobID}?wait=60s`)).Job;
    if (State.StateType !== "Completed") throw new Error(State.Message);
    times.push(performance.now() - startMs);
  }
  show(
    "From its start to a waiting job's result",
    `median ${percentile(times, 0.5).toFixed(0)} ms`,
  );

  await sleep(DRAINING_MS);
  showMemory("30 s after that job", agent);
  await showIdleCost(agent);
  showMemory("after that", agent);

  let done = 0;
  for (const count of [JOBS / 10, JOBS]) {
    await fromManyClients(count - done, helloRunner(apiUrl));
    done = count;
    showMemory(`after ${count} jobs`, agent);
    await sleep(DRAINING_MS);
    showMemory("30 s later", agent);
  }
} finally {
  await bench.close();
}
