import { readFileSync } from "node:fs";
import { join } from "node:path";
import { connectAsync } from "mqtt";
import { describe, expect, onTestFinished, test } from "vitest";
import { HttpsClient } from "../../agent/link/https-client.ts";
import { BROKER_NAME } from "../../core/protocol/enrolment.ts";
import { downTopic, ORCHESTRATOR_ID, upTopic } from "../../core/protocol/topics.ts";
import { stdoutOf } from "../support/api.ts";
import { runtimesLike, scratch } from "../support/environment.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";
import { hasMosquitto, mosquittoFor } from "../support/mosquitto.ts";
import { dunlin, fixedPort, fixedPorts, serve } from "../support/processes.ts";

async function fleetOnMosquitto({ runtime, settings } = {}) {
  const dataDir = scratch();
  const broker = await mosquittoFor(dataDir, settings);
  const flags = [
    "orchestrator",
    "--data-dir",
    dataDir,
    "--advertise",
    "127.0.0.1",
    ...(await fixedPorts()),
  ];
  const start = (...more) => serve([...flags, ...more], { runtime });
  const hub = await start("--broker", broker.url);
  async function join(name) {
    const [directory, { Token }] = [scratch(), await hub.api.ok("POST", "join-tokens")];
    const agent = dunlin(
      ["agent", "--join", Token, "--data-dir", directory, "--name", name, "--cpu", "2"],
      { runtime },
    );
    await agent.prints(/is connected/);
    return Object.assign(agent, identityIn(directory));
  }
  return { broker, hub, api: hub.api, start, join };
}

function identityIn(directory) {
  const read = (name) => readFileSync(join(directory, "agent", name), "utf8");
  const { keyId, ca, cert } = JSON.parse(read("membership.json"));
  return { keyId, tls: { ca, cert, key: read("node.key") } };
}

describe.runIf(hasMosquitto())("with Mosquitto", () => {
  test("on one port, the orchestrator passes MQTT on to it", async () => {
    const [dataDir, port] = [scratch(), String(await fixedPort())];
    const broker = await mosquittoFor(dataDir);
    const ports = ["--api-port", "0", "--https-port", port, "--mqtt-port", port];
    const hub = await serve([
      "orchestrator",
      "--data-dir",
      dataDir,
      "--advertise",
      "127.0.0.1",
      "--broker",
      broker.url,
      ...ports,
    ]);
    const directory = scratch();
    await dunlin(["agent", "--join", await hub.joinToken(), "--data-dir", directory]).prints(
      /is connected/,
    );
    expect(readFileSync(join(directory, "agent/membership.json"), "utf8")).toContain(
      `"brokerUrl": "mqtts://127.0.0.1:${port}"`,
    );
    expect(stdoutOf(await hub.api.run(wasmJob(HELLO, ["port"])))).toBe("Hello, port!\n");
  });

  test.for(runtimesLike("bun"))(
    "on $name, jobs run, and a broker that is away costs no node its work",
    async (runtime, { skip }) => {
      if (!runtime.executable) skip();
      const { broker, api, join } = await fleetOnMosquitto({ runtime });
      await join("pi");
      const service = await api.submit(
        wasmJob(SHELL, ["sleep 999999"], { Type: "service", Disconnect: { ReplaceAfter: "1ms" } }),
      );
      await api.reaches(service, "Running");

      await broker.kill();
      await expect.poll(() => api.nodeRegistry()).toEqual({ pi: "DISCONNECTED" });
      const waiting = await api.submit(wasmJob(HELLO, ["again"]));
      await broker.start();
      expect(stdoutOf(await api.wait(waiting))).toBe("Hello, again!\n");
      expect(await api.executions(service)).toMatchObject([
        { Run: 1, ComputeState: { Name: "Running" } },
      ]);
    },
  );

  test("nothing is lost when its queue for the orchestrator overflows", async () => {
    const settings = ["max_queued_messages 1000"];
    const { broker, hub, api, join } = await fleetOnMosquitto({ settings });
    const [, noisy] = [await join("pi"), await join("noisy")];
    await noisy.kill();
    await expect.poll(() => api.nodeRegistry()).toMatchObject({ noisy: "DISCONNECTED" });
    const ids = await Promise.all(
      Array.from({ length: 100 }, (_, n) => api.submit(wasmJob(SHELL, ["sleep 300", `echo ${n}`]))),
    );

    // While the orchestrator reads nothing, far more than 1,000 messages pile up for it.
    process.kill(hub.pid, "SIGSTOP");
    const client = await dial(broker, noisy.keyId, noisy.tls);
    const junk = "x".repeat(8192);
    for (let n = 0; n < 5000; n++)
      await client.publishAsync(upTopic(noisy.keyId, "presence"), junk, { qos: 1 });
    await broker.process.prints(/Outgoing messages are being dropped for client orchestrator/);
    process.kill(hub.pid, "SIGCONT");

    for (const [n, id] of ids.entries()) {
      const completed = (await api.wait(id)).Executions.Items.filter(({ RunOutput }) => RunOutput);
      expect(completed.map(({ RunOutput }) => RunOutput.Stdout)).toEqual([`${n}\n`]);
    }
  });

  test("a node has only its own topics and its own connection, and a revoked one is not heard", async () => {
    const { broker, api, join } = await fleetOnMosquitto();
    const [honest, rogue] = [await join("honest"), await join("rogue")];
    await api.changeNode("rogue", "revoke");
    await rogue.prints(/has been revoked/);
    await rogue.kill();
    await expect(dial(broker, "anyone", { ca: rogue.tls.ca })).rejects.toThrow();

    const heard = [];
    const say = (client, topic, message) =>
      client.publishAsync(
        topic,
        JSON.stringify({ v: 1, connection: "c", epoch: "", incarnation: "i", ...message }),
        { qos: 1 },
      );
    for (const clientId of [honest.keyId, ORCHESTRATOR_ID]) {
      const client = await dial(broker, clientId, rogue.tls);
      client.on("message", (topic, payload) => heard.push([topic, JSON.parse(payload).type]));
      await client.subscribeAsync(["#", downTopic(honest.keyId), upTopic(honest.keyId, "info")]);
      await say(client, downTopic(honest.keyId), { type: "resync" });
      await client.publishAsync(upTopic(honest.keyId, "info"), "forged", { qos: 1 });
      expect(stdoutOf(await api.run(wasmJob(HELLO)))).toContain("Hello");
      await say(client, upTopic(rogue.keyId, "presence"), {
        type: "heartbeat",
        revision: 0,
        holding: [],
        vitals: { load: 0 },
      });
      await expect.poll(() => heard.splice(0)).toEqual([[downTopic(rogue.keyId), "dismissed"]]);
    }
    expect(honest.stderr.match(/Connected to the orchestrator/g)).toHaveLength(1);
    expect(await api.nodeRegistry()).toEqual({ honest: "CONNECTED" });

    // Nor can the broker's own certificate pass for the orchestrator's.
    const https = new HttpsClient(`https://127.0.0.1:${broker.port}`, honest.tls);
    onTestFinished(() => https.close());
    await expect(
      https.call({ method: "GET", path: "/", signal: new AbortController().signal }),
    ).rejects.toThrow(/altnames/);
  });

  test("agents follow the orchestrator from one broker to another", async () => {
    const { broker, hub, start, join } = await fleetOnMosquitto();
    await join("pi");
    await hub.kill();
    await broker.kill();
    expect(stdoutOf(await (await start()).api.run(wasmJob(HELLO, ["moved"])))).toBe(
      "Hello, moved!\n",
    );
  });
});

async function dial({ url }, clientId, tls) {
  const client = await connectAsync(
    url,
    { ...tls, clientId, servername: BROKER_NAME, reconnectPeriod: 0 },
    false,
  );
  onTestFinished(() => client.end(true));
  return client.on("error", () => {});
}
