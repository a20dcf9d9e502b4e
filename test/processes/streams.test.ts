import { userInfo } from "node:os";
import { connectAsync } from "mqtt";
import { describe, expect, onTestFinished, test } from "vitest";
import { runtimes, scratch } from "../support/environment.ts";
import { SHELL, wasmJob } from "../support/guests.ts";
import { hasMosquitto, siteBroker } from "../support/mosquitto.ts";
import { ANY_PORTS, dunlin, serve } from "../support/processes.ts";

const relay = (commands = ["stdin"], MQTT = {}) =>
  wasmJob(SHELL, commands, {
    Name: "relay",
    Type: "daemon",
    Trigger: { MQTT: { Topic: "sensors/#", ...MQTT } },
    Update: { HealthyAfter: "1s" },
    task: { Publisher: { Type: "mqtt", Params: { Topic: "out/{topic}" } } },
  });

async function fleetWith(site, runtime) {
  const hub = await serve(["orchestrator", "--data-dir", scratch(), ...ANY_PORTS]);
  const flags = [
    ...["--data-dir", scratch(), "--name", "pi", "--join", await hub.joinToken()],
    ...["--site-broker", site.url, "--allow-topic", "sensors/#", "--allow-topic", "out/#:rw"],
  ];
  const fleet = {
    hub,
    start: () => (fleet.agent = dunlin(["agent", ...flags], { runtime })),
    totals: async () => (await hub.api.get("jobs/relay/trigger")).Totals,
  };
  fleet.start();
  return fleet;
}

/** Like a real sensor, it keeps its session, and sends again what the broker has not confirmed. */
async function persistentClient(url, clientId) {
  const client = await connectAsync(url, { clientId, clean: false, reconnectPeriod: 100 });
  onTestFinished(() => client.endAsync(true));
  return client.on("error", () => {});
}

describe.runIf(hasMosquitto())("an MQTT trigger", () => {
  test.for(runtimes())(
    "on $name loses no reading to a kill, a restart, a rollout or a restart of the broker",
    async (runtime) => {
      const persistence = `user ${userInfo().username}\npersistence true\npersistence_location ${scratch()}/`;
      const site = await siteBroker(persistence);
      const fleet = await fleetWith(site, runtime);
      const { api } = fleet.hub;
      const [sensor, reader] = await Promise.all(
        ["sensor", "reader"].map((name) => persistentClient(site.url, name)),
      );
      const arrived = new Set();
      reader.on("message", (_, payload) => arrived.add(Number(payload)));
      await reader.subscribeAsync("out/#", { qos: 1 });
      await api.submit(relay());
      await site.process.prints(/ sensors\/#\n/);

      let sent = 0;
      const timer = setInterval(() => sensor.publish("sensors/1", String(sent++), { qos: 1 }), 10);
      onTestFinished(() => clearInterval(timer));
      const catchesUp = () => expect.poll(() => arrived.size).toBeGreaterThan(sent + 20);
      await expect.poll(async () => (await fleet.totals()).Runs).toBeGreaterThan(0);
      for (const signal of ["SIGKILL", "SIGTERM"]) {
        const before = await fleet.totals();
        await fleet.agent.kill(signal);
        fleet.start();
        await catchesUp();
        expect((await fleet.totals()).Runs).toBeGreaterThanOrEqual(before.Runs);
      }
      await api.submit(relay(["stdin", "warn v2"]));
      await expect.poll(() => api.logs("relay")).toContain("v2");
      await site.process.kill("SIGTERM");
      await site.start();
      await catchesUp();

      clearInterval(timer);
      await expect.poll(() => arrived.size).toBe(sent);
      expect([...arrived]).toEqual(Array.from({ length: sent }, (_, n) => n));
      expect(await fleet.totals()).toMatchObject({ Failed: 0, Dropped: 0 });
    },
  );

  test("takes a burst of 20,000 from a broker with its default limits, and keeps it through a kill", async () => {
    const site = await siteBroker("max_queued_messages 1000");
    const fleet = await fleetWith(site);
    await fleet.hub.api.submit(relay(["stdin", "sleep 20"], { Batch: { Size: 100 } }));
    await site.process.prints(/ sensors\/#\n/);
    const readings = Array.from({ length: 20_000 }, (_, n) => String(n));
    const reader = await connectAsync(site.url, {
      protocolVersion: 5,
      properties: { receiveMaximum: 65_535 },
    });
    onTestFinished(() => reader.endAsync(true));
    const arrived = new Set();
    reader.on("message", (_, lines) => {
      for (const line of String(lines).trim().split("\n")) arrived.add(line);
    });
    await reader.subscribeAsync("out/#", { qos: 1 });
    await Promise.all(readings.map((text) => site.publish("sensors/1", text)));
    await expect.poll(() => arrived.size).toBeGreaterThan(2000);
    await fleet.agent.kill();
    fleet.start();
    await expect.poll(() => arrived.size).toBe(readings.length);
    expect([...arrived]).toEqual(readings);
  });

  test("refuses and counts a message that is too large, and goes on with the next", async () => {
    const site = await siteBroker();
    const fleet = await fleetWith(site);
    await fleet.hub.api.submit(relay());
    await site.process.prints(/ sensors\/#\n/);
    for (const payload of ["before", Buffer.alloc(20e6), "after"])
      await site.publish("sensors/1", payload);
    await expect.poll(() => site.on("out/").map(([, text]) => text)).toEqual(["before", "after"]);
    await expect.poll(fleet.totals).toEqual({ Runs: 2, Failed: 0, Dropped: 1 });
    expect((await fleet.hub.cli(["job", "trigger", "relay"])).stdout).toMatch(
      /sensors\/1: The message has 19.* and the limit is 1 ?MiB/,
    );
  });
});
