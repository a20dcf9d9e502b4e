import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { gunzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test } from "vitest";
import { AddressPolicy } from "../../agent/egress/address-policy.ts";
import { Meter } from "../../agent/link/meter.ts";
import { httpPublisher } from "../../agent/publishers/http.ts";
import { s3Publisher } from "../../agent/publishers/s3.ts";
import { Journal } from "../../agent/store/journal.ts";
import { queueKeys } from "../../agent/store/layout.ts";
import { removeFailed } from "../../agent/streams/failed-messages.ts";
import { Stream } from "../../agent/streams/stream.ts";
import { TriggerOutput } from "../../agent/triggers/trigger-output.ts";
import { NO_TRIGGER_STATS } from "../../core/model/trigger.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { Http } from "../../core/remote/http.ts";
import { platform, scratch } from "../support/environment.ts";
import { ingestServer, numbers } from "../support/forwarding.ts";
import { tapOn, webServer } from "../support/servers.ts";
import { hasMinio, useMinio } from "../support/services.ts";

/** A job's real queues and publishers. Waits of under an hour pass 50 times as fast. */
async function nodeWith({ nodeName = "pi", allowed = ["127.0.0.0/8"], ...options } = {}) {
  const { stallMs = 30_000, account = {}, trigger = {}, monthlyBudgetBytes } = options;
  const node = { stats: NO_TRIGGER_STATS, waitsMs: [], clockShiftMs: 0 };
  const clock = {
    ...platform.clock,
    wallMs: () => Date.now() + node.clockShiftMs,
    after(ms, callback) {
      node.waitsMs.push(ms);
      // A stop waits 3 s for the server, which is slow on a busy machine.
      return platform.clock.after(ms === 3000 ? (node.stopMs ?? ms) : ms / 50, callback);
    },
  };
  const store = await openLevelStore(scratch());
  const journal = await Journal.open(store, platform);
  const counter = {
    stats: () => node.stats,
    count: (change) => (node.stats = change(node.stats)),
    wait: (_part, reason) => (node.warning = reason),
  };
  const meter = new Meter(store, clock, () => 0, { monthlyBudgetBytes });
  const addresses = new AddressPolicy(allowed);
  const http = new Http({ stallMs, onBytes: meter.add, vet: addresses.vet.bind(addresses) });
  const link = { meter, likelyMs: clock.wallMs };
  const publishers = {
    http: httpPublisher({ http, addresses, link }),
    s3: s3Publisher({ account, own: http, vetted: http }, undefined, link),
  };
  const common = {
    ...platform,
    clock,
    jobId: "j-1",
    counter,
    trigger: { Every: "1s", ...trigger },
  };
  let output: TriggerOutput | undefined;
  let running: AbortController | undefined;
  node.stop = async () => {
    await output?.close();
    output = undefined;
    await node.queues?.commit();
    running?.abort();
  };
  /** Starts from what is on disk, as a new process would. */
  node.start = async (Type, Params) => {
    await node.stop();
    running = new AbortController();
    const stream = new Stream({
      ...{ ...common, journal, signal: running.signal, nodeBytes: 1e9 },
      record: (await store.get(queueKeys.record("j-1"))) ?? {},
      quotaBytes: () => 1e9,
      spareBytes: async () => 1e9,
    });
    await stream.start(common.trigger);
    node.queues = stream.queues;
    output = await TriggerOutput.open({
      ...{ ...common, publishers, stream, nodeName, labels: {}, secrets: [], version: 1 },
      publisher: { Type, Params: { Encoding: Type === "s3" ? "gzip" : "plain", ...Params } },
    });
  };
  node.add = (texts, fields) => {
    for (const text of texts)
      output.add({ payload: Buffer.from(text), inputTopic: "t", ...fields });
  };
  node.drained = () => expect.poll(() => node.queues.output.totals.messages).toBe(0);
  onTestFinished(async () => {
    node.stopMs = 0;
    await node.stop();
    await journal.close();
    await store.close();
  });
  return Object.assign(node, { meter });
}

async function sendingTo(params = {}, options = {}) {
  const [server, node] = [await ingestServer(), await nodeWith(options)];
  const start = () => node.start("http", { URL: `${server.url}/in?key=in-the-query`, ...params });
  await start();
  return { server, node, start };
}

describe("batches over HTTP", () => {
  test("end at their size, their bytes or their age, and equal batches have different keys", async () => {
    const { server, node } = await sendingTo({ Batch: { Size: 3, Bytes: "1KiB" } });
    const [medium, large] = ["m".repeat(600), "l".repeat(5000)];
    node.add([..."aaaaaa", medium, medium, large, "z"]);
    await node.drained();
    expect(server.requests.map(({ lines }) => lines)).toEqual([
      ...[[..."aaa"], [..."aaa"]],
      ...[[medium], [medium], [large], ["z"]],
    ]);
    expect(new Set(server.requests.map(({ key }) => key)).size).toBe(6);
    expect(server.seen[0]).toMatchObject({
      method: "POST",
      headers: { "dunlin-node": "pi", "dunlin-job": "j-1", "content-type": "application/x-ndjson" },
    });
  });

  test("hold each message whole, and set aside one that is not text", async () => {
    const { server, node } = await sendingTo();
    node.add(["run\n", "dos\r\n", "two\nlines\n", '{"a":1}\n{"a":2}\n', "ø"]);
    node.add(['{\n  "id": 12345678901234567890,\n  "s": "a  b"\n}\n', [0xff, 0xfe]]);
    node.add(["first\nsecond", "a\rb", "ends\n", "", "[\n1,\n2]"], { isHeld: true });
    await node.drained();
    expect(server.lines()).toEqual([
      ...["run", "dos", "two", "lines", '{"a":1}', '{"a":2}', "ø"],
      '{"id": 12345678901234567890,"s": "a  b"}',
      ...['"first\\nsecond"', '"a\\rb"', "ends", "", "[1,2]"],
    ]);
    expect(node.stats.failures).toMatchObject([{ message: expect.stringContaining("not UTF-8") }]);
    expect(node.queues.failed.totals.messages).toBe(1);
  });

  test("keep their key and body through a restart, though more messages wait by then", async () => {
    const { server, node, start } = await sendingTo({ Encoding: "gzip" });
    server.answer = () => "lost";
    node.add(numbers(5));
    await expect.poll(() => server.requests.length).toBe(1);
    node.add(numbers(20_000, 5));
    node.stopMs = 0;
    server.answer = undefined;
    await start();
    await node.drained();
    expect(server.requests.map(({ lines }) => lines.length)).toEqual([
      5, 5, 5000, 5000, 5000, 5000,
    ]);
    expect(server.lines()).toEqual(numbers(20_005));
    server.expectOneBodyForEachKey();
  });

  test.for([401, 403, 404, 408, 429, 500, 503])("wait and warn on a %i", async (status) => {
    const Headers = { Authorization: "Bearer very-secret" };
    const { server, node } = await sendingTo({ Headers });
    Object.assign(server, { answer: () => status, says: "no very-secret\nfor in-the-query" });
    node.add(numbers(3));
    await expect.poll(() => node.warning).toContain(`/in, the server answered ${status}`);
    expect(node.warning).toContain("(no *** for ***)");
    server.answer = undefined;
    await node.drained();
    expect([server.lines(), node.stats.failed, node.warning]).toEqual([numbers(3), 0, undefined]);
    expect(new Set(server.requests.map(({ key }) => key)).size).toBe(1);
  });

  test("wait as long as Retry-After says, up to an hour", async () => {
    const { server, node } = await sendingTo();
    const asked = ["7", "999999999"];
    server.answer = (_, response) => response.setHeader("retry-after", asked.shift()) && 429;
    node.add(["a"]);
    const seconds = () => node.waitsMs.map((ms) => Math.floor(ms / 1000)).filter((s) => s > 1);
    await expect.poll(seconds).toEqual([7, 3600]);
    expect(server.requests.length).toBe(2);
  });

  test.for([302, 307])("do not follow a %i", async (status) => {
    const other = await webServer((_, response) => response.end());
    const { server, node } = await sendingTo();
    server.answer = (_, response) => response.setHeader("location", `${other.url}/x?t=1`) && status;
    node.add(["a"]);
    await expect.poll(() => node.warning).toContain(`(to ${other.url}/x). Redirects are not`);
    expect([other.seen, node.queues.output.totals.messages]).toEqual([[], 1]);
  });

  test.for([400, 409, 415, 422])(
    "that get a %i are set aside, block nothing, and are replayed under a new key",
    async (status) => {
      const { server, node } = await sendingTo({ Batch: { Size: 2 } });
      server.answer = ({ lines }) => lines.includes("3") && status;
      server.says = "bad reading";
      node.add(numbers(6));
      await node.drained();
      expect([server.lines(), node.stats.failed]).toEqual([[..."0145"], 2]);
      expect(node.stats.failures[0].message).toMatch(new RegExp(`${status} .*\\(bad reading\\)`));
      server.answer = undefined;
      await removeFailed(node.queues, "replay");
      await expect.poll(server.lines).toEqual([..."014523"]);
      expect(server.requests.at(-1).key).not.toBe(server.requests[1].key);
    },
  );

  test("are halved after a 413, and only a message that is too large by itself is set aside", async () => {
    const { server, node } = await sendingTo();
    server.answer = ({ body }) => body.length > 1000 && 413;
    node.add([...numbers(1000), "x".repeat(2000), ...numbers(1000, 1000)]);
    await node.drained();
    expect([server.lines(), node.stats.failed]).toEqual([numbers(2000), 1]);
    expect(server.requests.length).toBeLessThan(40);
    server.expectOneBodyForEachKey();
  });

  test("arrive whole at a server that answers before it reads", async () => {
    let bytes = 0;
    const server = await webServer(async (request, response) => {
      request.on("data", (chunk) => (bytes += chunk.length));
      await once(request, "data");
      request.pause();
      response.end();
      await delay(100);
      request.resume();
    });
    const node = await nodeWith();
    await node.start("http", { URL: server.url, Batch: { Bytes: "8MiB" } });
    node.add(Array(8).fill("x".repeat(2 ** 20 - 1)));
    await node.drained();
    await expect.poll(() => bytes).toBe(8 * 2 ** 20);
  });

  test("get through a buffer that passes them on for longer than the stall timeout", async () => {
    const { server, node } = await sendingTo({}, { stallMs: 100 });
    server.answer = (_, response) => setTimeout(() => response.end(), 250) && "lost";
    node.add(["a"]);
    await node.drained();
    expect(server.lines()).toEqual(["a"]);
  });

  test("keep their body while drop-oldest makes space behind them", async () => {
    const trigger = { QueueSize: "16KiB", Overflow: "drop-oldest" };
    const { server, node } = await sendingTo({ Batch: { Wait: "24h" } }, { trigger });
    server.answer = () => 503;
    node.add(numbers(150));
    await expect.poll(() => server.requests.length).toBeGreaterThan(0);
    node.add(numbers(2000, 150));
    server.answer = undefined;
    await expect.poll(() => server.lines().length).toBeGreaterThan(150);
    await node.stop();
    const lines = server.lines().map(Number);
    expect(lines.length + node.stats.dropped).toBe(2150);
    expect([lines.at(-1), lines]).toEqual([2149, lines.toSorted((a, b) => a - b)]);
    server.expectOneBodyForEachKey();
  });

  test("wait for an address that the node does not allow", async () => {
    const { server, node } = await sendingTo({}, { allowed: [] });
    node.add(["a"]);
    await expect.poll(() => node.warning).toContain("--allow-address 127.0.0.1");
    expect(server.seen).toEqual([]);
  });

  test("count against the traffic budget, and wait for the next month", async () => {
    const { server, node } = await sendingTo({ Batch: { Size: 1 } }, { monthlyBudgetBytes: 1024 });
    node.add(["a".repeat(900), "b"]);
    await expect.poll(() => node.warning).toContain("monthly budget of 1 KiB");
    expect(server.requests.length).toBe(1);
    node.clockShiftMs = 32 * 24 * 3_600_000;
    await node.drained();
  });
});

describe.skipIf(!hasMinio())("batches in S3", () => {
  const minio = useMinio();
  const linesIn = async (Bucket, keys) => {
    const texts = keys.map(async (key) => {
      const reply = await minio.call("GET", `${Bucket}/${key}`);
      return String(gunzipSync(await reply.arrayBuffer()));
    });
    return (await Promise.all(texts)).join("").split("\n").slice(0, -1);
  };

  test("sort in order for each node, even if its clock is set back, and a stop sends the last", async () => {
    const Bucket = await minio.bucket();
    for (const nodeName of ["a", "b"]) {
      const node = await nodeWith({ nodeName, account: minio.account() });
      await node.start("s3", { Bucket, Key: "in/{date}/", Batch: { Size: 10, Wait: "24h" } });
      node.add(numbers(50));
      await node.drained();
      node.clockShiftMs = -24 * 3_600_000;
      node.add(numbers(55, 50));
      node.stopMs = 60_000;
      await node.stop();
    }
    const keys = await minio.keys(Bucket);
    expect(keys[0]).toMatch(/^in\/\d{8}\/a\/\d{8}T\d{6}\.\d{3}Z-[\da-f-]{36}\.log\.gz$/);
    for (const name of ["/a/", "/b/"]) {
      const own = keys.filter((key) => key.includes(name));
      expect([own.length, await linesIn(Bucket, own)]).toEqual([11, numbers(105)]);
    }
  });

  test("overwrite their own object when the answer was lost before a restart", async () => {
    const [Bucket, tap] = [await minio.bucket(), await tapOn(minio.url)];
    const node = await nodeWith({ account: minio.account(tap.url) });
    const params = { Bucket, Key: "{nodeName}", Batch: { Wait: "1s" } };
    tap.relay = () => true;
    await node.start("s3", params);
    node.add(numbers(10));
    await expect.poll(async () => (await minio.keys(Bucket)).length).toBe(1);
    node.add(numbers(10, 10));
    [node.stopMs, tap.relay] = [0, undefined];
    await node.start("s3", params);
    await node.drained();
    expect(tap.seen.length).toBe(3);
    expect(await linesIn(Bucket, await minio.keys(Bucket))).toEqual(numbers(20));
  });

  test("wait for a bucket that is missing", async () => {
    const node = await nodeWith({ account: minio.account() });
    await node.start("s3", { Bucket: "later", Key: "x", Batch: { Wait: "0s" } });
    node.add(["a"]);
    await expect.poll(() => node.warning).toContain("The bucket later does not exist");
    await minio.call("PUT", "later");
    await node.drained();
    expect(await linesIn("later", await minio.keys("later"))).toEqual(["a"]);
  });
});
