import { beforeAll, describe, expect, test } from "vitest";
import { Api, download, filesIn, form, runOf } from "../support/api.ts";
import { clusterOf, useCluster } from "../support/cluster.ts";
import { movableClock } from "../support/environment.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";

const cluster = useCluster({ name: "pi" });
const tokenFor = (Name, Role, more) => cluster.api.ok("POST", "tokens", { Name, Role, ...more });
const callerWith = async (...args) => cluster.api.with((await tokenFor(...args)).Token);
const statusOf = async (api, method, path, body) =>
  (await api.fetch(path, { method, body: body && JSON.stringify(body) })).status;

describe("a role", () => {
  const callers = {};
  let id: string;
  beforeAll(async () => {
    for (const role of ["read", "submit", "admin"]) callers[role] = await callerWith(role, role);
    callers.nobody = new Api(cluster.api.url, { "X-Forwarded-For": "192.0.2.1" });
    id = (await cluster.api.run(wasmJob(HELLO))).JobID;
  });

  test.for([
    ["GET", "jobs", "read"],
    ["GET", "jobs/ID/logs", "read"],
    ["GET", "jobs/ID/results", "read"],
    ["GET", "nodes/pi", "read"],
    ["POST", "jobs", "submit"],
    ["POST", "jobs/plan", "submit"],
    ["POST", "/api/v1/run", "submit"],
    ["DELETE", "jobs/ID", "submit"],
    ["PUT", "jobs/ID/rerun", "submit"],
    ["PUT", "jobs/ID/bids", "admin"],
    ["PUT", "nodes/pi", "admin"],
    ["GET", "join-tokens", "admin"],
    ["POST", "join-tokens", "admin"],
    ["DELETE", "join-tokens/t-0", "admin"],
    ["GET", "tokens", "admin"],
    ["GET", "tokens/", "admin"],
    ["POST", "tokens", "admin"],
    ["DELETE", "tokens/t-0", "admin"],
    ["GET", "audit", "admin"],
    ["POST", "backup", "admin"],
    ["POST", "restore", "admin"],
  ])("for %s %s is %s", async ([method, path, least]) => {
    const order = ["nobody", "read", "submit", "admin"];
    for (const [rank, name] of order.entries()) {
      const status = await statusOf(callers[name], method, path.replace("ID", id));
      if (rank < order.indexOf(least)) expect(status, name).toBe(name === "nobody" ? 401 : 403);
      else expect([200, 400, 404, 409], name).toContain(status);
    }
  });

  test("is not needed to see that it is up, or to follow a signed link", async () => {
    expect(await statusOf(callers.nobody, "GET", "/api/v1/agent/alive")).toBe(200);
    expect(await statusOf(callers.nobody, "GET", "/api/v1/agent/version")).toBe(200);
    const { URL: link } = runOf(await cluster.api.run(wasmJob(HELLO))).PublishedResult.Params;
    expect((await fetch(link, { headers: callers.nobody.headers })).status).toBe(200);
    expect(await download(link)).toMatchObject({ exitCode: "0" });
  });
});

test("a token for a namespace neither sees nor touches another's jobs", async () => {
  const team = await callerWith("team", "submit", { Namespaces: ["red"] });
  const theirs = await cluster.api.submit(
    wasmJob(SHELL, ["sleep 999999"], { Name: "secret", Namespace: "blue" }),
  );
  const own = (await team.run(wasmJob(HELLO, [], { Namespace: "red" }))).JobID;

  for (const query of ["", "?namespace=*", "?namespace=red"])
    expect((await team.get(`jobs${query}`)).Items.map(({ ID }) => ID)).toEqual([own]);
  expect((await team.get("jobs/j-")).Job.ID).toBe(own);
  for (const reference of [theirs, theirs.slice(0, 10), "secret"]) {
    for (const [method, rest] of [
      ["GET", ""],
      ["GET", "/logs"],
      ["GET", "/history"],
      ["GET", "/results"],
      ["DELETE", ""],
      ["PUT", "/rerun"],
    ])
      expect(await statusOf(team, method, `jobs/${reference}${rest}?namespace=blue`)).toBe(404);
  }
  for (const path of ["jobs", "jobs/plan"])
    expect(
      await statusOf(team, "POST", path, wasmJob(HELLO, [], { Name: "secret", Namespace: "blue" })),
    ).toBe(403);
  const run = (query) =>
    team.fetch(`/api/v1/run${query}`, {
      method: "POST",
      body: form([["module", HELLO, "x.wasm"]]),
    });
  expect([(await run("")).status, (await run("?namespace=red")).status]).toEqual([403, 200]);
  expect((await cluster.api.get(`jobs/${theirs}`)).Job).toMatchObject({
    Version: 1,
    State: { StateType: "Running" },
  });
  expect(
    await statusOf(cluster.api, "POST", "tokens", {
      Name: "x",
      Role: "admin",
      Namespaces: ["red"],
    }),
  ).toBe(400);
});

test("a token is stored as a hash, and ends when it expires or is revoked", async () => {
  const clock = movableClock();
  const { api, directory } = await clusterOf({}, { clock });
  const [brief, revoked] = [
    await api.ok("POST", "tokens", { Name: "brief", Role: "read", TTL: "1h" }),
    await api.ok("POST", "tokens", { Name: "revoked", Role: "read" }),
  ];
  const answerTo = async ({ Token }) => (await api.with(Token).call("GET", "jobs")).body.Message;
  expect([await answerTo(brief), await answerTo(revoked)]).toEqual([undefined, undefined]);
  expect(Object.values(filesIn(directory)).join()).not.toContain(brief.Token.slice(-32));

  clock.skip(3_600_000);
  await api.ok("DELETE", `tokens/${revoked.ID}`);
  expect(await answerTo(brief)).toBe("The API token has expired");
  expect(await answerTo(revoked)).toBe("The API token has been revoked");
  // A wrong token is not taken for none, even on loopback.
  expect(await answerTo({ Token: "dunlin_wrong" })).toBe(
    "The API token is not one of this orchestrator's",
  );
});

test("changes record who made them", async () => {
  const { Token, ID } = await tokenFor("ada", "admin");
  const ada = cluster.api.with(Token);
  const id = await ada.submit(wasmJob(SHELL, ["sleep 999999"]));
  await cluster.api.reaches(id, "Running");
  await cluster.api.ok("DELETE", `jobs/${id}`);
  const { Items } = await ada.get(`jobs/${id}/history?event_type=job`);
  expect(Items.filter(({ By }) => By).map(({ By, Event }) => [Event.Message, By])).toEqual([
    ["Submitted", `ada (${ID})`],
    ["Stopped on request", "local"],
  ]);

  const made = await ada.ok("POST", "join-tokens");
  expect((await ada.get("audit?reverse=true&limit=1")).Items).toMatchObject([
    { By: `ada (${ID})`, Message: `Made the join token ${made.ID}, for 1 device` },
  ]);
});
