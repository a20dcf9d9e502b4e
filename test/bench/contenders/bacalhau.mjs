// Bacalhau runs the same module as Dunlin, with the same resources, but with no TLS.
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { callApi, freePort, HELLO, HELLO_STDOUT, until } from "../harness.mjs";

export const NAME = "Bacalhau";
export const HINT = "Set BACALHAU_BIN to its path.";

const EXECUTABLE = process.env.BACALHAU_BIN;
const ENV = {
  BACALHAU_DISABLEANALYTICS: "true",
  BACALHAU_UPDATECONFIG_INTERVAL: "0",
  AWS_EC2_METADATA_DISABLED: "true",
};
const LOOPBACK = "127.0.0.1";

/** It has no request that waits. In a burst, asking as often would take the processor from it. */
const POLL_MS = { alone: 3, inBurst: 250 };

const HELLO_PROGRAM = { source: HELLO, stdout: HELLO_STDOUT };

const jobFor = ({ source }) => ({
  Type: "batch",
  Count: 1,
  Tasks: [
    {
      Name: "hello",
      Engine: { Type: "wasm", Params: { EntryModule: "/hello.wasm", Entrypoint: "_start" } },
      InputSources: [{ Source: source, Target: "/hello.wasm" }],
      Resources: { CPU: "100m", Memory: "128MiB" },
      Timeouts: { QueueTimeout: 600 },
    },
  ],
});

export function version() {
  if (!EXECUTABLE) return undefined;
  const { stdout } = spawnSync(EXECUTABLE, ["version", "--client", "--output", "csv"], {
    env: { ...process.env, ...ENV },
  });
  return /v(\d[\w.-]+)/.exec(stdout ?? "")?.[1] ?? "of an unknown version";
}

async function serve(bench, name, executable, settings) {
  const [path, Port] = [join(bench.directory, `${name}.yaml`), await freePort()];
  const common = {
    DataDir: join(bench.directory, name),
    API: { Host: LOOPBACK, Port },
    // Other providers ask a cloud's metadata service.
    NameProvider: "uuid",
    Logging: { Level: "error" },
    Engines: { Disabled: ["docker"] },
    InputSources: { Disabled: ["s3", "ipfs"] },
    Publishers: { Disabled: ["local", "s3", "s3managed", "ipfs"] },
  };
  writeFileSync(path, JSON.stringify({ ...common, ...settings }));
  const { pid } = bench.spawn(executable, ["serve", "--config", path], {
    env: ENV,
    stdio: "ignore",
  });
  return { pid, apiUrl: `http://${LOOPBACK}:${Port}` };
}

export async function start(bench) {
  const Port = await freePort();
  const { pid, apiUrl } = await serve(bench, "orchestrator", EXECUTABLE, {
    Orchestrator: { Enabled: true, Host: LOOPBACK, Port },
  });
  const call = (...args) => callApi(apiUrl, ...args);
  await until("Bacalhau's orchestrator", () => call("GET", "nodes"));
  const compute = await serve(bench, "compute", await bench.forAgent(EXECUTABLE), {
    Compute: { Enabled: true, Orchestrators: [`nats://${LOOPBACK}:${Port}`] },
  });
  await until("Bacalhau's compute node", async () =>
    (await call("GET", "nodes")).Nodes.some(
      ({ Info, Connection }) => Info.NodeType === "Compute" && Connection === "CONNECTED",
    ),
  );

  const submit = async (program = HELLO_PROGRAM) =>
    (await call("PUT", "jobs", { Job: jobFor(program) })).JobID;
  async function awaitResult(JobID, pollMs = POLL_MS.inBurst, stdout = HELLO_STDOUT) {
    for (; ; await sleep(pollMs)) {
      const { Job, Executions } = await call("GET", `jobs/${JobID}?include=executions`);
      if (["Pending", "Queued", "Running"].includes(Job.State.StateType)) continue;
      if (Executions?.Items.some(({ RunOutput }) => RunOutput?.Stdout === stdout.trim())) return;
      // Its executions may be read a moment before their job.
      if (
        Job.State.StateType === "Completed" &&
        !Executions?.Items.some(({ RunOutput }) => RunOutput)
      )
        continue;
      throw new Error(
        `A job did not complete: ${JSON.stringify(Executions?.Items[0]?.ComputeState ?? Job.State)}`,
      );
    }
  }
  const runnerOf = (program) => async () =>
    awaitResult(await submit(program), POLL_MS.alone, program.stdout);
  return {
    serverPid: pid,
    agentPid: compute.pid,
    submit,
    awaitResult,
    runnerOf,
    runOne: runnerOf(HELLO_PROGRAM),
    runAmongMany: async () => awaitResult(await submit()),
  };
}
