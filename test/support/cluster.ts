import { join } from "node:path";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { startDevice } from "../../agent/device.ts";
import { openSqlSandbox } from "../../cli/daemons/sql-sandbox.ts";
import { serveOrchestrator } from "../../orchestrator/server.ts";
import { Api } from "./api.ts";
import { platform, scratch } from "./environment.ts";
import { runnerCommand } from "./sandbox.ts";

/** A real orchestrator and real agents in this process, on loopback, with their real stores. */
export class Cluster {
  devices = [];

  static start(...agents) {
    return Cluster.startWith({}, ...agents);
  }

  static async startWith(settings, ...agents) {
    const cluster = new Cluster();
    cluster.directory = settings.directory ?? scratch();
    const ports = { apiHost: "127.0.0.1", apiPort: 0, mqttPort: 0, httpsPort: 0 };
    cluster.server = await serveOrchestrator({
      ...platform,
      ...ports,
      openSqlSandbox: async (...args) => openSqlSandbox(...args, await runnerCommand()),
      ...settings,
      directory: cluster.directory,
    });
    cluster.api = new Api(cluster.server.apiUrl);
    for (const options of agents) await cluster.addAgent(options);
    return cluster;
  }

  async joinToken(fields) {
    return (await this.server.joinTokens.create({ by: "a test", ...fields })).text;
  }

  async addAgent(options) {
    const device = await this.startAgent(options);
    await device.connected;
    return device;
  }

  /** Does not wait for it to connect. */
  async startAgent({ directory = scratch(), ...options } = {}) {
    const device = await startDevice({
      ...platform,
      directory: join(directory, "agent"),
      secretsDirectory: directory,
      labels: {},
      allowedPaths: [],
      cpu: 2,
      // Whether the machine under the tests is hot or on battery is not their business.
      ignoreHealth: true,
      joinToken: () => this.joinToken(),
      signal: new AbortController().signal,
      runnerCommand: await runnerCommand(),
      ...options,
    });
    this.devices.push(device);
    return Object.assign(device, { directory });
  }

  /** Stops an agent, and starts it again on the same directory. */
  async restart(device, options) {
    await device.close();
    return this.addAgent({ directory: device.directory, ...options });
  }

  async close() {
    for (const device of this.devices) await device.close();
    await this.server.close();
  }
}

/** One cluster for a file's tests. Its fields are there once they start. */
export function useCluster(...agents) {
  const cluster = new Cluster();
  beforeAll(async () => void Object.assign(cluster, await Cluster.start(...agents)));
  afterAll(() => cluster.close());
  return cluster;
}

/** A cluster for one test. Its agents are `nodes`, by name. */
export async function clusterOf(agents, settings = {}) {
  const cluster = await Cluster.startWith(settings);
  onTestFinished(() => cluster.close());
  cluster.nodes = {};
  for (const [name, options] of Object.entries(agents))
    cluster.nodes[name] = await cluster.addAgent({ name, labels: { name }, ...options });
  return cluster;
}
