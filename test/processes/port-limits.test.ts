import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { connect as connectTls } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { ENROL_PATH } from "../../core/protocol/transfers.ts";
import { clusterOf } from "../support/cluster.ts";
import { fromRoot, runtimes, scratch } from "../support/environment.ts";
import { HELLO, inline, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";

const JOBS = "/api/v1/orchestrator/jobs";
const post = (path, length) =>
  `POST ${path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: ${length}\r\n\r\n`;

/** A connection that sends the text. `closed` gives the status of its answer, if it got one. */
function client(port, text = "", { isTls = false } = {}) {
  const address = { host: "127.0.0.1", port };
  const socket = isTls ? connectTls({ ...address, rejectUnauthorized: false }) : connect(address);
  onTestFinished(() => void socket.destroy());
  const peer = { socket, status: undefined };
  socket
    .on("error", () => {})
    .on("data", (data) => {
      peer.status ??= /^HTTP\/1.1 (\d+)/.exec(data)?.[1];
    });
  peer.closed = new Promise((resolve) =>
    socket.once("close", () => resolve(peer.status ?? "closed")),
  );
  if (text) socket.write(text);
  return peer;
}

async function dribble({ socket }, piece, times) {
  for (let sent = 0; sent < times && !socket.destroyed; sent++) {
    socket.write(piece);
    await sleep(100);
  }
}

test.for(runtimes().filter(({ executable }) => executable))(
  "on $name, a request that stalls or trickles is ended, and a slow one is not",
  async (runtime) => {
    const script = fromRoot("test/support/hurried-orchestrator.mjs");
    const [line] = await dunlin([scratch()], { runtime, script }).prints(/\{"apiPort.*\}/);
    const { apiPort, httpsPort, mqttPort } = JSON.parse(line);
    const tls = { isTls: true };
    const job = JSON.stringify(wasmJob(HELLO));
    const slow = client(apiPort, post(JOBS, job.length + 40 * 4000) + job);
    const events = client(
      apiPort,
      "GET /api/v1/orchestrator/events HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n",
    );
    const peers = {
      silent: client(apiPort),
      silentHttps: client(httpsPort),
      silentMqtt: client(mqttPort),
      halfHello: client(httpsPort, "\x16\x03\x01\x02"),
      headers: client(apiPort, "GET / HTTP/1.1\r\nX: "),
      httpsHeaders: client(httpsPort, "GET / HTTP/1.1\r\nX: ", tls),
      body: client(apiPort, `${post(JOBS, 100)}{`),
      enrolment: client(httpsPort, `${post(ENROL_PATH, 100)}{`, tls),
      restore: client(apiPort, post("/api/v1/orchestrator/restore", 100)),
      trickle: client(apiPort, post(JOBS, 100_000)),
    };
    for (const name of ["headers", "httpsHeaders", "trickle"])
      void dribble(peers[name], "x", Infinity);

    await dribble(slow, " ".repeat(4000), 40);
    await expect.poll(() => slow.status).toBe("200");
    await expect
      .poll(() => Object.keys(peers).filter((name) => !peers[name].socket.destroyed))
      .toEqual([]);
    for (const name of ["body", "enrolment", "restore", "trickle"])
      expect(peers[name].status, name).toBe("429");
    expect([events.status, events.socket.destroyed]).toEqual(["200", false]);
  },
);

test("stalled bodies are refused in place of a job or a node that arrives", async () => {
  const cluster = await clusterOf({});
  const { apiPort, httpsPort } = cluster.server.ports;
  async function stall(count, port, path, size, options) {
    const [peers, body] = [[], Buffer.alloc(size - 1, " ")];
    for (let index = 0; index < count; index++) {
      peers.push(client(port, post(path, size), options));
      await new Promise((resolve) => peers[index].socket.write(body, resolve));
    }
    await expect.poll(() => peers.some(({ status }) => status === "429")).toBe(true);
  }
  await stall(70, httpsPort, ENROL_PATH, 250_000, { isTls: true });
  await stall(21, apiPort, JOBS, 10_000_000);

  await cluster.addAgent();
  const InputSources = [{ Source: inline(Buffer.alloc(2 ** 21)), Target: "/in" }];
  const { Job } = await cluster.api.run(wasmJob(HELLO, [], { task: { InputSources } }));
  expect(Job.State.StateType).toBe("Completed");
});

test("a flood of anonymous connections loses its oldest, and users keep theirs", async () => {
  const { api, server } = await clusterOf({});
  const { apiPort } = server.ports;
  const events = client(
    apiPort,
    "GET /api/v1/orchestrator/events HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n",
  );
  await expect.poll(() => events.status).toBe("200");
  const flood = [];
  for (let count = 0; count < 2100; count++) {
    flood.push(client(apiPort));
    await once(flood[count].socket, "connect");
  }
  expect(await api.get("caller")).toMatchObject({ Role: "admin" });
  await expect
    .poll(() => flood.filter(({ socket }) => !socket.destroyed).length, { timeout: 30_000 })
    .toBeLessThanOrEqual(2048);
  expect([flood[0], flood.at(-1), events].map(({ socket }) => socket.destroyed)).toEqual([
    true,
    false,
    false,
  ]);
});
