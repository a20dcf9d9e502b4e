import { X509Certificate } from "node:crypto";
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  writeFileSync,
} from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { download, filesIn, gate, runOf, stdoutOf } from "../support/api.ts";
import { boardWith } from "../support/board.ts";
import { Cluster, clusterOf } from "../support/cluster.ts";
import { movableClock, notingLogger, scratch } from "../support/environment.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";

const DAY = 86_400_000;
const MEMBERSHIP_FILES = ["agent/membership.json", "agent/membership.json.copy"];
const on = (name) => ({ Constraints: [{ Key: "name", Operator: "=", Values: [name] }] });
const membershipOf = ({ directory }) =>
  JSON.parse(readFileSync(join(directory, "agent/membership.json"), "utf8"));
const hello = async ({ api }, job) => runOf(await api.run(wasmJob(HELLO, [], job)));

function copyOf({ directory }) {
  const copy = scratch();
  cpSync(directory, copy, { recursive: true });
  return copy;
}

describe("a join token", () => {
  test("expires, can be revoked, and counts its uses", async () => {
    const clock = movableClock();
    const cluster = await clusterOf({}, { clock });
    const { api } = cluster;
    const make = (fields) => api.ok("POST", "join-tokens", fields);
    const joinWith = ({ Token }) => cluster.addAgent({ joinToken: () => Token });
    const [brief, revoked, twice] = [
      await make({ TTL: "1h" }),
      await make(),
      await make({ Uses: 2, Approve: true }),
    ];

    clock.skip(3_600_000);
    await expect(joinWith(brief)).rejects.toThrow("has expired");
    await api.ok("DELETE", `join-tokens/${revoked.ID}`);
    await expect(joinWith(revoked)).rejects.toThrow("has been revoked");
    await joinWith(twice);
    await joinWith(twice);
    await expect(joinWith(twice)).rejects.toThrow("has been used 2 times");

    const { Items } = await api.get("join-tokens");
    expect(Object.fromEntries(Items.map(({ ID, State, Uses }) => [ID, [State, Uses]]))).toEqual({
      [brief.ID]: ["expired", 0],
      [revoked.ID]: ["revoked", 0],
      [twice.ID]: ["used", 2],
    });
    expect(JSON.stringify(Items)).not.toContain("dunlin1.");
  });

  test("in an image that is flashed many times gives many nodes, which wait for approval", async () => {
    const cluster = await clusterOf({});
    const { api } = cluster;
    const token = await cluster.joinToken({ usesMax: 10 });
    // The image was booted once while it was made, with nothing to join.
    const image = { directory: scratch() };
    await expect(cluster.addAgent({ ...image, joinToken: () => undefined })).rejects.toThrow(
      "has not joined",
    );

    const cards = [];
    for (let n = 0; n < 3; n++)
      cards.push(
        await cluster.startAgent({ directory: copyOf(image), name: "pi", joinToken: () => token }),
      );
    expect(new Set(cards.map(({ name }) => name)).size).toBe(3);
    expect(Object.values(await api.nodeRegistry())).toEqual(["PENDING", "PENDING", "PENDING"]);
    expect((await api.run(wasmJob(HELLO))).Job.State.Message).toContain("is not approved");

    await api.changeNode(cards[0].name, "approve");
    await api.changeNode(cards[1].name, "reject");
    await cards[0].connected;
    expect((await hello(cluster)).NodeID).toBe("pi");
    expect(await api.nodeRegistry()).toEqual({
      pi: "CONNECTED",
      [cards[1].name]: "REJECTED",
      [cards[2].name]: "PENDING",
    });
  });
});

test("an agent that is cut off before it has stored its enrolment comes back as the same node", async () => {
  const cluster = await clusterOf({});
  const token = await cluster.joinToken();
  const device = await cluster.addAgent({ joinToken: () => token });
  await device.close();
  for (const name of MEMBERSHIP_FILES) writeFileSync(join(device.directory, name), "{");
  await cluster.restart(
    await cluster.addAgent({ directory: device.directory, joinToken: () => token }),
  );
  expect(await cluster.api.nodeRegistry()).toEqual({ [device.name]: "CONNECTED" });
});

describe("a data directory that is copied after enrolment", () => {
  test("becomes a pending node of its own, and the original is never disturbed", async () => {
    const logger = notingLogger();
    const cluster = await clusterOf({ pi: { logger } });
    const { api, nodes } = cluster;
    const service = await api.submit(wasmJob(SHELL, ["sleep 999999"], { Type: "service" }));
    await api.reaches(service, "Running");

    const copy = await cluster.startAgent({ directory: copyOf(nodes.pi) });
    await expect.poll(() => copy.name).toMatch(/^pi-\w{6}$/);
    expect((await api.get(`nodes/${copy.name}`)).Node).toMatchObject({
      Membership: "PENDING",
      Origin: "is a copy of pi",
    });
    expect(Object.values(filesIn(copy.directory))).not.toContain(
      filesIn(nodes.pi.directory)["agent/node.key"],
    );

    await api.changeNode(copy.name, "approve");
    await copy.connected;
    expect(await api.nodeRegistry()).toEqual({ pi: "CONNECTED", [copy.name]: "CONNECTED" });
    expect(await api.executions(service)).toMatchObject([
      { NodeID: "pi", Run: 1, ComputeState: { Name: "Running" } },
    ]);
    expect(logger.text()).not.toContain("No link");
  });

  test("is settled when both start at once", async () => {
    const cluster = await clusterOf({ pi: {} });
    await cluster.nodes.pi.close();
    const twins = await Promise.all(
      [0, 1].map(() => cluster.startAgent({ directory: copyOf(cluster.nodes.pi) })),
    );
    await expect
      .poll(async () => Object.values(await cluster.api.nodeRegistry()))
      .toEqual(["CONNECTED", "PENDING"]);
    await expect.poll(() => twins.filter(({ name }) => name === "pi")).toHaveLength(1);
    expect((await hello(cluster)).NodeID).toBe("pi");
  });

  test("is told by its board while the original is off", async () => {
    const [own, other] = [boardWith("10000000a"), boardWith("10000000b")];
    const cluster = await clusterOf({ pi: { systemRoot: own } });
    await cluster.nodes.pi.close();
    const copy = await cluster.startAgent({
      directory: copyOf(cluster.nodes.pi),
      systemRoot: other,
    });
    await cluster.restart(cluster.nodes.pi, { systemRoot: own });
    expect(await cluster.api.nodeRegistry()).toEqual({ pi: "CONNECTED", [copy.name]: "PENDING" });
  });
});

describe("a reflashed device takes over its old name", () => {
  const daemon = () => wasmJob(SHELL, ["sleep 999999"], { Type: "daemon" });
  const states = async (api, id) =>
    (await api.executions(id)).map((each) => `${each.NodeID} ${each.ComputeState.Name}`);

  test("with a token for that, and the old card is locked out", async () => {
    const logger = notingLogger();
    const cluster = await clusterOf({ pi: { logger } });
    const { api } = cluster;
    const id = await api.submit(daemon());
    await api.reaches(id, "Running");
    await expect(cluster.addAgent({ name: "pi" })).rejects.toMatchObject({
      hint: expect.stringContaining("--replace pi"),
    });

    const { Token } = await api.ok("POST", "join-tokens", { Replace: "pi" });
    expect((await cluster.addAgent({ joinToken: () => Token })).name).toBe("pi");
    await expect.poll(() => states(api, id)).toEqual(["pi Failed", "pi Running"]);
    await expect.poll(logger.text).toContain("has been revoked");
    expect(await api.nodeRegistry()).toEqual({ pi: "CONNECTED" });
  });

  test.for([false, true])("after it has joined under another (approved: %s)", async (approves) => {
    const cluster = await clusterOf({ pi: {} });
    await cluster.nodes.pi.close();
    const token = await cluster.joinToken({ usesMax: 5, approves });
    const card = await cluster.startAgent({ name: "pi", joinToken: () => token });
    if (approves) await card.connected;

    await cluster.api.changeNode("pi", "replace", card.name);
    await expect.poll(() => cluster.api.nodeRegistry()).toEqual({ pi: "CONNECTED" });
    await expect.poll(() => card.name).toBe("pi");
    expect(membershipOf(card).name).toBe("pi");
    expect((await hello(cluster)).NodeID).toBe("pi");
  });
});

test("a forgotten node frees its work and its name, and is pending if it turns up", async () => {
  const cluster = await clusterOf({ old: {}, spare: {} });
  const { api, nodes } = cluster;
  const favoursOld = { Constraints: [{ Key: "favour_name", Operator: "=", Values: ["old"] }] };
  const service = await api.submit(
    wasmJob(SHELL, ["sleep 999999"], {
      Type: "service",
      Disconnect: { ReplaceAfter: "never" },
      ...favoursOld,
    }),
  );
  await api.reaches(service, "Running");
  await expect.poll(() => readdirSync(join(nodes.old.directory, "agent/inputs"))).toHaveLength(1);
  await nodes.old.close();
  await expect.poll(() => api.nodeRegistry()).toMatchObject({ old: "DISCONNECTED" });
  const waiting = await api.submit(wasmJob(HELLO, [], on("old")));
  const ops = await api.submit(
    wasmJob(HELLO, [], { Type: "ops", task: { Timeouts: { QueueTimeout: "1h" } } }),
  );

  await api.changeNode("old", "forget");
  expect(await api.nodeRegistry()).toEqual({ spare: "CONNECTED" });
  expect((await api.wait(waiting)).Job.State.Message).toContain("No node can run this job");
  expect((await api.wait(ops)).Job.State.Message).toBe("1 of 2 nodes completed, 1 skipped");
  await expect
    .poll(() => api.executions(service))
    .toMatchObject([
      { NodeID: "old", ComputeState: { Name: "Failed", Message: "old was forgotten" } },
      { NodeID: "spare", ComputeState: { Name: "Running" } },
    ]);

  const back = await cluster.startAgent({
    directory: nodes.old.directory,
    labels: { name: "old" },
  });
  await expect.poll(() => api.nodeRegistry()).toMatchObject({ old: "PENDING" });
  await expect.poll(() => readdirSync(join(back.directory, "agent/inputs"))).toEqual([]);
  await api.changeNode("old", "approve");
  await back.connected;
  expect((await hello(cluster, on("old"))).NodeID).toBe("old");
});

test("a revoked node is cut off at once, stops its work, and holds nothing with which to rejoin", async () => {
  const cluster = await clusterOf({});
  const { api } = cluster;
  const [logger, barrier] = [notingLogger(), gate()];
  const token = await cluster.joinToken({ usesMax: 2, approves: true });
  const stolen = await cluster.addAgent({
    name: "stolen",
    logger,
    joinToken: () => token,
    allowedPaths: [`${barrier.directory}:rw`],
  });
  const id = await api.submit(
    wasmJob(SHELL, ["write gate/started yes", "await gate/go"], {
      task: { ...barrier.task, ResultPaths: [{ Name: "out", Path: "/out" }] },
    }),
  );
  await api.reaches(id, "Running");
  // A job is Running before its task has started, and a task that never starts leaves nothing to clean up.
  await expect.poll(() => Object.keys(barrier.files())).toEqual(["started"]);
  const work = () => readdirSync(join(stolen.directory, "agent/work"));
  expect(work()).toHaveLength(1);
  const image = copyOf(stolen);

  expect((await api.changeNode("stolen", "revoke")).Warnings).toEqual([
    expect.stringContaining("join-token revoke t-"),
  ]);
  expect((await api.state(id)).Message).toBe("stolen was revoked");
  await expect.poll(logger.text).toContain("has been revoked");
  await expect.poll(work).toEqual([]);

  // Nor can it pass for a copy of itself, or for a device that has lost its certificate.
  renameSync(join(image, "agent/node.key"), join(image, "agent/origin.key"));
  await expect(cluster.startAgent({ directory: image })).rejects.toThrow("has been revoked");
  await stolen.close();
  for (const name of MEMBERSHIP_FILES) await rm(join(stolen.directory, name));
  await expect(cluster.startAgent({ directory: stolen.directory })).rejects.toThrow(
    "has been revoked",
  );
  expect(await api.nodeRegistry()).toEqual({});
  expect((await api.get("audit")).Items).toContainEqual(
    expect.objectContaining({ By: "local", Message: "Revoked the node stolen" }),
  );
});

describe("a certificate", () => {
  const endOf = (device) => Date.parse(new X509Certificate(membershipOf(device).cert).validTo);

  test("renews itself while the node is up", async () => {
    const cluster = await clusterOf({ pi: {} }, { certificateLifetimeMs: 3000 });
    const first = endOf(cluster.nodes.pi);
    await expect.poll(() => endOf(cluster.nodes.pi)).toBeGreaterThan(first + 3000);
    expect(stdoutOf(await cluster.api.run(wasmJob(SHELL, ["echo renewed"])))).toBe("renewed\n");
  });

  test("that ran out while the node was off for a year is renewed for its key alone", async () => {
    const clock = movableClock();
    clock.skip(-365 * DAY);
    const cluster = await clusterOf({}, { clock });
    const device = await cluster.startAgent({ name: "pi" });
    await device.close();
    expect(endOf(device)).toBeLessThan(Date.now() - 270 * DAY);

    clock.skip(365 * DAY);
    await cluster.restart(device, { joinToken: () => undefined });
    expect(endOf(device)).toBeGreaterThan(Date.now() + 89 * DAY);
    const reply = await cluster.api.run(
      wasmJob(SHELL, ["write out/a back"], {
        task: { ResultPaths: [{ Name: "out", Path: "/out" }] },
      }),
    );
    expect(await download(runOf(reply).PublishedResult.Params.URL)).toMatchObject({
      "out/a": "back\n",
    });
  });

  test("of another fleet gets no place in this one", async () => {
    const [cluster, other] = [await clusterOf({}), await clusterOf({ stranger: {} })];
    const { stranger } = other.nodes;
    await stranger.close();
    const ca = JSON.parse(filesIn(cluster.directory)["keys.json"]).ca.cert;
    const forged = JSON.stringify({ ...membershipOf(stranger), ...cluster.server.loopback, ca });
    for (const name of MEMBERSHIP_FILES) writeFileSync(join(stranger.directory, name), forged);
    const logger = notingLogger();
    await cluster.startAgent({ directory: stranger.directory, logger });
    await expect.poll(logger.text).toContain("not one of this fleet's");
    expect(await cluster.api.nodeRegistry()).toEqual({});
  });
});

describe("a store", () => {
  const DAMAGES = {
    "a garbled manifest": (store) =>
      writeFileSync(
        join(
          store,
          readdirSync(store).find((name) => name.startsWith("MANIFEST")),
        ),
        "garbage".repeat(99),
      ),
    "an empty CURRENT": (store) => writeFileSync(join(store, "CURRENT"), ""),
    "a table that is gone": (store) =>
      rm(
        join(
          store,
          readdirSync(store).find((name) => name.endsWith(".ldb")),
        ),
      ),
    "a table of zeroes": (store) => {
      const path = join(
        store,
        readdirSync(store).find((name) => name.endsWith(".ldb")),
      );
      writeFileSync(path, Buffer.alloc(readFileSync(path).length));
    },
  };

  test.for(Object.keys(DAMAGES))(
    "with %s is set aside, and the agent rejoins as itself",
    async (kind) => {
      const cluster = await clusterOf({ pi: {} });
      await hello(cluster);
      const device = await cluster.restart(cluster.nodes.pi);
      await device.close();
      await DAMAGES[kind](join(device.directory, "agent/store"));

      await cluster.restart(device, { joinToken: () => undefined });
      expect(existsSync(join(device.directory, "agent/store.set-aside"))).toBe(true);
      expect((await hello(cluster)).NodeID).toBe("pi");
    },
  );

  test.for(["a gap", "a lost end", "no CURRENT", "no keys"])(
    "of an orchestrator, with %s, is not started on",
    async (kind) => {
      const cluster = await clusterOf({ pi: {} });
      for (let n = 0; n < 30; n++) await hello(cluster);
      await cluster.close();
      const { directory } = cluster;
      const store = join(directory, "store");
      const path = join(
        store,
        readdirSync(store).find((name) => name.endsWith(".log")),
      );
      const log = readFileSync(path);
      if (kind === "a gap") writeFileSync(path, log.fill(0xff, 40_000, 40_004));
      if (kind === "a lost end") writeFileSync(path, log.subarray(0, 40_000));
      if (kind.startsWith("no"))
        await rm(kind === "no keys" ? join(directory, "keys.json") : join(store, "CURRENT"));

      for (const _ of ["first", "again"])
        await expect(Cluster.startWith({ directory })).rejects.toThrow(
          /is damaged|keys.json is missing/,
        );
      if (kind.startsWith("no")) return;
      await (await Cluster.startWith({ directory, acceptLoss: true })).close();
      expect(
        (await (await clusterOf({}, { directory })).api.get("jobs")).Items.length,
      ).toBeGreaterThan(0);
    },
  );

  test("of a newer format is refused, on either side, and left as it is", async () => {
    const cluster = await clusterOf({ pi: {} });
    await cluster.close();
    const { directory } = cluster.nodes.pi;
    for (const path of [join(directory, "agent/store"), join(cluster.directory, "store")]) {
      const store = await openLevelStore(path);
      await store.commit([{ key: "format", value: 99 }], { sync: true });
      await store.close();
    }
    const inputs = join(directory, "agent/inputs/of-a-record-with-another-key");
    mkdirSync(inputs, { recursive: true });
    await expect(cluster.startAgent({ directory })).rejects.toThrow("has format 99");
    expect(existsSync(inputs)).toBe(true);
    expect(existsSync(join(directory, "agent/store.set-aside"))).toBe(false);
    await expect(Cluster.startWith({ directory: cluster.directory })).rejects.toThrow(
      "has format 99",
    );
  });
});
