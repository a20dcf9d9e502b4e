import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { Aedes } from "aedes";
import { connect, connectAsync } from "mqtt";
import { describe, expect, onTestFinished, test } from "vitest";
import { SiteBroker } from "../../agent/site/site-broker.ts";
import { DunlinClient } from "../../cli/client/client.ts";
import { failureOf, gate } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { onNode, SHELL, wasmJob } from "../support/guests.ts";
import { hasMosquitto, siteBroker } from "../support/mosquitto.ts";

const TOPICS = ["sensors/#", "alerts/#:rw"];
const ALERTS = { Type: "mqtt", Params: { Topic: "alerts/{nodeName}/{topic}" } };

function filter(commands, { MQTT, Concurrency, task, ...job } = {}) {
  const Trigger = { MQTT: { Topic: "sensors/+/door", ...MQTT }, Concurrency };
  return wasmJob(SHELL, commands, {
    Name: "filter",
    Type: "daemon",
    Trigger,
    task: { Publisher: ALERTS, ...task },
    ...job,
  });
}

async function siteWith(names, { brokerSettings, ...options } = {}) {
  const site = await siteBroker(brokerSettings);
  const agent = { siteBrokerUrl: site.url, allowedTopics: TOPICS, ...options };
  const cluster = await clusterOf(Object.fromEntries(names.map((name) => [name, agent])));
  const subscriptions = () => site.process.stderr.match(/ sensors\/\S+\n/g)?.length ?? 0;
  const subscribed = (count) => expect.poll(subscriptions).toBe(count);
  const totals = async () => (await cluster.api.get("jobs/filter/trigger")).Totals;
  return { site, agent, cluster, api: cluster.api, subscribed, totals };
}

/** For what Mosquitto's own settings can't make a broker do. */
async function aedesSite(hooks, urlFor = (address) => `mqtt://${address}`) {
  const aedes = await Aedes.createBroker(hooks);
  const server = createServer(aedes.handle);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => aedes.close(() => server.close()));
  const broker = new SiteBroker(urlFor(`127.0.0.1:${server.address().port}`), []);
  const states = [];
  const subscribe = () => {
    const onState = (state) => states.push(state);
    const session = broker.openSession({ clientKey: "job", onDial() {}, onConnect() {}, onState });
    session.subscribe({ filter: "a", qos: 1, obsolete: [] }, () => {});
    onTestFinished(() => session.close());
  };
  return { broker, states, subscribe, url: urlFor(`127.0.0.1:${server.address().port}`) };
}

describe("with Aedes as the site's broker", () => {
  test("a subscription that is refused is asked for again, and a hang-up is no refusal", async () => {
    const answers = [[new Error("hangs up")], [null, null], [null, { topic: "a", qos: 1 }]];
    const { states, subscribe } = await aedesSite({
      authorizeSubscribe: (_client, _subscription, done) => done(...answers.shift()),
    });
    subscribe();
    await expect
      .poll(() => states)
      .toEqual([
        expect.stringContaining("has not answered"),
        // Aedes refuses MQTT 5.
        expect.stringContaining("is out of reach"),
        expect.stringContaining("is out of reach"),
        "the site's broker refuses a",
        undefined,
      ]);
  });

  test("each connection has the URL's user and password, and an ID that any broker takes", async () => {
    const logins = [];
    const authenticate = ({ id }, user, password, done) =>
      done(null, logins.push([id, user, String(password)]) > 0);
    const { broker } = await aedesSite(
      { authenticate },
      (address) => `mqtt://site%3Aa:1%40100%@${address}?clientId=same`,
    );
    const outlet = broker.openOutlet(() => {});
    onTestFinished(() => outlet.close());
    const login = [expect.stringMatching(/^dunlin[a-z\d]{1,17}$/), "site:a", "1@100%"];
    await expect.poll(() => logins).toEqual([login]);
  });

  test("output whose topic MQTT can't carry is refused, and holds up no other", async () => {
    const { broker } = await aedesSite();
    onTestFinished(() => broker.close());
    const send = (bytes) => broker.publish("x".repeat(bytes), Buffer.from("1"), { QoS: 1 });
    await expect(send(65_536)).rejects.toThrow("over 65535 bytes");
    await send(65_535);
  });

  test("a message that the broker hangs up on three times is given up, and holds up no other", async () => {
    const { broker } = await aedesSite({
      authorizePublish: (_client, { topic }, done) =>
        done(topic === "bad" ? new Error("no") : null),
    });
    onTestFinished(() => broker.close());
    const [bad, good] = ["bad", "good"].map((to) =>
      broker.publish(to, Buffer.from("1"), { QoS: 1 }),
    );
    await expect(bad).rejects.toThrow("hangs up on a message");
    await good;
  });

  test("a broker that only speaks MQTT 3.1.1 keeps readings while the agent is away", async () => {
    const { url } = await aedesSite();
    const agent = { siteBrokerUrl: url, allowedTopics: TOPICS };
    const cluster = await clusterOf({ a: agent });
    const client = await connectAsync(url);
    onTestFinished(() => client.endAsync(true));
    const alerts = new Set();
    await client.on("message", (_, text) => alerts.add(String(text))).subscribeAsync("alerts/#");
    const publish = (text) => client.publishAsync("sensors/1/door", text, { qos: 1 });
    await cluster.api.submit(filter(["stdin"]));
    await expect.poll(() => publish("first").then(() => alerts.size), { interval: 200 }).toBe(1);
    await cluster.nodes.a.close();
    await publish("second");
    await cluster.startAgent({ ...agent, directory: cluster.nodes.a.directory });
    await expect.poll(() => [...alerts]).toEqual(["first", "second"]);
  });
});

describe.runIf(hasMosquitto())("with the site's own broker", () => {
  test("each device runs the task for each message, and stores one execution for them all", async () => {
    const { site, api, subscribed, totals } = await siteWith(["a", "b"]);
    await site.publish("sensors/old/door", "retained", { retain: true });
    const id = await api.submit(filter(["env MQTT_TOPIC", "stdin", "warn seen"]));
    await subscribed(2);
    await site.publish("sensors/1/window", "not for it");
    for (let n = 0; n < 20; n++) await site.publish(`sensors/${n}/door`, `open ${n}`);

    await expect.poll(() => site.on("alerts/")).toHaveLength(40);
    for (const name of ["a", "b"])
      expect(site.on(`alerts/${name}/`)).toEqual(
        Array.from({ length: 20 }, (_, n) => [
          `alerts/${name}/sensors/${n}/door`,
          `sensors/${n}/door\nopen ${n}`,
        ]),
      );
    await expect.poll(totals).toEqual({ Runs: 40, Failed: 0, Dropped: 0 });
    expect(await api.executions(id)).toHaveLength(2);
    await expect.poll(() => api.logs(id)).toMatch(/seen/);
    expect(await (await api.fetch("/metrics")).text()).toContain(
      'dunlin_trigger_runs_total{namespace="default",job_name="filter",node="a"} 20',
    );
  });

  test("it fires with no orchestrator, after a restart of the device, and after one of the broker", async () => {
    const { site, agent, cluster, api, subscribed } = await siteWith(["a"]);
    await api.submit(filter(["stdin"]));
    await subscribed(1);
    await cluster.server.close();
    await cluster.nodes.a.close();
    await cluster.startAgent({ ...agent, directory: cluster.nodes.a.directory });
    await subscribed(2);
    await site.publish("sensors/1/door", "first");
    await expect.poll(() => site.on("alerts/")).toHaveLength(1);

    await site.process.kill();
    await site.start();
    await subscribed(1);
    await site.publish("sensors/1/door", "second");
    await expect.poll(() => site.on("alerts/").at(-1)[1]).toBe("second");
  });

  test("a batch goes to one run when it is full, or has waited long enough", async () => {
    const { site, api, subscribed } = await siteWith(["a"]);
    await api.submit(
      filter(["env MQTT_MESSAGES", "stdin"], { MQTT: { Batch: { Size: 3, Wait: "3s" } } }),
    );
    await subscribed(1);
    await Promise.all(
      ["1", "2", "3", "4"].map((payload) => site.publish("sensors/1/door", payload)),
    );
    await expect
      .poll(() => site.on("alerts/").map(([, text]) => text))
      .toEqual(["3\n1\n2\n3\n", "1\n4\n"]);
  });

  test("messages past the backlog wait on disk, and past the budget with the broker", async () => {
    const door = gate();
    const { site, api, subscribed, totals } = await siteWith(["a"], {
      allowedPaths: [`${door.directory}:rw`],
      queueBytes: 20_000,
    });
    await api.submit(filter(["await gate/go", "stdin"], { MQTT: { Backlog: 3 }, task: door.task }));
    await subscribed(1);
    const readings = Array.from({ length: 40 }, (_, n) => String(n).padEnd(1000));
    for (const text of readings) await site.publish("sensors/1/door", text);
    await expect
      .poll(async () => (await api.get("jobs/filter")).Job.Warnings)
      .toEqual([expect.stringMatching(/^On a: The trigger waits, since its queue of .* is full/)]);
    door.open();
    await expect.poll(() => site.on("alerts/").map(([, text]) => text)).toEqual(readings);
    await expect.poll(totals).toEqual({ Runs: 40, Failed: 0, Dropped: 0 });
  });

  test("failed messages can be listed, replayed and discarded", async () => {
    const { site, agent, cluster, api, subscribed } = await siteWith(["a", "b"]);
    await api.submit(filter(["exit 1"]));
    await subscribed(2);
    const payloads = ["one", Buffer.from([255]), "x".repeat(100_000)];
    for (const payload of payloads) await site.publish("sensors/1/door", payload);
    const kept = async () =>
      (await api.get("jobs/filter/trigger")).Items.map(({ Queue }) => Queue?.Failed);
    await expect.poll(kept).toEqual([3, 3]);

    const client = new DunlinClient(cluster.server.apiUrl);
    const reason = expect.stringContaining("exited with code");
    const keptOn = (NodeID) => [
      { NodeID, Topic: "sensors/1/door", Text: "one", JobVersion: 1, Reason: reason },
      { NodeID, Payload: "/w==", Size: 1 },
      { NodeID, Text: "x".repeat(65_536), Size: 100_000 },
    ];
    expect(await client.failedMessages("filter")).toMatchObject({
      Items: [...keptOn("a"), ...keptOn("b")],
      Missing: [],
    });
    const first = await api.get("jobs/filter/trigger/failed?limit=2&node=b");
    const rest = await api.get(`jobs/filter/trigger/failed?node=b&next_token=${first.NextToken}`);
    expect([...first.Items, ...rest.Items]).toMatchObject(keptOn("b"));

    await api.submit(filter(["stdin"], { Update: { Canary: 0, MaxParallel: "100%" } }));
    await subscribed(4);
    await cluster.nodes.b.close();
    await expect.poll(async () => (await api.get("nodes/b")).Node.Connection).toBe("DISCONNECTED");
    expect(await client.replayFailedMessages("filter")).toEqual({
      Items: [{ NodeID: "a", Messages: 3 }],
      Missing: [{ NodeID: "b", Reason: "is not connected" }],
    });
    await expect
      .poll(() => site.on("alerts/").map(([, text]) => text.length))
      .toEqual([3, 1, 100_000]);
    await cluster.addAgent({ ...agent, directory: cluster.nodes.b.directory });
    expect((await client.discardFailedMessages("filter", "b")).Items).toEqual([
      { NodeID: "b", Messages: 3 },
    ]);
    expect((await client.failedMessages("filter", { node: "b" })).Items).toEqual([]);
  });

  test("output that the broker's rules forbid is kept, and not taken for sent", async () => {
    const rules = join(scratch(), "acl");
    writeFileSync(rules, "topic readwrite sensors/#\n");
    const { site, api, subscribed, totals } = await siteWith(["a"], {
      brokerSettings: `user ${userInfo().username}\nacl_file ${rules}`,
    });
    await api.submit(filter(["stdin"]));
    await subscribed(1);
    await site.publish("sensors/1/door", "open");
    await expect.poll(totals).toMatchObject({ Failed: 1 });
    expect((await api.get("jobs/filter/trigger/failed?node=a")).Items).toMatchObject([
      { IsOutput: true, Text: "open", Reason: expect.stringContaining("Not authorized") },
    ]);
  });

  test("a version whose output the broker refuses is reverted, and that output is sent as the old one would", async () => {
    const rules = join(scratch(), "acl");
    writeFileSync(rules, "topic readwrite sensors/#\ntopic readwrite alerts/a/#\n");
    const { site, api, subscribed } = await siteWith(["a"], {
      brokerSettings: `user ${userInfo().username}\nacl_file ${rules}`,
    });
    await api.submit(filter(["stdin"]));
    await subscribed(1);
    const Publisher = { Type: "mqtt", Params: { Topic: "alerts/forbidden" } };
    await api.submit(filter(["stdin"], { task: { Publisher }, Update: { HealthyAfter: "1ms" } }));
    await subscribed(2);
    await site.publish("sensors/1/door", "open");
    await expect.poll(() => site.on("alerts/")).toEqual([["alerts/a/sensors/1/door", "open"]]);
    await expect
      .poll(async () => (await api.get("jobs/filter/rollout")).Reverted)
      .toMatch(/version 2 to version 1.*Not authorized/);
  });

  test("a new Topic replaces the old one in the session, and a stop removes the session", async () => {
    const { site, api, subscribed } = await siteWith(["a"]);
    await api.submit(filter(["stdin"]));
    await subscribed(1);
    const [, clientId] = /(dunlin\w+) 1 sensors/.exec(site.process.stderr);
    await api.submit(filter(["stdin"], { MQTT: { Topic: "sensors/+/window" } }));
    await site.process.prints(new RegExp(`${clientId} sensors/\\+/door`));
    for (const kind of ["door", "window"]) await site.publish(`sensors/1/${kind}`, kind);
    await expect.poll(() => site.on("alerts/").map(([, text]) => text)).toEqual(["window"]);

    await api.ok("DELETE", "jobs/filter");
    await site.process.prints(
      new RegExp(`as ${clientId} \\(p5, c1[^]*Client ${clientId} disconnected`),
    );
    const client = connect(site.url, { clientId, clean: false });
    onTestFinished(() => client.endAsync(true));
    expect(await once(client, "connect")).toMatchObject([{ sessionPresent: false }]);
  });

  test("runs that fail publish nothing, and only the latest are remembered", async () => {
    const { site, api, subscribed, totals } = await siteWith(["a"]);
    await api.submit(filter(["echo half", "warn no such door", "exit 3"]));
    await subscribed(1);
    for (let n = 0; n < 8; n++) await site.publish(`sensors/${n}/door`, "x");
    await expect.poll(totals).toEqual({ Runs: 8, Failed: 8, Dropped: 0 });
    const [{ Failures }] = (await api.get("jobs/filter/trigger")).Items;
    expect(Failures.map(({ Message }) => Message)).toEqual(
      [3, 4, 5, 6, 7].map(
        (n) => `sensors/${n}/door: The task exited with code 3 (stderr: no such door)`,
      ),
    );
    expect(site.on("alerts/")).toEqual([]);
    expect(await api.state("filter")).toMatchObject({ StateType: "Running" });
  });

  test("batches that fill the backlog while nothing runs go early, and none is dropped", async () => {
    const { site, api, subscribed } = await siteWith(["a"]);
    await api.submit(filter(["stdin"], { MQTT: { Backlog: 3, Batch: { Size: 3, Wait: "1h" } } }));
    await subscribed(1);
    for (let n = 0; n < 4; n++) await site.publish(`sensors/${n}/door`, String(n));
    await expect.poll(() => site.on("alerts/")).toEqual([["alerts/a/sensors/0/door", "0\n"]]);
  });

  test("a job's output never fires its own trigger", async () => {
    const { site, api, totals } = await siteWith(["a"], { allowedTopics: ["#:rw"] });
    const echoing = (from, Topic) =>
      filter(["stdin"], {
        MQTT: { Topic: from },
        task: { Publisher: { Type: "mqtt", Params: { Topic } } },
      });
    const plan = (job) => api.ok("POST", "jobs/plan", job);
    expect(JSON.stringify(await plan(echoing("site/a/#", "site/{nodeName}/x")))).toContain(
      "own trigger",
    );
    await expect(plan(echoing("$share/g/s/#", "s/x"))).rejects.toThrow("fire the Trigger again");

    // Of this one's output, only some comes back.
    await api.submit(echoing("+/+/out/#", "copy/out/{topic}"));
    await expect.poll(() => site.process.stderr).toContain(" +/+/out/#\n");
    await site.publish(`out/out/out/${"long".repeat(100)}`, "x");
    await expect.poll(totals).toEqual({ Runs: 1, Failed: 1, Dropped: 0 });
    const [{ Failures }] = (await api.get("jobs/filter/trigger")).Items;
    expect(Failures).toMatchObject([{ Message: expect.stringContaining("was not sent") }]);
    expect(site.on("copy/")).toEqual([]);
  });

  test("a message that is too large for the broker is set aside, and holds up no other", async () => {
    const { site, api, subscribed, totals } = await siteWith(["a"], {
      brokerSettings: "max_packet_size 10000",
    });
    await api.submit(filter(["stdin", "flood 5000"]));
    await subscribed(1);
    for (const payload of ["y".repeat(6000), "small"])
      await site.publish("sensors/1/door", payload);
    await expect.poll(() => site.on("alerts/").map(([, text]) => text.length)).toEqual([5005]);
    await expect.poll(totals, { timeout: 40_000 }).toEqual({ Runs: 2, Failed: 1, Dropped: 0 });
    expect((await api.get("jobs/filter")).Job.Warnings).toEqual([
      expect.stringContaining("Maximum Packet Size"),
      expect.stringContaining("Messages have failed, and are kept"),
    ]);
  });

  test("output waits for a broker that is away, and the job says so", async () => {
    const { site, api } = await siteWith(["a"]);
    await site.process.kill();
    const Publisher = { Type: "mqtt", Params: { Topic: "alerts/tick" } };
    await api.submit(
      filter(["env TRIGGER_TIME"], { Trigger: { Cron: "* * * * * *" }, task: { Publisher } }),
    );
    await expect
      .poll(async () => (await api.get("jobs/filter")).Job.Warnings, { timeout: 40_000 })
      .toContainEqual(expect.stringContaining("the site's broker is out of reach"));
    await site.start();
    await expect.poll(() => site.on("alerts/").length).toBeGreaterThan(0);
  });

  test("a secret stays out of the failures that a trigger counts", async () => {
    const { site, api, subscribed, totals } = await siteWith(["a"]);
    await api.ok("PUT", "secrets/key", "hunter2");
    await api.submit(filter(["warn hunter2", "exit 1"], { task: { Env: { A: "secret:key" } } }));
    await subscribed(1);
    await site.publish("sensors/1/door", "x");
    await expect.poll(totals).toMatchObject({ Failed: 1 });
    const [{ Failures }] = (await api.get("jobs/filter/trigger")).Items;
    expect(Failures).toMatchObject([{ Message: expect.stringContaining("(stderr: ***)") }]);
  });

  test("a version whose run fails on the canary is reverted", async () => {
    const { site, api, subscribed } = await siteWith(["a", "b"]);
    await api.submit(filter(["stdin"]));
    await subscribed(2);
    await api.submit(filter(["exit 1"]));
    await subscribed(3);
    await site.publish("sensors/1/door", "x");
    await expect
      .poll(async () => (await api.get("jobs/filter/rollout")).Reverted)
      .toMatch(/version 2 to version 1/);
    await subscribed(4);
    await site.publish("sensors/2/door", "y");
    await expect.poll(() => site.on("alerts/").filter(([, text]) => text === "y")).toHaveLength(2);
  });

  test("the owner's list decides which topics a job may read and write", async () => {
    const { site, cluster, api } = await siteWith(["a"]);
    await cluster.addAgent({ name: "bare", labels: { name: "bare" } });
    const refusals = async (job) => JSON.stringify(await api.ok("POST", "jobs/plan", job));
    expect(
      await refusals(filter([], { MQTT: { Topic: "#" }, task: { Publisher: undefined } })),
    ).toContain("--allow-topic '#'");
    expect(await refusals(filter([], onNode("bare")))).toContain("--site-broker");

    const sending = (Topic) =>
      wasmJob(SHELL, ["echo hi"], {
        ...onNode("a"),
        task: { Publisher: { Type: "mqtt", Params: { Topic } } },
      });
    expect(failureOf(await api.run(sending("sensors/1/door"))).Message).toContain(
      "--allow-topic 'sensors/1/door:rw'",
    );
    expect((await api.run(sending("alerts/once"))).Job.State.StateType).toBe("Completed");
    await expect.poll(() => site.heard).toEqual([["alerts/once", "hi\n"]]);
  });
});
