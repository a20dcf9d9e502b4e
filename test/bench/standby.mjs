// Two orchestrators on PostgreSQL, Mosquitto and MinIO: what a job costs there, and how long a takeover takes.
import { chmodSync, cpSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import {
  Bench,
  callApi,
  freePort,
  fromManyClients,
  helloRunner,
  percentile,
  show,
  timeEach,
  timeOf,
  until,
} from "./harness.mjs";
import { fleetBroker, S3_VARIABLES, startMinio, startPostgres } from "./services.mjs";

const { values: flags } = parseArgs({ options: { runtime: { type: "string", default: "node" } } });
const BURST = 2000;
const TAKEOVERS = 3;
/** An agent whose connections end sooner than this backs off, as from a link that flaps. */
const STABLE_MS = 31_000;

const bench = new Bench(flags.runtime);
try {
  bench.showMachine();
  // For PostgreSQL, where it runs as another user.
  chmodSync(bench.directory, 0o711);
  const broker = await fleetBroker(bench, "first");
  await broker.start();
  const shared = [
    ...["--store", await startPostgres(bench), "--broker", broker.url],
    ...["--blobs", "s3://bench/blobs", "--s3-endpoint", await startMinio(bench)],
  ];
  const keysOf = (dataDir) => join(bench.directory, dataDir, "orchestrator/keys.json");
  cpSync(keysOf("first"), keysOf("second"));
  async function start(dataDir, httpsPort) {
    const options = { dataDir, httpsPort, flags: shared, env: S3_VARIABLES };
    return { ...(await bench.startOrchestrator(options)), again: () => start(dataDir, httpsPort) };
  }
  let leader = await start("first", await freePort());
  let standby = await start("second", await freePort());
  const { Token } = await callApi(leader.apiUrl, "POST", "join-tokens");
  await bench.start(["agent", "--join", Token], /is connected/);

  await timeEach(200, helloRunner(leader.apiUrl));
  show("Submit to result, at the leader", await timeEach(500, helloRunner(leader.apiUrl)));
  show("The same, through the standby", await timeEach(500, helloRunner(standby.apiUrl)));
  const burstMs = await timeOf(() => fromManyClients(BURST, helloRunner(leader.apiUrl)));
  show(`A burst of ${BURST}`, `${Math.round((1000 * BURST) / burstMs)} a second`);

  for (const signal of ["SIGKILL", "SIGSTOP"]) {
    const [answers, results] = [[], []];
    while (answers.length < TAKEOVERS) {
      await sleep(STABLE_MS);
      const startMs = performance.now();
      process.kill(leader.pid, signal);
      await until("the standby", () => callApi(standby.apiUrl, "GET", "jobs?limit=1"));
      answers.push(performance.now() - startMs);
      await until("a job", helloRunner(standby.apiUrl));
      results.push(performance.now() - startMs);
      await leader.kill();
      [leader, standby] = [standby, await leader.again()];
    }
    const inSeconds = (times) =>
      `median ${(percentile(times, 0.5) / 1000).toFixed(1)} s, longest ${(Math.max(...times) / 1000).toFixed(1)} s`;
    show(`From a ${signal} until the API answers`, inSeconds(answers));
    show("And until a new job has its result", inSeconds(results));
  }
} finally {
  await bench.close();
}
