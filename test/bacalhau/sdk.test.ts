import { expect, test } from "vitest";
import { download } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { available, fromRoot, outputOf, scratch } from "../support/environment.ts";
import { inline, SHELL } from "../support/guests.ts";
import { launch } from "../support/processes.ts";

const PYTHON = process.env.BACALHAU_PYTHON ?? fromRoot(".ci/tools/python/bin/python");
const hasSdk = available(
  "bacalhau-sdk (in .ci/tools/python, or for BACALHAU_PYTHON)",
  outputOf(PYTHON, "-c", "import bacalhau_sdk") !== undefined,
);

function sdkFor(api, env) {
  return async (...args) => {
    const { code, stdout, stderr } = await launch(
      [PYTHON, fromRoot("test/bacalhau/sdk.py"), ...args],
      {
        input: args[0] === "submit" ? inline(SHELL).Params.URL : undefined,
        env: {
          BACALHAU_API_HOST: "127.0.0.1",
          BACALHAU_API_PORT: new URL(api.url).port,
          BACALHAU_HTTPS: "",
          BACALHAU_DIR: scratch(),
          ...env,
        },
      },
    ).done;
    if (code !== 0) throw new Error(stdout + stderr);
    return JSON.parse(stdout);
  };
}

test.skipIf(!hasSdk)("Bacalhau's Python SDK submits, reads, lists and stops jobs", async () => {
  const { api } = await clusterOf({ pi: {} });
  const sdk = sdkFor(api);
  const id = await sdk("submit", "A first job", "echo hello", "warn careful", "write out/a data");
  await api.wait(id);

  const { get, executions, history, results } = await sdk("inspect", id);
  expect(get.job).toMatchObject({
    id,
    state: { state_type: "Completed" },
    constraints: [{ key: "name", operator: "=", values: ["pi"] }],
    tasks: [{ resources: { memory: "64Mb" } }],
  });
  expect(get.history.items[0]).toMatchObject({ type: "JobLevel", job_id: id });
  expect(get.executions.items).toHaveLength(1);
  expect(executions.items).toMatchObject([
    {
      node_id: "pi",
      compute_state: { state_type: 9 },
      run_output: { stdout: "hello\n", stderr: "careful\n", exit_code: 0 },
    },
  ]);
  expect(new Set(history.items.map(({ type }) => type))).toEqual(new Set(["ExecutionLevel"]));
  expect(await download(results.items[0].params.URL)).toMatchObject({ "out/a": "data\n" });

  const sleeper = await sdk("submit", "sleeper", "sleep 999999");
  expect(await sdk("stop", sleeper)).toEqual({ state_type: "Stopped", message: "Stopped: enough" });
  expect(await sdk("names")).toEqual(["sleeper", "A first job"]);
});

test.skipIf(!hasSdk)("it needs a header where the API needs a token", async () => {
  const cluster = await clusterOf({});
  const { Token } = await cluster.api.ok("POST", "tokens", { Name: "sdk", Role: "read" });
  await cluster.close();
  const { api } = await clusterOf({}, { directory: cluster.directory, apiAuth: "all" });
  await expect(sdkFor(api)("names")).rejects.toThrow("This needs an API token");
  expect(await sdkFor(api, { API_TOKEN: Token })("names")).toEqual([]);
});
