import { join } from "node:path";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { expect, onTestFinished, test } from "vitest";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { keys } from "../../orchestrator/state/layout.ts";
import { Cluster, clusterOf } from "../support/cluster.ts";
import { HELLO, onNode, SHELL, wasmJob } from "../support/guests.ts";
import { webServer } from "../support/servers.ts";

/** It answers with `status`, and notes the calls that it took. */
async function receiver() {
  const hook = await webServer(async (request, response) => {
    const call = { path: request.url, headers: request.headers, body: await text(request) };
    if (hook.status === 200) hook.taken.push(call);
    response.writeHead(hook.status, { Location: "/elsewhere" }).end();
  });
  const summary = () =>
    hook.taken
      .map(
        ({ path, body }) =>
          `${path} ${JSON.parse(body).Type} ${JSON.parse(body).JobName ?? JSON.parse(body).NodeID}`,
      )
      .sort();
  return Object.assign(hook, {
    status: 200,
    taken: [],
    summary,
    on: (...all) => all.map((On) => ({ On, URL: `${hook.url}/${On}` })),
  });
}

const listed = async (api, query = "") => (await api.get(`notifications${query}`)).Items;
const keyOf = async (api, fields, query = "") =>
  (await api.ok("POST", `notifications/key${query}`, fields)).Key;
const verify = (key, { body, headers }) => new Webhook(key).verify(body, headers);

test("each end calls the addresses that ask for it, signed with the namespace's key", async () => {
  const hook = await receiver();
  const { api } = await clusterOf({ a: {}, b: {} }, { webhooks: { allowed: [hook.url] } });
  const Notifications = hook.on("Succeeded", "Failed", "Stopped", "Done");
  await api.run(wasmJob(HELLO, [], { Name: "good", Type: "ops", Notifications }));
  await api.run(wasmJob(SHELL, ["exit 2"], { Name: "bad", Notifications }));
  await api.ok(
    "DELETE",
    `jobs/${await api.submit(wasmJob(SHELL, ["sleep 99999"], { Name: "slow", Notifications }))}`,
  );
  await expect
    .poll(hook.summary)
    .toEqual([
      "/Done Failed bad",
      "/Done Stopped slow",
      "/Done Succeeded good",
      "/Failed Failed bad",
      "/Stopped Stopped slow",
      "/Succeeded Succeeded good",
    ]);

  const call = hook.taken.find(({ path }) => path === "/Failed");
  expect(verify(await keyOf(api), call)).toMatchObject({
    State: "Failed",
    ErrorCode: "NonZeroExit",
    Namespace: "default",
    JobVersion: 1,
  });
  for (const key of [
    await keyOf(api, {}, "?namespace=other"),
    await keyOf(api, { Fleet: true }),
    await keyOf(api, { Rotate: true }),
  ])
    expect(() => verify(key, call)).toThrow(/signature/);
  await expect
    .poll(() => listed(api, "?job=bad"))
    .toMatchObject(Array(2).fill({ State: "Delivered", Attempts: 1 }));
});

test("a call is repeated under one ID, through a restart, and holds the job until it is taken", async () => {
  const hook = await receiver();
  hook.status = 503;
  const webhooks = { allowed: [hook.url] };
  const first = await clusterOf({ pi: {} }, { webhooks });
  const brief = { TTLAfterFinished: "1ms" };
  await first.api.run(
    wasmJob(HELLO, [], { Name: "held", Notifications: hook.on("Done"), ...brief }),
  );
  await first.api.run(wasmJob(HELLO, [], { Name: "free", ...brief }));
  await expect
    .poll(async () => (await first.api.get("jobs")).Items)
    .toMatchObject([{ Name: "held" }]);
  expect(await listed(first.api)).toMatchObject([
    { State: "Pending", Problem: expect.stringContaining("503") },
  ]);
  await first.close();

  hook.status = 200;
  const second = await Cluster.startWith({ directory: first.directory, webhooks });
  onTestFinished(() => second.close());
  await expect.poll(async () => (await second.api.get("jobs")).Items).toEqual([]);
  expect(hook.summary()).toEqual(["/Done Succeeded held"]);
  expect(hook.seen.length).toBeGreaterThan(1);
  expect(new Set(hook.seen.map(({ headers }) => headers["webhook-id"])).size).toBe(1);
});

test("a redirect is not followed, and in the end the call is given up", async () => {
  const hook = await receiver();
  hook.status = 307;
  const { api } = await clusterOf(
    { pi: {} },
    { webhooks: { allowed: [hook.url], retryForMs: 500 } },
  );
  await api.run(wasmJob(HELLO, [], { Notifications: hook.on("Done"), TTLAfterFinished: "1ms" }));
  await expect.poll(() => listed(api)).toMatchObject([{ State: "GivenUp" }]);
  expect(new Set(hook.seen.map(({ url }) => url))).toEqual(new Set(["/Done"]));
  await expect.poll(async () => (await api.get("jobs")).Items).toEqual([]);
});

test("a job may name only the addresses that the settings allow", async () => {
  const hook = await receiver();
  const { api } = await clusterOf({}, { webhooks: { allowed: [`${hook.url}/team`] } });
  const submit = (path) =>
    api.call(
      "POST",
      "jobs",
      wasmJob(HELLO, [], { Notifications: [{ On: "Stopped", URL: hook.url + path }] }),
    );
  for (const path of ["/team", "/team/a?b=c"]) expect((await submit(path)).status).toBe(200);
  for (const path of ["/", "/teams", "/team/../admin", "/team/%2e%2e/admin", "/team/..%2fadmin"])
    expect((await submit(path)).body, path).toMatchObject({
      Code: "ValidationError",
      Hint: expect.stringContaining("--allow-webhook"),
    });
});

test("a node that stays away is reported once, to the fleet and to the jobs that it ran", async () => {
  const hook = await receiver();
  const cluster = await clusterOf(
    { a: {}, b: {} },
    { webhooks: { allowed: [hook.url], fleet: [`${hook.url}/fleet`] }, offlineAfterMs: 1500 },
  );
  const { api, nodes } = cluster;
  const watching = (Name, job) =>
    api.submit(
      wasmJob(SHELL, ["sleep 999999"], {
        Name,
        Type: "daemon",
        Notifications: hook.on("NodeOffline"),
        ...job,
      }),
    );
  const ids = [
    await watching("both"),
    await watching("other", onNode("b")),
    await watching("hasty", {
      ...onNode("a"),
      Type: "service",
      Disconnect: { ReplaceAfter: "100ms" },
    }),
  ];
  for (const id of ids) await api.reaches(id, "Running");

  await nodes.a.close();
  const once = [
    "/NodeOffline NodeOffline both",
    "/NodeOffline NodeOffline hasty",
    "/fleet NodeOffline a",
  ];
  await expect.poll(hook.summary).toEqual(once);
  expect(
    verify(
      await keyOf(api, { Fleet: true }),
      hook.taken.find(({ path }) => path === "/fleet"),
    ),
  ).toMatchObject({ NodeID: "a" });

  await api.ok("DELETE", "jobs/hasty");
  await (await cluster.addAgent({ directory: nodes.a.directory })).close();
  await expect.poll(hook.summary).toEqual([...once, once[0], once[2]].sort());
});

test("a rollout that reverts is reported", async () => {
  const hook = await receiver();
  const { api } = await clusterOf(
    { a: {}, b: {} },
    { webhooks: { allowed: [hook.url], fleet: [`${hook.url}/fleet`] } },
  );
  const app = { Name: "app", Type: "daemon" };
  await api.reaches(await api.submit(wasmJob(SHELL, ["sleep 999999"], app)), "Running");
  await api.submit(
    wasmJob(SHELL, ["exit 1"], { ...app, Notifications: hook.on("Reverted", "Done") }),
  );
  await expect.poll(hook.summary).toEqual(["/Reverted Reverted app", "/fleet Reverted app"]);
  expect(JSON.parse(hook.taken[0].body).Message).toMatch(/from version 2 to version 1/);
});

test("TTLAfterFinished waits for the end of a log, and then removes every version", async () => {
  const cluster = await clusterOf({ a: {}, b: {} });
  const { api, nodes } = cluster;
  const names = async () => (await api.get("jobs")).Items.map(({ Name }) => Name);
  await api.run(wasmJob(HELLO, [], { Name: "away" }));
  const id = await api.submit(
    wasmJob(SHELL, ["sleep 999999"], { Name: "away", ...onNode("a"), TTLAfterFinished: "1ms" }),
  );
  await expect.poll(() => api.executions(id)).toMatchObject([{ Run: 1 }]);
  await nodes.a.close();
  await api.ok("DELETE", `jobs/${id}`);
  await api.run(wasmJob(HELLO, [], { Name: "kept", TTLAfterFinished: "1h" }));
  await api.run(wasmJob(HELLO, [], { Name: "later", TTLAfterFinished: "1ms" }));
  await expect.poll(names).toEqual(["away", "kept"]);

  await cluster.addAgent({ directory: nodes.a.directory });
  await expect.poll(names).toEqual(["kept"]);
  expect((await api.run(wasmJob(HELLO, [], { Name: "away" }))).JobVersion).toBe(1);
});

test("a pending call is not pushed out by 100,000 later ones", async () => {
  const hook = await receiver();
  hook.status = 500;
  const webhooks = { allowed: [hook.url] };
  const end = async ({ api }, Name) => {
    const fields = { Name, Type: "daemon", Notifications: hook.on("Stopped") };
    await api.ok("DELETE", `jobs/${await api.submit(wasmJob(HELLO, [], fields))}`);
  };
  const before = await clusterOf({}, { webhooks });
  await end(before, "early");
  await before.close();
  const store = await openLevelStore(join(before.directory, "store"));
  await store.commit([{ key: keys.lastNotification, value: 100_000 }], { sync: true });
  await store.close();

  const after = await clusterOf({}, { webhooks, directory: before.directory });
  await end(after, "late");
  hook.status = 200;
  await expect.poll(hook.summary).toEqual(["/Stopped Stopped early", "/Stopped Stopped late"]);
  await expect.poll(() => listed(after.api)).toMatchObject([{ State: "Delivered" }]);
});
