import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { seededRandom } from "../simulation/world.ts";
import { download } from "../support/api.ts";
import { cableTo } from "../support/cable.ts";
import { scratch } from "../support/environment.ts";
import { publishingJob, SHELL, wasmJob } from "../support/guests.ts";
import { hasMosquitto, mosquittoFor } from "../support/mosquitto.ts";
import { dunlin, fixedPorts, isRunning, runnersOf, serve } from "../support/processes.ts";

const JOBS = 1000;
const AGENTS = 3;
/** Each kills the orchestrator, the broker and every agent once, and cuts a link. */
const CYCLES = 10;
const LONG_LOG_BYTES = 200_000;

/** A strike waits until no more jobs than this are open, so that all of them meet work under way. */
const OPEN_JOBS_MAX = 40;
const PATIENTLY = { timeout: 300_000, interval: 100 };

/** The nth job, with what it must print and publish. */
function workOf(n) {
  const Name = `storm-${n}`;
  // Some are replaced while their node is away, so that two results compete.
  const job = { Name, Disconnect: { ReplaceAfter: n % 7 === 0 ? "1s" : "1h" } };
  const task = { Resources: { CPU: 0.25, Memory: "16MiB" } };
  const options = { ...job, task };
  if (n % 10 === 0) {
    const commands = [`write out/name ${Name}`, `fill out/bulk ${50_000 + n}`, `echo ${Name}`];
    return {
      job: publishingJob("local", {}, commands, options),
      log: `${Name}\n`,
      files: { "out/name": `${Name}\n`, "out/bulk": "x".repeat(50_000 + n) },
    };
  }
  if (n % 10 === 1) {
    // The pause lets the start of the log travel while the task runs.
    const commands = [`echo ${Name}`, `flood ${LONG_LOG_BYTES}`, "sleep 400", "echo ."];
    const log = `${Name}\n${"x".repeat(LONG_LOG_BYTES)}.\n`;
    return { job: wasmJob(SHELL, commands, options), log };
  }
  return { job: wasmJob(SHELL, [`sleep ${n % 300}`, `echo ${Name}`], options), log: `${Name}\n` };
}

async function startHub(directory, broker) {
  const flags = ["--data-dir", directory, "--advertise", "127.0.0.1", ...(await fixedPorts())];
  const hub = {
    uploads: () => readdirSync(join(directory, "orchestrator/uploads")),
    kill: () => hub.program.kill(),
    async start() {
      hub.program = await serve(["orchestrator", ...flags, "--broker", broker.url]);
    },
  };
  await hub.start();
  return hub;
}

/** An agent that reaches the broker and the orchestrator through cables. */
async function joinAgent(hub) {
  const directory = scratch();
  const pathOf = (name) => join(directory, "agent", name);
  const agent = {
    cables: [],
    orphans: [],
    start(...flags) {
      agent.program = dunlin(["agent", "--data-dir", directory, "--cpu", "0.75", ...flags]);
    },
    kill() {
      agent.orphans.push(...runnersOf(agent.program));
      return agent.program.kill();
    },
    async leftovers() {
      // A copy, since the agent holds the store's lock.
      const copy = scratch();
      cpSync(pathOf("store"), copy, { recursive: true });
      const store = await openLevelStore(copy);
      const entries = await store.list({ prefix: "" }).finally(() => store.close());
      return [
        ...entries.map(({ key }) => key).filter((key) => /^(execution|report)\//.test(key)),
        ...readdirSync(pathOf(""), { recursive: true }).filter((path) =>
          /^(work|kept)\//.test(path),
        ),
        // One runner stays as the spare.
        ...runnersOf(agent.program).slice(1),
        ...agent.orphans.filter(isRunning),
      ];
    },
  };
  agent.start("--join", (await hub.program.cli(["join-token"])).stdout.trim());
  await agent.program.prints(/is connected/);
  await agent.kill();

  const membership = JSON.parse(readFileSync(pathOf("membership.json"), "utf8"));
  for (const name of ["brokerUrl", "httpsUrl"]) {
    const cable = await cableTo(membership[name]);
    agent.cables.push(cable);
    membership[name] = cable.url;
  }
  writeFileSync(pathOf("membership.json"), JSON.stringify(membership));
  agent.start();
  await agent.program.prints(/is connected/);
  return agent;
}

/** Submits jobs, and knows which of them have yet to end. */
class Client {
  accepted = new Map();
  #open = new Set();

  constructor(api) {
    this.api = api;
  }

  /** If an answer is lost, the job's name tells whether it was taken. */
  async submit(work) {
    const attempt = async () => {
      const { status, body } = await this.api.call("GET", `jobs/${work.job.Name}`);
      return status === 404 ? this.api.submit(work.job) : body.Job.ID;
    };
    const id = await vi.waitFor(attempt, PATIENTLY);
    this.accepted.set(id, work);
    this.#open.add(id);
  }

  openJobsFallTo(count) {
    return vi.waitFor(async () => {
      for (const id of this.#open) {
        const { StateType } = await this.api.state(id);
        if (["Completed", "Failed"].includes(StateType)) this.#open.delete(id);
      }
      expect([...this.#open].slice(count), "these jobs have not ended").toEqual([]);
    }, PATIENTLY);
  }
}

test.runIf(hasMosquitto())(
  "1,000 jobs get one right result each, and leave nothing behind, through 50 SIGKILLs and cut links",
  {
    timeout: 1_200_000,
  },
  async () => {
    const { between, chance, fraction, pick } = seededRandom(1);
    const directory = scratch();
    const broker = await mosquittoFor(directory);
    const hub = await startHub(directory, broker);
    const agents = await Promise.all(Array.from({ length: AGENTS }, () => joinAgent(hub)));
    const { api } = hub.program;
    const client = new Client(api);

    let kills = 0;
    const killOf = (victim) => async () => {
      const { code } = await victim.kill();
      expect(code, "it had not ended by itself").toBe(null);
      kills++;
      await sleep(between(0, 500));
      await victim.start();
    };
    const cutLink = async () => {
      const { cables } = pick(agents);
      for (const cable of cables) cable.cut({ isSilent: chance(0.5) });
      await sleep(between(500, 2500));
      for (const cable of cables) cable.mend();
    };
    const shuffled = (items) =>
      items
        .map((item) => [fraction(), item])
        .sort(([a], [b]) => a - b)
        .map(([, item]) => item);
    const strikes = Array.from({ length: CYCLES }).flatMap(() =>
      shuffled([...[hub, broker, ...agents].map(killOf), cutLink]),
    );

    const works = Array.from({ length: JOBS }, (_, n) => workOf(n));
    for (const [index, strike] of strikes.entries()) {
      const batch = works.splice(0, Math.ceil(works.length / (strikes.length - index)));
      await Promise.all([
        sleep(between(0, 400)).then(strike),
        ...batch.map((work) => sleep(between(0, 300)).then(() => client.submit(work))),
      ]);
      await client.openJobsFallTo(OPEN_JOBS_MAX);
    }
    await client.openJobsFallTo(0);
    expect([client.accepted.size, kills]).toEqual([JOBS, 50]);

    let secondRuns = 0;
    const unreported = new Set();
    for (const [id, { job, log, files }] of client.accepted) {
      const { Job, Executions } = await api.get(`jobs/${id}?include=executions`);
      expect(Job, job.Name).toMatchObject({ Version: 1, State: { StateType: "Completed" } });
      secondRuns += Executions.Items.filter(({ Run }) => Run > 1).length;
      for (const { ID, RunOutput } of Executions.Items) if (!RunOutput) unreported.add(ID);
      const results = Executions.Items.filter((each) => each.ComputeState.Name === "Completed");
      expect(results, job.Name).toHaveLength(1);
      expect((await api.logs(id)) === log, `the log of ${job.Name}`).toBe(true);
      if (files) expect(await download(results[0].PublishedResult.Params.URL)).toMatchObject(files);
    }
    expect(secondRuns, "kills met running tasks").toBeGreaterThan(0);

    // What a lost run had sent of its log is all the log that it has, and stays with its job.
    const isLostRunsLog = (name) => name.includes(".log.") && unreported.has(name.split(".")[0]);
    const leftovers = async () => [
      ...hub.uploads().filter((name) => !isLostRunsLog(name)),
      ...(await Promise.all(agents.map((agent) => agent.leftovers()))).flat(),
    ];
    await expect.poll(leftovers, { timeout: 90_000, interval: 1000 }).toEqual([]);
  },
);
