import { expect, test } from "vitest";
import { scratch } from "../support/environment.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin, fixedPorts, serve } from "../support/processes.ts";
import { webServer } from "../support/servers.ts";

/** An orchestrator and three agents as processes, and `dunlin` with its words in one string. */
async function fleet(flags = []) {
  const args = [
    "orchestrator",
    "--data-dir",
    scratch(),
    "--advertise",
    "127.0.0.1",
    ...(await fixedPorts()),
    ...flags,
  ];
  const hub = await serve(args);
  const agents = {};
  for (const name of ["a", "b", "c"])
    agents[name] = dunlin([
      "agent",
      "--data-dir",
      scratch(),
      "--join",
      await hub.joinToken(),
      "--name",
      name,
      "--cpu",
      "2",
    ]);
  await expect
    .poll(() => hub.api.nodeRegistry())
    .toEqual({ a: "CONNECTED", b: "CONNECTED", c: "CONNECTED" });
  const say = async (words, code = 0) => {
    const done = await hub.cli(words.split(" "));
    expect(done.code, done.stderr).toBe(code);
    return done.stdout + done.stderr;
  };
  const running = async (id) =>
    (await hub.api.get(`jobs/${id}/executions`)).Items.filter(
      ({ ComputeState }) => ComputeState.Name === "Running",
    )
      .map(({ NodeID, JobVersion }) => `${NodeID}${JobVersion}`)
      .sort()
      .join(" ");
  return { hub, args, api: hub.api, agents, say, running };
}

const app = (commands, job) => wasmJob(SHELL, commands, { Name: "app", Type: "daemon", ...job });

test("versions are rolled out, controlled, compared and reverted from the command line", async () => {
  const { api, say, running } = await fleet();
  const copies = () => running("app");
  await api.submit(app(["sleep 1111111"]));
  await expect.poll(copies).toBe("a1 b1 c1");

  await api.submit(app(["sleep 2222222"], { Update: { HealthyAfter: "1h" } }));
  await expect.poll(copies).toBe("a2 b1 c1");
  await say("rollout pause app");
  expect(await say("rollout status app --watch", 1)).toMatch(/paused/i);
  await say("rollout resume app");
  await say("rollout promote app");
  await expect.poll(copies).toBe("a2 b2 c1");
  expect(await say("job diff app")).toMatch(/sleep 1111111[\s\S]*sleep 2222222/);
  await say("rollout abort app");
  await expect.poll(copies).toBe("a3 b3 c1");
  expect((await api.get("jobs/app/rollout")).RevertedOnRequest).toBe(true);

  await api.submit(app(["sleep 500", "exit 7"]));
  expect(await say("rollout status app --watch", 1)).toMatch(/Reverted from version 4 .* code 7/);
  await say("rollout status app", 1);
  await api.submit(
    app(["sleep 1000", "exit 8"], { Update: { HealthyAfter: "1ms", MonitorFor: "1h" } }),
  );
  expect(await say("rollout status app --watch", 1)).toMatch(/Reverted from version 6 .* code 8/);
  await api.submit(app(["sleep 3333333"], { Update: { HealthyAfter: "100ms" } }));
  await say("rollout status app --watch");
  expect(await copies()).toBe("a8 b8 c8");
  await say("job revert app --to 1");
  await say("rollout promote app --all");
  await expect.poll(copies).toBe("a9 b9 c9");
  expect(await say("rollout status app --watch")).toContain("a user requested it");
  await api.ok("DELETE", "jobs/app");
  expect(await say("rollout status app --watch", 1)).toContain("no longer runs. Stopped");
  expect((await say("job versions app")).trim().split("\n")).toHaveLength(10);
});

test("nodes are labelled, tainted, cordoned and drained from the command line", async () => {
  const { api, say, running } = await fleet();
  await say("node label a site=oslo");
  await say("node label b site=oslo");
  expect(await say("node taint b fragile")).toBe("b has the taints: fragile\n");
  const inOslo = { Constraints: [{ Key: "site", Operator: "=", Values: ["oslo"] }] };
  await api.submit(app(["sleep 9999999"], inOslo));
  await api.submit(
    app(["sleep 9999999"], { ...inOslo, Name: "gentle", Tolerations: [{ Key: "fragile" }] }),
  );
  await expect.poll(() => Promise.all(["app", "gentle"].map(running))).toEqual(["a1", "a1 b1"]);

  await say("node cordon c");
  await api.submit(app(["sleep 9999999"], { Name: "web", Type: "service" }));
  await expect.poll(() => running("web")).toBe("a1");
  expect(await say("node list")).toMatch(/^b .* fragile .*\nc +connected, cordoned/m);
  await say("node uncordon c");
  await say("node drain a --deadline 30s");
  await expect
    .poll(() => Promise.all(["app", "gentle", "web"].map(running)))
    .toEqual(["", "b1", "c1"]);
  await say("node label b site-");
  await expect.poll(() => running("gentle")).toBe("");
});

test("triggers, events, notifications and metrics are watched from the command line, through a restart", async () => {
  const hook = await webServer((_, response) => response.end());
  const { hub, args, api, agents, say } = await fleet([
    "--allow-webhook",
    hook.url,
    "--notify",
    `${hook.url}/fleet`,
    "--offline-after",
    "1s",
  ]);
  const watcher = dunlin(["events", "--job-set", "nightly", "--kind", "job", "--output", "json"], {
    env: { DUNLIN_API: api.url },
  });
  await watcher.prints(/Watching/);
  const Trigger = { Cron: "* * * * * *" };
  await api.submit(app(["exit 4"], { Trigger }));
  await api.submit(
    wasmJob(HELLO, [], {
      Name: "tick",
      JobSet: "nightly",
      Trigger,
      Notifications: [{ On: "Succeeded", URL: hook.url }],
    }),
  );
  // The failures, since a run counts from its start.
  await expect
    .poll(() => say("job trigger app"))
    .toMatch(/^a +\d+ +[1-9].*\nb +\d+ +[1-9].*\nc +\d+ +[1-9][\s\S]*Latest failures\n.*code 4/m);
  expect(await say("job describe app")).toMatch(/Warning +On a, b, c: A run of the trigger failed/);
  await agents.c.kill();
  await expect
    .poll(() => say("notification list --limit 0"))
    .toMatch(/NodeOffline +- +\S+\/fleet +Delivered/);
  expect(await say("notification key")).toMatch(/^whsec_[\w+/]{43}=\n$/);
  expect(await say("metrics")).toContain('dunlin_node_connected{node="c"} 0');

  await hub.kill();
  await watcher.prints(/Lost the orchestrator/);
  await serve(args);
  await say("job stop tick");
  await watcher.prints(/"State":"Stopped".*"JobName":"tick",/);
  const seen = watcher.stdout.trim().split("\n").map(JSON.parse);
  const runs = (await api.get("jobs?job_set=nightly&limit=1000")).Items.map(({ Name }) => Name);
  expect(
    seen.filter(({ Message }) => Message === "Submitted").map(({ JobName }) => JobName),
  ).toEqual(runs);
  expect(hub.stderr.trim().split("\n").map(JSON.parse)).toContainEqual(
    expect.objectContaining({ level: "info", node: "c", msg: "Node disconnected" }),
  );
});
