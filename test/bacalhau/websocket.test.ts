import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { request as plainRequest } from "node:http";
import { request as secureRequest } from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, test } from "vitest";
import { createCa, createServerIdentity } from "../../orchestrator/access/certificates.ts";
import { logMessages } from "../../orchestrator/api/bacalhau/log-messages.ts";
import { Api, gate } from "../support/api.ts";
import { useCluster } from "../support/cluster.ts";
import { platform, runtimes, scratch } from "../support/environment.ts";
import { HELLO, onNode, SHELL, wasmJob } from "../support/guests.ts";
import { up } from "../support/processes.ts";
import { dialLogs } from "../support/websocket.ts";

const cluster = useCluster({ name: "pi" });

test("a log comes as messages, stream by stream, and ends with the code 1000", async () => {
  const { JobID } = await cluster.api.run(wasmJob(SHELL, ["echo one", "warn two"]));
  expect(await dialLogs(cluster.api, JobID).done).toEqual({
    code: 1000,
    messages: [{ value: { Type: 1, Line: "one\n" } }, { value: { Type: 2, Line: "two\n" } }],
  });
  expect((await dialLogs(cluster.api, JobID, "?tail=true").done).messages).toEqual([]);
});

test("a character that is split between pieces comes whole", async () => {
  const bytes = Buffer.from("ø");
  const pieces = [
    { source: "a", type: 1, bytes: bytes.subarray(0, 1) },
    { source: "a", type: 2, bytes: Buffer.from("x") },
    { source: "b", type: 1, bytes: Buffer.from("y") },
    { source: "a", type: 1, bytes: Buffer.of(bytes[1], bytes[0]) },
  ];
  const lines = [];
  for await (const message of logMessages(pieces, platform.logger))
    lines.push(JSON.parse(message).value.Line);
  expect(lines).toEqual(["x", "y", "ø", "\ufffd"]);
});

test("what is wrong with the job is a message, since the client hides a refused handshake", async () => {
  const errorFor = async (...args) => (await dialLogs(cluster.api, ...args).done).messages;
  expect(await errorFor("nope")).toEqual([{ error: expect.stringContaining("nope") }]);
  const id = await cluster.api.submit(wasmJob(HELLO, [], onNode("none")));
  expect(await errorFor(id, "?follow=true")).toEqual([
    { error: expect.stringContaining("The job failed and printed nothing") },
  ]);
  expect(await errorFor(id, "?execution_id=e-x")).toEqual([
    { error: expect.stringContaining("No execution") },
  ]);
});

test("a websocket is guarded as any other request is", async () => {
  const { api } = cluster;
  const { JobID } = await api.run(wasmJob(SHELL, ["echo private"], { Namespace: "blue" }));
  const outcome = (headers) => dialLogs(new Api(api.url, headers), JobID).done;
  expect(await outcome({ Origin: "http://page.example" })).toMatchObject({ Status: 403 });
  expect(await outcome({ Host: "rebound.example" })).toMatchObject({ Status: 403 });
  expect(await outcome({ "X-Forwarded-For": "192.0.2.1" })).toMatchObject({ Status: 401 });
  expect(await outcome({ Authorization: "Bearer dunlin_wrong" })).toMatchObject({ Status: 401 });
  expect(await outcome({ Origin: api.url })).toMatchObject({ code: 1000 });

  const messagesFor = async (namespace) => {
    const fields = { Name: namespace, Role: "read", Namespaces: [namespace] };
    const { Token } = await api.ok("POST", "tokens", fields);
    return (await outcome(api.with(Token).headers)).messages;
  };
  expect(await messagesFor("blue")).toEqual([{ value: { Type: 1, Line: "private\n" } }]);
  expect(await messagesFor("red")).toEqual([{ error: expect.any(String) }]);
});

test("a client that talks too much is cut off", async () => {
  const id = await cluster.api.submit(wasmJob(SHELL, ["sleep 999999"]));
  const { socket, done } = dialLogs(cluster.api, id, "?follow=true");
  await once(socket, "open");
  socket.send("x".repeat(5000));
  expect((await done).code).not.toBe(1000);
  await cluster.api.ok("DELETE", `jobs/${id}`);
});

async function secured() {
  const [directory, ca] = [scratch(), await createCa()];
  const identity = await createServerIdentity(ca, ["localhost"]);
  const flags = ["cert", "key"].flatMap((name) => {
    writeFileSync(join(directory, name), identity[name]);
    return [`--api-${name}`, join(directory, name)];
  });
  return { flags, trust: { ca: ca.cert, servername: "localhost" }, request: secureRequest };
}

const WAYS = runtimes().flatMap((runtime) =>
  ["http", "https"].map((scheme) => ({ runtime, scheme })),
);

test.for(WAYS)(
  "on $runtime.name over $scheme, a log is followed, and other upgrades are passed over",
  async ({ runtime, scheme }, { skip }) => {
    if (!runtime.executable) skip();
    const plain = { flags: [], trust: {}, request: plainRequest };
    const { flags, trust, request } = scheme === "https" ? await secured() : plain;
    const door = gate();
    const hub = await up([...flags, "--allow-path", `${door.directory}:rw`], { runtime });
    const dial = (id, more) => dialLogs(hub.api, id, "?follow=true", { ...trust, ...more });

    // As Java's client and `curl --http2` send it.
    const headers = { Connection: "Upgrade, HTTP2-Settings", Upgrade: "h2c", "HTTP2-Settings": "" };
    const script = ["echo one", "await gate/go", "flood 300000"];
    const sending = request(`${hub.api.url}/api/v1/orchestrator/jobs`, {
      method: "PUT",
      headers,
      ...trust,
    }).end(JSON.stringify(wasmJob(SHELL, script, { task: door.task })));
    const { JobID } = await json((await once(sending, "response"))[0]);

    expect(await dial(JobID, { origin: "http://page.example" }).done).toMatchObject({
      Status: 403,
    });
    const statusOf = async (path) => {
      const keyless = { Connection: "Upgrade", Upgrade: "websocket" };
      const asking = request(hub.api.url + path, { headers: keyless, ...trust }).end();
      return (await once(asking, "response"))[0].resume().statusCode;
    };
    expect(await statusOf(`/api/v1/orchestrator/jobs/${JobID}/logs`)).toBe(400);
    expect(await statusOf("/healthz")).toBe(200);

    const [stayer, leaver, dropper] = [dial(JobID), dial(JobID), dial(JobID)];
    for (const { text } of [stayer, leaver, dropper]) await expect.poll(text).toBe("one\n");
    stayer.socket.ping();
    await once(stayer.socket, "pong");
    leaver.socket.close(1000);
    dropper.socket.terminate();
    expect((await leaver.done).code).toBe(1000);
    door.open();
    expect((await stayer.done).code).toBe(1000);
    expect(stayer.text()).toHaveLength(300_004);

    // One that is still open must not keep the orchestrator from stopping.
    const waiting = request(`${hub.api.url}/api/v1/orchestrator/jobs`, { method: "PUT", ...trust });
    waiting.end(JSON.stringify(wasmJob(HELLO, [], { Type: "daemon", ...onNode("none") })));
    const last = dial((await json((await once(waiting, "response"))[0])).JobID);
    await once(last.socket, "open");
    expect((await hub.kill("SIGTERM")).code).toBe(0);
    expect((await last.done).code).not.toBe(1000);
  },
);
