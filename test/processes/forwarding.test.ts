import { gunzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { createCa, createServerIdentity } from "../../orchestrator/access/certificates.ts";
import { failureOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { ingestServer, numbers } from "../support/forwarding.ts";
import { SHELL, wasmJob } from "../support/guests.ts";
import { handlerJob, streamSite } from "../support/handlers.ts";
import { hasMosquitto, siteBroker } from "../support/mosquitto.ts";
import { ANY_PORTS, dunlin, serve } from "../support/processes.ts";
import { hasMinio, useMinio } from "../support/services.ts";

const LOOPBACK = { allowedAddresses: ["127.0.0.1/32"] };
const STREAM = { Name: "relay", Type: "daemon", Trigger: { MQTT: { Topic: "sensors/#" } } };
const Code = `export function onMessage({ text }, state, emit) {
  state.last = "reading " + text;
  emit(text);
}`;
const handler = (Publisher) => ({
  ...STREAM,
  Tasks: [{ Name: "main", Engine: { Type: "javascript", Params: { Code } }, Publisher }],
});
const posting = (Params, commands, job) =>
  wasmJob(SHELL, commands, { ...job, task: { Publisher: { Type: "http", Params } } });
const publishAll = (site, texts) =>
  Promise.all(texts.map((text) => site.publish("sensors/1", text)));

describe.runIf(hasMosquitto())("a stream with the publisher http", () => {
  test.for(runtimes())(
    "on $name delivers each reading once, through an outage and a kill before the answer",
    async (runtime) => {
      const [site, server] = [await siteBroker(), await ingestServer()];
      const hub = await serve(["orchestrator", "--data-dir", scratch(), ...ANY_PORTS]);
      const flags = [
        ...["--data-dir", scratch(), "--name", "pi", "--join", await hub.joinToken()],
        ...["--site-broker", site.url, "--allow-topic", "sensors/#"],
        ...["--allow-address", "127.0.0.1"],
      ];
      const agent = dunlin(["agent", ...flags], { runtime });
      await hub.api.ok("PUT", "secrets/ingest", "Bearer very-secret");
      const Headers = { Authorization: "secret:ingest" };
      const Params = { URL: server.url, Headers, Encoding: "gzip", Batch: { Wait: "50ms" } };
      await hub.api.submit(handler({ Type: "http", Params }));
      await site.process.prints(/ sensors\/#\n/);

      server.answer = (_, response) => response.destroy() && 503;
      await publishAll(site, numbers(500));
      await expect.poll(() => server.requests.length).toBeGreaterThan(1);
      server.answer = () => "lost";
      await expect.poll(() => server.lines().length).toBeGreaterThan(0);
      await agent.kill();
      const unanswered = server.requests.length;
      server.answer = undefined;
      await publishAll(site, numbers(1500, 500));
      const second = dunlin(["agent", ...flags], { runtime });

      await expect.poll(() => server.lines().at(-1)).toBe("1999");
      expect(server.requests[unanswered].key).toBe(server.requests[0].key);
      // The broker may repeat a reading whose acknowledgement the kill has cut off.
      expect([...new Set(server.lines())]).toEqual(numbers(2000));
      server.expectOneBodyForEachKey();
      expect(server.seen.at(-1).headers.authorization).toBe("Bearer very-secret");
      expect(agent.stderr + second.stderr).not.toContain("very-secret");
    },
  );

  test.for(runtimes())("on $name trusts only the CA that each job names", async (runtime) => {
    const [site, ca, otherCa] = [await siteBroker(), await createCa(), await createCa()];
    const server = await ingestServer(await createServerIdentity(ca, ["localhost"]));
    const url = server.url.replace("127.0.0.1", "localhost");
    const { api, joinToken } = await serve(["orchestrator", "--data-dir", scratch(), ...ANY_PORTS]);
    const flags = [
      ...["--data-dir", scratch(), "--name", "pi", "--join", await joinToken()],
      ...["--site-broker", site.url, "--allow-topic", "sensors/#"],
      ...["--allow-address", "127.0.0.1", "--allow-address", "::1"],
    ];
    dunlin(["agent", ...flags], { runtime });
    await api.ok("PUT", "secrets/ca", ca.cert);
    const submit = (Name, Credentials) => {
      const Params = { URL: `${url}/${Name}`, Credentials, Batch: { Wait: "0s" } };
      return api.submit({ ...handler({ Type: "http", Params }), Name });
    };
    await submit("right", { CA: "secret:ca" });
    await submit("wrong", { CA: otherCa.cert });
    await submit("none", undefined);
    await expect.poll(() => site.process.stderr.match(/ sensors\/#\n/g)).toHaveLength(3);
    await publishAll(site, ["1"]);

    // The open connection of the job that trusts the server must not serve the others.
    await expect.poll(server.lines).toEqual(["1"]);
    for (const name of ["wrong", "none"])
      await expect
        .poll(async () => (await api.get(`jobs/${name}`)).Job.Warnings, { timeout: 30_000 })
        .toEqual([expect.stringContaining("give the publisher Credentials.CA")]);
    expect(server.seen.map(({ url }) => url)).toEqual(["/right"]);

    await submit("wrong", { CA: ca.cert });
    await expect.poll(() => server.seen.map(({ url }) => url)).toEqual(["/right", "/wrong"]);
  });

  test("sends a module's stdout, and keeps a refused batch for a replay", async () => {
    const [site, server] = [await siteBroker(), await ingestServer()];
    const pi = { ...LOOPBACK, siteBrokerUrl: site.url, allowedTopics: ["sensors/#"] };
    const { api } = await clusterOf({ pi });
    server.answer = ({ lines }) => lines.includes("1") && 422;
    await api.submit(posting({ URL: server.url, Batch: { Size: 1 } }, ["stdin"], STREAM));
    await site.process.prints(/ sensors\/#\n/);
    await publishAll(site, ["0\n", "1\n", "2\n"]);
    await expect.poll(server.lines).toEqual(["0", "2"]);
    await expect
      .poll(async () => (await api.get("jobs/relay/trigger/failed")).Items)
      .toMatchObject([{ Reason: expect.stringContaining("422") }]);
    server.answer = undefined;
    await api.ok("POST", "jobs/relay/trigger/failed/replay");
    await expect.poll(server.lines).toEqual(["0", "2", "1"]);
  });

  test("warns of both a full queue and the outage that has filled it", async () => {
    const [{ api, start, send }, server] = [await streamSite({}, LOOPBACK), await ingestServer()];
    server.answer = () => 503;
    const task = { Publisher: { Type: "http", Params: { URL: server.url } } };
    await start(
      handlerJob(Code, { Trigger: { MQTT: { Topic: "in/#" }, QueueSize: "16KiB" }, task }),
    );
    await send(...numbers(900));
    await expect
      .poll(async () => (await api.get("jobs/stream")).Job.Warnings, { timeout: 30_000 })
      .toEqual([
        expect.stringMatching(/(?=.*queue of 16 KiB is full)(?=.*503 Service Unavailable)/),
      ]);
  });

  test("masks a secret in refused output, and still replays the output whole", async () => {
    const [{ api, start, send }, server] = [await streamSite({}, LOOPBACK), await ingestServer()];
    await api.ok("PUT", "secrets/key", "very-secret");
    const code = `export function onMessage({ text }, state, emit) {
      emit({ key: process.env.KEY }, { topic: text + "/" + process.env.KEY });
    }`;
    const Publisher = { Type: "http", Params: { URL: server.url, Batch: { Wait: "0s" } } };
    const failed = async () => (await api.get("jobs/stream/trigger/failed?node=pi")).Items;
    server.answer = () => 422;
    await start(handlerJob(code, { task: { Env: { KEY: "secret:key" }, Publisher } }));
    await send("a");
    await expect.poll(failed).toMatchObject([{ Topic: "a/***", Text: '{"key":"***"}', Size: 13 }]);
    server.answer = undefined;
    await api.ok("POST", "jobs/stream/trigger/failed/replay?node=pi");
    await expect.poll(server.lines).toEqual(['{"key":"very-secret"}']);
  });
});

describe.runIf(hasMosquitto() && hasMinio())("a stream with the publisher s3", () => {
  const minio = useMinio();

  test("stores a handler's output, and the last batch when the job is stopped", async () => {
    const [site, Bucket] = [await siteBroker(), await minio.bucket()];
    const pi = { s3: minio.account(), siteBrokerUrl: site.url, allowedTopics: ["sensors/#"] };
    const { api } = await clusterOf({ pi });
    const Params = { Bucket, Key: "in", Batch: { Size: 400, Wait: "1h" } };
    expect((await api.submit(handler({ Type: "s3", Params }))).Warnings ?? []).toEqual([]);
    await site.process.prints(/ sensors\/#\n/);
    await publishAll(site, numbers(1000));
    await expect
      .poll(async () => JSON.stringify(await api.get("jobs/relay/trigger/state")))
      .toContain("reading 999");
    await api.ok("DELETE", "jobs/relay");
    await expect.poll(async () => (await minio.keys(Bucket)).length).toBe(3);
    let text = "";
    for (const key of await minio.keys(Bucket))
      text += gunzipSync(await (await minio.call("GET", `${Bucket}/${key}`)).arrayBuffer());
    expect(text).toBe(`${numbers(1000).join("\n")}\n`);
  });
});

describe("another job with the publisher http", () => {
  test("posts its stdout under one key, and fails if the server refuses it", async () => {
    const [server, { api }] = [await ingestServer(), await clusterOf({ pi: LOOPBACK })];
    await api.ok("PUT", "secrets/ingest", "very-secret");
    const Params = { URL: server.url, Headers: { "X-API-Key": "secret:ingest" } };
    const answers = [503, undefined, 400];
    Object.assign(server, { answer: () => answers.shift(), says: "very-secret is wrong" });
    await api.run(posting(Params, ["echo a", "echo b"]));
    expect(server.lines()).toEqual(["a", "b"]);
    expect(server.requests[1].key).toBe(server.requests[0].key);
    expect(server.seen[1].headers["x-api-key"]).toBe("very-secret");
    const refused = await api.run(posting(Params, ["echo c"]));
    expect(JSON.stringify(failureOf(refused))).toContain("400 Bad Request (*** is wrong)");
  });

  test("sends each run of a cron daemon", async () => {
    const [server, { api }] = [await ingestServer(), await clusterOf({ pi: LOOPBACK })];
    const cron = { Type: "daemon", Trigger: { Cron: "* * * * * *", QueueSize: "1MiB" } };
    await api.submit(posting({ URL: server.url, Batch: { Wait: "0s" } }, ["echo a"], cron));
    await expect.poll(() => server.lines().slice(0, 2)).toEqual(["a", "a"]);
  });

  test("is declined by a node that does not allow the address", async () => {
    const [server, { api }] = [await ingestServer(), await clusterOf({ pi: {} })];
    const reply = await api.run(posting({ URL: server.url }, ["echo a"]));
    expect(JSON.stringify(reply)).toContain("--allow-address 127.0.0.1");
    expect(server.seen).toEqual([]);
  });
});
