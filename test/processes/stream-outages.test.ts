import { readdirSync, readFileSync, rmSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gunzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { cableTo } from "../support/cable.ts";
import { scratch } from "../support/environment.ts";
import { ingestServer, numbers } from "../support/forwarding.ts";
import { handlerJob } from "../support/handlers.ts";
import { hasMosquitto, siteBroker } from "../support/mosquitto.ts";
import { ANY_PORTS, dunlin, serve } from "../support/processes.ts";
import { AWS_VARIABLES, hasMinio, useMinio } from "../support/services.ts";

const KILLS = 20;
const READINGS_PER_KILL = 5000;
const READINGS_PER_WRITE = 250;
/** The number of kills before each event. */
const AFTER = { rollout: 3, brokerRestart: 6, outage: 9, mend: 17 };
const OUTAGE_MS = 60_000;
/** After an outage, the agent may pause for 30 s before it tries again. */
const PATIENT = { timeout: 300_000, interval: 100 };

/**
 * A reading that the broker delivers again has a later `time` than its first delivery. The file shows
 * that the handler is at work, even while nothing can be sent.
 */
const codeOf = (name, version) => `import { writeFileSync } from "node:fs";
let calls = 0;
export function onMessage({ text, time }, state, emit) {
  if (calls++ === 0) writeFileSync("/working/${name}", "");
  state.stored = (state.stored ?? 0) + 1;
  emit({ reading: Number(text), time, stored: state.stored, version: ${version} });
}`;

/** An agent whose links to the orchestrator and to MinIO go through cables. */
async function agentOf(hub, site, minio) {
  const [directory, working] = [scratch(), scratch()];
  const joined = dunlin([
    "agent",
    "--data-dir",
    directory,
    "--name",
    "pi",
    "--join",
    await hub.joinToken(),
  ]);
  await joined.prints(/is connected/);
  await joined.kill("SIGTERM");
  const { brokerUrl, httpsUrl } = JSON.parse(
    readFileSync(join(directory, "agent", "membership.json"), "utf8"),
  );
  const cables = await Promise.all([brokerUrl, httpsUrl, minio.url].map(cableTo));
  const flags = [
    ...["--data-dir", directory, "--broker", cables[0].url, "--orchestrator", cables[1].url],
    ...["--s3-endpoint", cables[2].url, "--allow-address", "127.0.0.1"],
    ...["--site-broker", site.url, "--allow-topic", "in/#", "--allow-path", `${working}:rw`],
  ];
  const agent = {
    cables,
    working,
    start() {
      for (const name of readdirSync(working)) rmSync(join(working, name));
      agent.program = dunlin(["agent", ...flags], { env: AWS_VARIABLES });
    },
    kill: () => agent.program.kill("SIGKILL"),
  };
  return agent;
}

function expectExact(lines, state) {
  const records = lines.map((line) => JSON.parse(line));
  const firstWrong = (values, from) => values.find((value, index) => value !== from + index);
  const readings = [...new Set(records.map(({ reading }) => reading))];
  expect(firstWrong(readings, 0), "a reading that is out of order").toBeUndefined();
  expect(readings.length).toBe(KILLS * READINGS_PER_KILL + 1);
  const counts = records.map(({ stored }) => stored);
  expect(firstWrong(counts, 1), "a count that skips or repeats").toBeUndefined();
  const deliveries = new Set(records.map(({ reading, time }) => `${reading} ${time}`));
  expect(deliveries.size, "each stored message is handled once").toBe(records.length);
  expect(state).toEqual({ stored: records.length });
  const versions = records.map(({ version }) => version);
  expect(versions.filter((version, index) => version !== versions[index - 1])).toEqual([1, 2]);
}

describe.runIf(hasMosquitto() && hasMinio())("a handler that forwards over HTTP and to S3", () => {
  const minio = useMinio();

  test("delivers 100,000 readings in order through 20 kills, a rollout, a broker restart and an outage", {
    timeout: 900_000,
  }, async () => {
    const site = await siteBroker(
      `user ${userInfo().username}\npersistence true\npersistence_location ${scratch()}/\nmax_queued_messages 1000000\nset_tcp_nodelay true`,
    );
    await site.unsubscribe();
    const [server, Bucket] = [await ingestServer(), await minio.bucket()];
    const hub = await serve(["orchestrator", "--data-dir", scratch(), ...ANY_PORTS]);
    const [agent, toServer] = [await agentOf(hub, site, minio), await cableTo(server.url)];
    const uplink = [toServer, ...agent.cables];
    const Batch = { Wait: "200ms" };
    const publishers = {
      http: { URL: toServer.url, Batch },
      s3: { Bucket, Key: "readings", Batch },
    };
    const Params = { SourcePath: agent.working, ReadWrite: true };
    const InputSources = [{ Source: { Type: "localDirectory", Params }, Target: "/working" }];
    const deploy = async (version) => {
      for (const [Type, Params] of Object.entries(publishers)) {
        const task = { InputSources, Publisher: { Type, Params } };
        await hub.api.submit(handlerJob(codeOf(Type, version), { Name: Type, task }));
      }
    };
    let published = 0;
    async function publish(count) {
      for (const end = published + count; published < end; published += READINGS_PER_WRITE) {
        const readings = numbers(READINGS_PER_WRITE, published);
        await Promise.all([sleep(75), ...readings.map((text) => site.publish("in/1", text))]);
      }
    }

    const outage = {};
    agent.start();
    await deploy(1);
    await expect.poll(() => site.process.stderr.match(/ in\/#\n/g)?.length).toBeGreaterThan(1);
    for (let kills = 0; kills < KILLS; kills++) {
      await publish(READINGS_PER_WRITE);
      await expect.poll(() => readdirSync(agent.working).sort(), PATIENT).toEqual(["http", "s3"]);
      if (kills === AFTER.outage) {
        for (const name of Object.keys(publishers))
          await expect
            .poll(async () => (await hub.api.get(`jobs/${name}/executions`)).Items)
            .toContainEqual(
              expect.objectContaining({
                JobVersion: 2,
                ComputeState: expect.objectContaining({ Name: "Running" }),
              }),
            );
        for (const cable of uplink) cable.cut({ isSilent: true });
        Object.assign(outage, { published, ends: sleep(OUTAGE_MS) });
      }
      if (kills === AFTER.mend) {
        await outage.ends;
        const stored = server.lines();
        expect(JSON.parse(stored.at(-1)).reading).toBeLessThan(outage.published);
        for (const cable of uplink) cable.mend();
        // The agent must find the uplink again by itself, and the next kill falls in its backlog.
        await expect.poll(() => server.lines().length, PATIENT).toBeGreaterThan(stored.length);
      }
      // The readings go on while the agent is down, and each kill falls at another point among them.
      const before = READINGS_PER_WRITE * (((kills * 7) % 17) + 1);
      if (kills === AFTER.rollout) {
        await expect.poll(() => server.lines().length).toBeGreaterThan(0);
        await expect.poll(() => minio.keys(Bucket)).not.toEqual([]);
        await deploy(2);
      }
      await publish(before);
      await Promise.all([
        publish((kills + 1) * READINGS_PER_KILL - published),
        sleep(kills * 3).then(agent.kill),
      ]);
      if (kills === AFTER.brokerRestart) {
        await site.process.kill("SIGTERM");
        await site.start();
        await site.unsubscribe();
      }
      agent.start();
    }

    const objects = new Map();
    const linesAt = {
      http: async () => server.lines(),
      async s3() {
        const keys = await minio.keys(Bucket);
        for (const key of keys.filter((each) => !objects.has(each))) {
          const body = await (await minio.call("GET", `${Bucket}/${key}`)).arrayBuffer();
          objects.set(key, String(gunzipSync(body)).split("\n").slice(0, -1));
        }
        return keys.flatMap((key) => objects.get(key));
      },
    };
    // The broker sends its repeats first, so nothing follows this last reading.
    await site.publish("in/1", String(published));
    for (const [name, lines] of Object.entries(linesAt)) {
      await expect
        .poll(async () => (await lines()).at(-1), PATIENT)
        .toContain(`"reading":${published},`);
      const stateOf = async () => (await hub.api.get(`jobs/${name}/trigger/state`)).Items[0]?.Text;
      await expect.poll(stateOf, PATIENT).toBeDefined();
      expectExact(await lines(), JSON.parse(await stateOf()));
      const { Totals } = await hub.api.get(`jobs/${name}/trigger`);
      expect(Totals).toMatchObject({ Failed: 0, Dropped: 0 });
    }
    server.expectOneBodyForEachKey();
  });
});
