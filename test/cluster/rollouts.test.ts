import { describe, expect, test } from "vitest";
import { gate } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { component, hasComponents } from "../support/components.ts";
import { readingJob, SHELL, wasmJob } from "../support/guests.ts";
import { fixedPort } from "../support/processes.ts";
import { webServer } from "../support/servers.ts";

const APP = { Name: "app", Type: "daemon" };
const versionsOn = async (api) =>
  (await api.get("jobs/app/rollout")).Items.map(({ RunningVersion }) => RunningVersion);

test("the old version runs until the new one is fetched, and stays if that can't be", async () => {
  const waiting = [];
  const server = await webServer((request, response) => {
    if (request.url === "/gone") response.writeHead(request.method === "HEAD" ? 200 : 404).end();
    else if (request.method === "HEAD") response.end();
    else waiting.push(response);
  });
  const door = gate();
  const agent = { allowedAddresses: ["127.0.0.0/8"], allowedPaths: [`${door.directory}:rw`] };
  const { api } = await clusterOf({ a: agent, b: agent });
  const next = (path) =>
    readingJob("urlDownload", { URL: server.url + path }, ["sleep 999999"], {
      ...APP,
      Update: { HealthyAfter: "10ms" },
    });
  await api.submit(
    wasmJob(
      SHELL,
      [
        "await gate/first",
        "append gate/alive 1",
        "await gate/second",
        "append gate/alive 2",
        "sleep 999999",
      ],
      { ...APP, task: door.task },
    ),
  );
  await expect.poll(() => versionsOn(api)).toEqual([1, 1]);

  await api.submit(next("/gone"));
  await expect.poll(async () => (await api.get("jobs/app/rollout")).Reverted).toContain("404");
  door.open("first");
  await expect.poll(() => door.files().alive).toBe("1\n1\n");

  await api.submit(next("/model"));
  await expect.poll(() => waiting).toHaveLength(1);
  door.open("second");
  await expect.poll(() => door.files().alive).toBe("1\n1\n2\n2\n");
  waiting[0].end("weights");
  await expect.poll(() => waiting).toHaveLength(2);
  waiting[1].end("weights");
  await expect.poll(() => versionsOn(api)).toEqual([4, 4]);
});

test("a replica on a drained node runs until the next node has fetched its inputs", async () => {
  const waiting = [];
  const server = await webServer((request, response) =>
    request.method === "HEAD" ? response.end() : waiting.push(response),
  );
  const agent = { allowedAddresses: ["127.0.0.0/8"] };
  const { api } = await clusterOf({ a: agent, b: agent });
  const id = await api.submit(
    readingJob("urlDownload", { URL: `${server.url}/model` }, ["echo up", "sleep 999999"], {
      Type: "service",
    }),
  );
  const running = async () =>
    (await api.executions(id))
      .filter(({ ComputeState }) => ComputeState.Name === "Running")
      .map(({ NodeID }) => NodeID);
  await expect.poll(() => waiting).toHaveLength(1);
  waiting[0].end("weights");
  await expect.poll(() => api.logs(id)).toContain("up");
  const [first] = await running();

  await api.ok("PUT", `nodes/${first}/drain`);
  await expect.poll(() => waiting).toHaveLength(2);
  expect(await running()).toEqual([first]);
  waiting[1].end("weights");
  await expect.poll(running).toEqual([first === "a" ? "b" : "a"]);
});

describe.runIf(hasComponents)("with a health check", () => {
  const HANDLER = "return new Response(null, { status: Number(request.url.slice(-3)) })";
  const serving = (HealthCheck) =>
    wasmJob(component("script"), [], {
      ...APP,
      Update: { HealthyAfter: "500ms", MonitorFor: "0s" },
      task: {
        HealthCheck,
        Env: { HANDLER },
        Resources: { Memory: "256MiB" },
        Network: { Ports: [{ Name: "web", HostNetwork: "127.0.0.1" }] },
      },
    });

  test("a dry run of an update chooses the node whose old copy holds the port", async () => {
    const { api } = await clusterOf({ a: { network: "all" } });
    const Static = await fixedPort();
    const service = (check) => {
      const job = { ...serving(check), Type: "service" };
      job.Tasks[0].Network.Ports[0].Static = Static;
      return job;
    };
    const plan = async (job) =>
      (await api.ok("POST", "jobs/plan", job)).Items.map(({ State, Reason }) => [State, Reason]);
    await api.submit(service());
    const other = () => plan({ ...service(), Name: "other" });
    await expect
      .poll(other, { timeout: 90_000 })
      .toEqual([["NotNow", `has port ${Static} in use`]]);
    expect(await plan(service())).toEqual([["Runs", "keeps its copy"]]);
    expect(await plan(service({ Type: "TCP" }))).toEqual([["Runs", ""]]);
  });

  test("a version goes on once it has kept passing, and is reverted if it never does", async () => {
    const { api } = await clusterOf({ a: { network: "all" }, b: { network: "all" } });
    const rollout = () => api.get("jobs/app/rollout");
    const patiently = { timeout: 90_000 };
    await api.submit(serving());
    await expect.poll(() => versionsOn(api), patiently).toEqual([1, 1]);
    for (const [version, check] of [
      [2, { Type: "TCP" }],
      [3, { Type: "HTTP", Path: "/status/204" }],
    ]) {
      await api.submit(serving(check));
      await expect.poll(async () => (await rollout()).Rollout, patiently).toBeUndefined();
      expect(await versionsOn(api)).toEqual([version, version]);
    }
    await api.submit(serving({ Type: "HTTP", Path: "/status/503", Deadline: "3s" }));
    await expect
      .poll(async () => (await rollout()).Reverted)
      .toContain("did not pass its HTTP check within 3s");
    const touched = (await api.get("jobs/app/executions?job_version=4")).Items.filter(
      ({ JobVersion }) => JobVersion === 4,
    );
    expect(touched).toHaveLength(1);
  });
});
