import { tmpdir } from "node:os";
import { join } from "node:path";
import { startAgent } from "../../agent/agent.ts";
import { policiesFor } from "../../agent/bidding/policies.ts";
import { KeptResults } from "../../agent/publishers/kept-results.ts";
import { localPublisher } from "../../agent/publishers/local.ts";
import { mqttPublisher } from "../../agent/publishers/mqtt.ts";
import { loaders } from "../../agent/triggers/loaders.ts";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { HEALTH_REPORTS, UPDATE_WINDOWS } from "../../core/model/rollout.ts";
import { sleep } from "../../core/platform/clock.ts";
import { createLogger } from "../../core/platform/logger.ts";
import { startOrchestrator } from "../../orchestrator/orchestrator.ts";
import { handlerEngine } from "./handlers.ts";
import { sleepEngine, uploaderFor } from "./tasks.ts";
import { Disk, Life, Network, seededRandom, VirtualTime } from "./world.ts";

// This is loaded beforehand, since virtual time does not wait for the disk.
await loaders.updateWindow();

export const NODE_CPU = 1;

/** Never made: a simulated task has no files. */
const WORK_DIRECTORY = join(tmpdir(), `dunlin-simulation-${crypto.randomUUID()}`);
const logger = createLogger(process.env.TEST_LOG_LEVEL ?? "silent");

const INFO = {
  version: "0",
  labels: {},
  hardware: { cpu: "simulated", cores: 1, memoryBytes: 2 ** 32, diskBytes: 0, os: "simulated" },
  devices: { board: "", gpus: [], cameras: [], serialPorts: [] },
  capacity: { CPU: NODE_CPU, Memory: 2 ** 32, Disk: 0, GPU: 0 },
  executionsMax: 64,
  engines: ["sleep"],
  sources: ["local", "remote"],
  publishers: ["local"],
  allowedPaths: ["/data"],
  network: "none",
  caveats: [],
  holdsBids: false,
  features: [HEALTH_REPORTS, UPDATE_WINDOWS],
};

/** A job for the simulated engine. One that `bids` makes the orchestrator ask before it assigns, and one with `roles` is a gang. */
export function sleepJob({
  roles,
  ms,
  exitCode,
  failsWith,
  uploads,
  CPU,
  Memory,
  needs,
  bids,
  fetches,
  Timeouts,
  Publisher,
  Env,
  Engine,
  ...job
} = {}) {
  const shared = {
    ms,
    exitCode,
    failsWith,
    uploads,
    CPU,
    Memory,
    needs,
    bids,
    fetches,
    Timeouts,
    Publisher,
    Env,
    ...(Engine && { Engine }),
  };
  const Tasks = Object.entries(roles ?? { main: {} }).map(([Name, role]) =>
    sleepTask({ ...shared, Name, ...role }),
  );
  return readSubmission({ Type: "batch", Tasks, ...(roles && { Gang: {} }), ...job });
}

function sleepTask({
  ms = 1000,
  exitCode = 0,
  failsWith = "",
  uploads = false,
  CPU = 0.5,
  Memory = "16MiB",
  needs,
  bids,
  fetches,
  ...task
}) {
  const InputSources = bids
    ? [{ Source: { Type: "local", Params: { SourcePath: "/data" } }, Target: "/in" }]
    : [];
  if (fetches) InputSources.push({ Source: { Type: "remote" }, Target: "/fetched" });
  const Engine = { Type: "sleep", Params: { ms, exitCode, failsWith, uploads } };
  return { Engine, Resources: { CPU, Memory, ...needs }, InputSources, ...task };
}

/** The real orchestrator and the real agents, on a virtual clock, a faulty broker and volatile disks. */
export class SimulatedFleet {
  time = new VirtualTime();
  network = new Network(this.time);
  hub = { disk: new Disk() };
  nodes = [];
  /** Every start of a task, as the engines saw it. */
  starts = [];
  /** Sees each of them, before it counts as running. */
  onStart = () => {};
  onLog = () => {};

  static async start(seed, nodeCount, options = {}, traitsOf = () => {}) {
    const fleet = new SimulatedFleet();
    Object.assign(fleet, { random: seededRandom(seed), options });
    await fleet.boot(fleet.hub);
    for (let index = 0; index < nodeCount; index++) {
      const node = { id: `n${index}`, disk: new Disk(), peakCpu: 0, ...traitsOf(index) };
      const record = {
        id: node.id,
        keyId: `key-${node.id}`,
        membership: "APPROVED",
        info: INFO,
        infoRevision: 1,
        reportsAcked: 0,
      };
      await fleet.orchestrator.writer.write((transaction) =>
        transaction.evaluate({ type: "node-enrolled", node: record }),
      );
      fleet.nodes.push(node);
      await fleet.boot(node);
    }
    await fleet.time.advance(100);
    return fleet;
  }

  get orchestrator() {
    return this.hub.process;
  }

  async submit(job) {
    const receipt = this.orchestrator.jobs.submit(sleepJob(job));
    await this.time.advance(0);
    return (await receipt).jobId;
  }

  async setQueue(name, settings) {
    const done = this.orchestrator.queues.change(
      name,
      (queue) => ({ ...queue, ...settings }),
      "a test",
    );
    await this.time.advance(0);
    await done;
  }

  job(jobId) {
    return this.hub.disk.read(`job/${jobId}`);
  }

  executions(jobId) {
    const { disk } = this.hub;
    return disk
      .keys(`execution/${jobId}/`)
      .map((key) => disk.read(key))
      .sort((a, b) => a.sequence - b.sequence);
  }

  /** The tasks that really run just now, whatever the orchestrator thinks. */
  running(jobId) {
    const tasks = this.nodes.flatMap((node) => [...node.tasks]);
    return jobId ? tasks.filter((task) => task.jobId === jobId) : tasks;
  }

  cutOff(machine, willDelayMs, noticeMs) {
    machine.life.isCutOff = true;
    this.network.sever(machine.life, willDelayMs, noticeMs);
  }

  mend(machine) {
    machine.life.isCutOff = false;
  }

  /** A power cut that does not mend the link. */
  async reboot(machine) {
    const { isCutOff } = machine.life;
    this.crash(machine);
    await this.boot(machine);
    machine.life.isCutOff = isCutOff;
  }

  crash(machine, willDelayMs) {
    machine.life.isOver = true;
    machine.tasks?.clear();
    this.network.sever(machine.life, willDelayMs);
  }

  /** Time stands still while a process starts. */
  async boot(machine) {
    const { disk } = machine;
    const life = new Life(this.time);
    life.wallOffsetMs = machine.life?.wallOffsetMs ?? life.wallOffsetMs;
    machine.life = life;
    const { latencyMs, refusal } = disk;
    Object.assign(disk, { latencyMs: () => 0, refusal: () => undefined });
    const parts = {
      logger: this.#loggerFor(machine),
      clock: life.clock,
      random: this.random,
      store: disk.open(life),
      dial: this.network.dialerFor(life),
    };
    machine.process =
      machine === this.hub
        ? await startOrchestrator({ ...parts, rootSecret: "simulated", ...this.options })
        : await this.#startAgent(machine, parts);
    Object.assign(disk, { latencyMs, refusal });
  }

  #loggerFor({ id = "hub", life }) {
    const at = (level) => (fields, message) => {
      logger[level]({ atMs: Math.round(this.time.nowMs), on: id, ...fields }, message);
      this.onLog(fields, message, life);
    };
    return { info: at("info"), warn: at("warn"), error: at("error") };
  }

  #startAgent(node, parts) {
    const kept = new KeptResults(WORK_DIRECTORY, 0, parts.logger);
    const infoNow = () => ({
      ...INFO,
      labels: node.labels ?? {},
      holdsBids: node.holdBids !== undefined,
      ...node.info,
    });
    const readVitals = async () => ({ load: 0, concerns: node.concerns, outside: node.outside });
    const siteBroker = node.site?.brokerFor(node.life);
    return startAgent({
      ...parts,
      siteBroker,
      queueDisk: node.queueDisk && {
        exists: node.queueDisk.commits > 0,
        open: async () => node.queueDisk.open(node.life),
        budgetBytes: 2 ** 30,
        spareBytes: async () => node.spareBytes ?? 2 ** 30,
      },
      name: node.id,
      keyId: `key-${node.id}`,
      info: infoNow(),
      readInfo: async () => infoNow(),
      readVitals,
      upgrader: node.upgraderFor?.(node, parts.clock),
      policies: policiesFor({ holdBids: node.holdBids }, parts.clock, readVitals),
      workDirectory: WORK_DIRECTORY,
      engines: { sleep: sleepEngine(this, node), javascript: handlerEngine(this, node) },
      blobs: uploaderFor(this, node),
      sources: {
        remote: {
          async estimateCost(_params, { partition }) {
            await sleep(parts.clock, node.surveyMs ?? 0);
            return { fetchBytes: node.missingBytes?.(partition.index), diskBytes: 0 };
          },
          async stage() {
            await node.fetch?.();
            return { hostPath: "/data", writable: false };
          },
        },
        local: {
          estimateCost: async () =>
            node.lacksPath ? { refusal: "has no /data" } : { fetchBytes: 0, diskBytes: 0 },
          stage: async () => ({ hostPath: "/data", writable: false }),
        },
      },
      publishers: { local: localPublisher(kept), mqtt: mqttPublisher(siteBroker) },
      kept,
    });
  }
}
