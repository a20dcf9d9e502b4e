import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { DockerApi } from "../../dist/agent/engines/docker/api.js";
import { Bench, jobRunner, percentile, show, timeOf } from "./harness.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    image: { type: "string", default: "busybox:1.37" },
    rounds: { type: "string", default: "51" },
  },
});
const host = process.env.DOCKER_HOST ?? "unix:///var/run/docker.sock";
const docker = new DockerApi([host.replace("unix://", "")]);
const bench = new Bench(flags.runtime);
const COMMAND = ["echo", "Hello"];

/** Lets the container before be removed, which neither side is timed for. */
const PAUSE_MS = 150;

/** With the CPU that a job has by default, since a quota slows a container's start. */
async function runDirectly() {
  let id;
  const ms = await timeOf(async () => {
    const HostConfig = { NetworkMode: "none", NanoCpus: 25e7, Memory: 2 ** 28 };
    const body = { Image: flags.image, Cmd: COMMAND, HostConfig };
    id = (await docker.json("POST", "/containers/create", { body })).Id;
    await docker.json("POST", `/containers/${id}/start`);
    await docker.json("POST", `/containers/${id}/wait`);
  });
  await docker.json("DELETE", `/containers/${id}`);
  return ms;
}

try {
  const { apiUrl } = await bench.startFleet([], { DOCKER_HOST: host });
  const Params = { Image: flags.image, Parameters: COMMAND };
  const runJob = jobRunner(apiUrl, { Type: "docker", Params }, "Hello\n");
  await runJob();
  const [direct, jobs] = [[], []];
  while (jobs.length < Number(flags.rounds)) {
    await sleep(PAUSE_MS);
    direct.push(await runDirectly());
    await sleep(PAUSE_MS);
    jobs.push(await timeOf(runJob));
  }
  bench.showMachine();
  const [directMs, jobMs] = [direct, jobs].map((times) => Math.round(percentile(times, 0.5)));
  show("Create, start and wait, directly", `median ${directMs} ms`);
  show("A job, from submission to result", `median ${jobMs} ms, ${jobMs - directMs} ms more`);
} finally {
  await bench.close();
}
