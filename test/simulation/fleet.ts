import { join } from "node:path";
import { startAgent } from "../../agent/agent.ts";
import { policiesFor } from "../../agent/bidding/policies.ts";
import { KeptResults } from "../../agent/publishers/kept-results.ts";
import { localPublisher } from "../../agent/publishers/local.ts";
import { readSubmission } from "../../core/model/schema/job-schema.ts";
import { demandOf } from "../../core/model/task.ts";
import { sleep } from "../../core/platform/clock.ts";
import { startOrchestrator } from "../../orchestrator/orchestrator.ts";
import { platform, scratch } from "../support/environment.ts";
import { Disk, Life, Network, seededRandom, VirtualTime } from "./world.ts";

export const NODE_CPU = 1;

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
};

/** A job for the simulated engine. One that `bids` makes the orchestrator ask before it assigns. */
export function sleepJob({
  ms = 1000,
  exitCode = 0,
  CPU = 0.5,
  bids = false,
  fetches = false,
  Timeouts,
  ...job
} = {}) {
  const InputSources = bids
    ? [{ Source: { Type: "local", Params: { SourcePath: "/data" } }, Target: "/in" }]
    : [];
  if (fetches) InputSources.push({ Source: { Type: "remote" }, Target: "/fetched" });
  const task = {
    Name: "main",
    Engine: { Type: "sleep", Params: { ms, exitCode } },
    Resources: { CPU, Memory: "16MiB" },
    InputSources,
    Timeouts,
  };
  return readSubmission({ Type: "batch", Tasks: [task], ...job });
}

/** The real orchestrator and the real agents, on a virtual clock, a faulty broker and volatile disks. */
export class SimulatedFleet {
  time = new VirtualTime();
  network = new Network(this.time);
  hub = { disk: new Disk() };
  nodes = [];
  /** Every start of a task, as the engines saw it. */
  starts = [];
  #workDirectory = join(scratch(), "work");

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

  crash(machine, willDelayMs) {
    machine.life.isOver = true;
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
      ...platform,
      clock: life.clock,
      random: this.random,
      store: disk.open(life),
      dial: this.network.dialerFor(life),
    };
    machine.process =
      machine === this.hub
        ? await startOrchestrator({ ...parts, ...this.options })
        : await this.#startAgent(machine, parts);
    Object.assign(disk, { latencyMs, refusal });
  }

  #startAgent(node, parts) {
    let cpuInUse = 0;
    const run = async ({ task, env, signal }) => {
      const {
        DUNLIN_JOB_ID: jobId,
        DUNLIN_EXECUTION_ID: executionId,
        DUNLIN_PARTITION_INDEX: partition,
      } = env;
      // What the agent had written down by the time that the task started.
      const record = node.disk.read(`execution/${executionId}`);
      this.starts.push({
        jobId,
        executionId,
        partition,
        run: record?.run,
        nodeId: node.id,
        atMs: this.time.nowMs,
      });
      if (node.isBroken) throw new Error("broken");
      cpuInUse += demandOf(task).CPU;
      node.peakCpu = Math.max(node.peakCpu, cpuInUse);
      try {
        await sleep(parts.clock, task.Engine.Params.ms, signal);
        return { code: task.Engine.Params.exitCode };
      } finally {
        // A task takes a moment to die.
        if (signal.aborted) await sleep(parts.clock, 50);
        cpuInUse -= demandOf(task).CPU;
      }
    };
    const kept = new KeptResults(this.#workDirectory, 0, parts.logger);
    const infoNow = () => ({
      ...INFO,
      labels: node.labels ?? {},
      holdsBids: node.holdBids !== undefined,
    });
    const readVitals = async () => ({ load: 0, concerns: node.concerns });
    return startAgent({
      ...parts,
      name: node.id,
      keyId: `key-${node.id}`,
      info: infoNow(),
      readInfo: async () => infoNow(),
      readVitals,
      policies: policiesFor({ holdBids: node.holdBids }, parts.clock, readVitals),
      workDirectory: this.#workDirectory,
      engines: { sleep: { run } },
      sources: {
        remote: {
          async survey(_params, { share }) {
            await sleep(parts.clock, node.surveyMs ?? 0);
            return { fetchBytes: node.missingBytes?.(share.index), diskBytes: 0 };
          },
          stage: async () => ({ hostPath: "/data", writable: false }),
        },
        local: {
          survey: async () =>
            node.lacksPath ? { refusal: "has no /data" } : { fetchBytes: 0, diskBytes: 0 },
          stage: async () => ({ hostPath: "/data", writable: false }),
        },
      },
      publishers: { local: localPublisher(kept) },
      kept,
    });
  }
}
