import { execFileSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { Aedes } from "aedes";
import { describe, expect, onTestFinished, test } from "vitest";
import { AddressPolicy } from "../../agent/egress/address-policy.ts";
import { RemoteBroker } from "../../agent/forwarding/remote-broker.ts";
import { Meter } from "../../agent/link/meter.ts";
import { mqttPublisherParams } from "../../core/jobfile/schema/trigger-schema.ts";
import { Outbound } from "../../core/remote/outbound.ts";
import {
  certifyClient,
  createCa,
  createServerIdentity,
} from "../../orchestrator/access/certificates.ts";
import { failureOf } from "../support/api.ts";
import { cableTo } from "../support/cable.ts";
import { clusterOf } from "../support/cluster.ts";
import { platform, scratch } from "../support/environment.ts";
import { onNode, SHELL, wasmJob } from "../support/guests.ts";
import { handlerJob, streamSite } from "../support/handlers.ts";
import { hasMosquitto, siteBroker } from "../support/mosquitto.ts";
import { fixedPort } from "../support/processes.ts";

const LOOPBACK = ["127.0.0.1", "::1"];
const PASSWORD = "correct horse";
const ONCE = { QoS: 1, Retain: false };
const ECHO = "export function onMessage({ text }, state, emit) { console.log(text); emit(text); }";

const numbers = (count, from = 0) => Array.from({ length: count }, (_, n) => String(from + n));
const firstArrivals = ({ heard }) => [...new Set(heard.map(([, text]) => text))];
const publisher = (Params) => ({ Publisher: { Type: "mqtt", Params } });

/** A Mosquitto with a TLS listener that wants both a client certificate and a password. */
async function secureBroker() {
  const [directory, port, ca] = [scratch(), await fixedPort(), await createCa()];
  const server = await createServerIdentity(ca, ["localhost"]);
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const file = (name, text) => {
    writeFileSync(join(directory, name), text, { mode: 0o600 });
    return join(directory, name);
  };
  const passwords = file("passwords", "");
  execFileSync("mosquitto_passwd", ["-b", passwords, "edge", PASSWORD]);
  const broker = await siteBroker(`user ${userInfo().username}
password_file ${passwords}
listener ${port} 127.0.0.1
cafile ${file("ca.pem", ca.cert)}
certfile ${file("cert.pem", server.cert)}
keyfile ${file("key.pem", server.key)}
require_certificate true`);
  const credentials = {
    Username: "edge",
    Password: PASSWORD,
    CA: ca.cert,
    Certificate: await certifyClient(ca, "pi", publicKey),
    Key: privateKey.export({ type: "pkcs8", format: "pem" }),
  };
  return Object.assign(broker, { secureUrl: `mqtts://localhost:${port}`, credentials });
}

function outletTo(url, { credentials, ...access } = {}) {
  const addresses = new AddressPolicy(LOOPBACK);
  // The shortest backoff keeps the tests quick.
  const random = { fraction: () => 0 };
  const all = { ...platform, random, addresses, stallMs: 30_000, ...access };
  const states = [];
  const outlet = new RemoteBroker(url, credentials, all).openOutlet((state) => states.push(state));
  onTestFinished(() => outlet.close());
  const send = (text, topic = "far", how = ONCE) => outlet.send(topic, Buffer.from(text), how);
  return { outlet, states, send };
}

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

describe.runIf(hasMosquitto())("a job with a remote Broker", () => {
  test("logs in with its secrets, and waits while the password is wrong", async () => {
    const far = await secureBroker();
    const { api, start, send } = await streamSite({}, { allowedAddresses: LOOPBACK });
    const { Key, Password, ...plain } = far.credentials;
    await api.ok("PUT", "secrets/key", Key);
    await api.ok("PUT", "secrets/password", "wrong horse");
    await api.ok("PUT", "secrets/corrected", Password);
    const jobWith = (secret) => {
      const Credentials = { ...plain, Key: "secret:key", Password: `secret:${secret}` };
      // On the site's broker, this topic would be forbidden and would fire the trigger again.
      const task = publisher({ Topic: "{topic}", Broker: far.secureUrl, Credentials });
      return handlerJob(ECHO, { task });
    };
    await start(jobWith("password"));
    await send(...numbers(200));
    await expect
      .poll(async () => (await api.get("jobs/stream")).Job.Warnings, { timeout: 30_000 })
      .toEqual([expect.stringMatching(/the broker localhost:\d+ .*Not authorized/)]);
    expect(JSON.stringify(await api.get("jobs/stream"))).not.toContain("horse");

    await api.submit(jobWith("corrected"));
    await expect.poll(() => far.heard).toEqual(numbers(200).map((text) => ["in/a", text]));
  });

  test("leaves its output to a later version, which sends it to the site's broker", async () => {
    const far = await siteBroker();
    const cable = await cableTo(far.url);
    const { site, api, start, send } = await streamSite({}, { allowedAddresses: LOOPBACK });
    const remote = handlerJob(ECHO, { task: publisher({ Topic: "far", Broker: cable.url }) });
    await start(remote);
    await send("1");
    await expect.poll(() => far.heard).toEqual([["far", "1"]]);
    cable.cut({ isSilent: false });
    await send("2", "3");
    await expect.poll(() => api.logs("stream")).toContain("3\n");
    await start(handlerJob("export function onMessage() {}"));
    // The first message comes again if the cut took its confirmation.
    await expect.poll(() => site.on("out").slice(-2).join(" ")).toBe("out,2 out,3");
    expect(site.on("far")).toEqual([]);
  });

  test("needs no site broker, but an address that the node allows", async () => {
    const far = await siteBroker();
    const { api } = await clusterOf({ open: { allowedAddresses: LOOPBACK }, strict: {} });
    const job = (node, fields) =>
      wasmJob(SHELL, ["echo hi"], {
        ...onNode(node),
        task: publisher({ Topic: "far/{nodeName}", Broker: far.url }),
        ...fields,
      });
    expect(failureOf(await api.run(job("strict"))).Message).toContain("--allow-address 127.0.0.1");
    expect((await api.run(job("open"))).Job.State.StateType).toBe("Completed");
    await expect.poll(() => far.heard).toEqual([["far/open", "hi\n"]]);
    await api.submit(job("open", { Type: "daemon", Trigger: { Cron: "* * * * * *" } }));
    await expect.poll(() => far.heard.length).toBeGreaterThan(1);
  });
});

test.runIf(hasMosquitto())("a handler's topic must be valid, and allowed by the node", async () => {
  const { site, start, failed } = await streamSite({}, { allowedTopics: ["in/#", "+/out/#:rw"] });
  const code = "export function onMessage({ text }, state, emit) { emit(text, { topic: text }); }";
  const task = publisher({ Topic: "{topic}/x" });
  await start(handlerJob(code, { task, Trigger: { MQTT: { Topic: "in/out" } } }));
  for (const topic of ["a/#", "a/door", "in", "a/out"]) await site.publish("in/out", topic);
  await expect.poll(() => site.on("a/")).toEqual([["a/out/x", "a/out"]]);
  await expect.poll(failed).toEqual([
    ["a/#", expect.stringContaining("holds a + or a #")],
    ["a/door", expect.stringContaining("--allow-topic 'a/door/x:rw'")],
    ["in", expect.stringContaining("--allow-topic 'in/x:rw'")],
  ]);
});

describe.runIf(hasMosquitto())("the connection to a remote broker", () => {
  test("says what is wrong with the certificates", async () => {
    const { secureUrl, credentials } = await secureBroker();
    const cases = [
      [secureUrl, { CA: undefined }, "its certificate is not trusted"],
      [secureUrl, { CA: (await createCa()).cert }, "its certificate is not trusted"],
      [secureUrl.replace("localhost", "127.0.0.1"), {}, "its certificate is not trusted"],
      [secureUrl, { Key: (await createCa()).key }, "must be a matching pair"],
      [secureUrl, { Key: undefined, Certificate: undefined }, "is out of reach"],
    ];
    for (const [url, changes, problem] of cases) {
      const { states } = outletTo(url, { credentials: { ...credentials, ...changes } });
      await expect.poll(() => states[0]).toContain(problem);
    }
  });

  test("is not made to a name whose address the node forbids", async () => {
    let connections = 0;
    const address = await listening(createServer(() => connections++));
    const url = `mqtt://${address.replace("127.0.0.1", "localhost")}`;
    const { states } = outletTo(url, { addresses: new AddressPolicy([]) });
    await expect.poll(() => states[0]).toContain("--allow-address 127.0.0.1");
    expect(connections).toBe(0);
  });

  test("goes through the node's proxy, and trusts the node's extra CA", async () => {
    const far = await secureBroker();
    const targets = [];
    const proxy = createHttpServer().on("connect", ({ url }, near) => {
      targets.push(url);
      const socket = connect(new URL(far.secureUrl).port, "127.0.0.1").on("error", () => {});
      near.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
      near.pipe(socket).pipe(near);
    });
    const proxyUrl = new URL(`http://${await listening(proxy)}`);
    const { CA, ...credentials } = far.credentials;
    // The usual rules never send loopback through a proxy.
    const outbound = Object.assign(new Outbound({ bypass: [] }, [CA]), {
      proxyFor: () => proxyUrl,
    });
    await outletTo(far.secureUrl, { credentials, outbound }).send("1");
    expect(targets).toEqual([new URL(far.secureUrl).host]);
  });

  test("counts its bytes, and waits once the budget is used up", async () => {
    const far = await siteBroker();
    const store = { get: async () => undefined, commit: async () => {} };
    const settings = { monthlyBudgetBytes: 10_000 };
    const meter = new Meter(store, platform.clock, () => 0, settings);
    const { send, states } = outletTo(far.url, { meter });
    await send("x".repeat(10_000));
    const waiting = send("later");
    await expect.poll(() => states.at(-1)).toContain("has used up its monthly budget");
    expect(meter.reading.bytes).toBeGreaterThan(10_000);
    expect(meter.reading.bytes).toBeLessThan(10_200);
    expect(far.on("far").map(([, text]) => text)).not.toContain("later");
    settings.monthlyBudgetBytes = 20_000;
    await waiting;
  });

  test("is made again when the link goes silent", async () => {
    const far = await siteBroker();
    const cable = await cableTo(far.url);
    const { send, states } = outletTo(cable.url, { stallMs: 1000 });
    await send("0");
    cable.cut({ isSilent: true });
    const sent = Promise.all(numbers(100, 1).map((text) => send(text)));
    await expect.poll(() => states).toContainEqual(expect.stringContaining("confirmed nothing"));
    cable.mend();
    await sent;
    await expect.poll(() => firstArrivals(far)).toEqual(numbers(101));
  });

  test("loses nothing on a link that is cut again and again before any confirmation", async () => {
    const far = await siteBroker();
    let cutsLeft = 5;
    const link = createServer((near) => {
      const socket = connect(new URL(far.url).port, "127.0.0.1").on("error", () => {});
      near.on("error", () => {}).on("close", () => socket.destroy());
      socket.pipe(near);
      if (cutsLeft-- <= 0) return near.pipe(socket);
      near.once("data", (login) => socket.write(login));
      socket.once("data", () => setTimeout(() => near.destroy(), 50));
    });
    const { send } = outletTo(`mqtt://${await listening(link)}`);
    await Promise.all(numbers(3000).map((text) => send(text)));
    await expect.poll(() => firstArrivals(far)).toEqual(numbers(3000));
  });

  test("carries every size, both QoS levels and Retain, past the last packet ID", async () => {
    const far = await siteBroker("max_inflight_messages 0\nset_tcp_nodelay true");
    const { outlet, send } = outletTo(far.url);
    const texts = [0, 118, 119, 120, 121, 122, 16_375, 16_376, 16_378, 1_000_000].map((size) =>
      "x".repeat(size),
    );
    for (const QoS of [0, 1])
      await Promise.all(texts.map((text) => send(text, "æ/", { QoS, Retain: QoS === 1 })));
    await expect.poll(() => far.heard.length).toBe(2 * texts.length);
    expect(far.heard).toEqual([...texts, ...texts].map((text) => ["æ/", text]));

    const outcomes = [];
    await far.unsubscribe();
    for (let n = 0; n < 66_000; n++)
      outlet.add("many", Buffer.alloc(1), ONCE, (refusal) => outcomes.push(refusal ?? n));
    await expect.poll(() => outcomes.length).toBe(66_000);
    expect(outcomes.every((outcome, n) => outcome === n)).toBe(true);
  });
});

test("a remote broker that keeps hanging up on one message holds up no other", async () => {
  const aedes = await Aedes.createBroker({
    authorizePublish: (_client, { topic }, done) => done(topic === "bad" ? new Error("no") : null),
  });
  onTestFinished(() => aedes.close());
  const { send } = outletTo(`mqtt://${await listening(createServer(aedes.handle))}`);
  const [bad, good] = [send("1", "bad"), send("2")];
  await expect(bad).rejects.toThrow("hangs up on a message");
  await good;
}, 60_000);

test.for([
  [{ Broker: "mqtt://edge:hunter2@example.com" }, "must not hold a user or a password"],
  [{ Broker: "example.com:1883" }, "is not the address of an MQTT broker"],
  [{ Broker: "wss://example.com" }, "is not the address of an MQTT broker"],
  [{ Broker: "mqtt://example.com:99999" }, "is not the address of an MQTT broker"],
  [{ Credentials: { Username: "edge", Password: "hunter2" } }, "must not be written into a job"],
  [{ Credentials: { Password: "env:P" } }, "no Username"],
  [{ Credentials: { Certificate: "env:C" } }, "both a Certificate and its Key"],
  [{ Credentials: { CA: "/etc/hunter2.pem" } }, "must be certificates in PEM"],
  [{ Broker: "mqtt://example.com", Credentials: { CA: "env:C" } }, "no TLS"],
  [{ Broker: undefined, Credentials: { Username: "edge" } }, "no Broker"],
])("%j is refused", ([fields, problem]) => {
  const params = { Topic: "a", Broker: "mqtts://example.com", ...fields };
  const { message } = mqttPublisherParams.safeParse(params).error;
  expect(message).toContain(problem);
  expect(message).not.toContain("hunter2");
});
