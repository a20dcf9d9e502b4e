import { createPublicKey } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { connectAsync } from "mqtt";
import { describe, expect, onTestFinished, test } from "vitest";
import { HttpsClient } from "../../agent/link/https-client.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { SERVER_NAME } from "../../core/protocol/enrolment.ts";
import { formatJoinToken, parseJoinToken } from "../../core/protocol/join-token.ts";
import { keyIdOf } from "../../core/protocol/keys.ts";
import { downTopic, upTopic } from "../../core/protocol/topics.ts";
import { blobPath, uploadPath } from "../../core/protocol/transfers.ts";
import { filesIn } from "../support/api.ts";
import { Cluster, useCluster } from "../support/cluster.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";

const cluster = useCluster();
const newToken = () => cluster.joinToken();

/** Enrols a node and stops it, so that a test can speak with its certificate. */
async function enrolled(name, fleet = cluster) {
  const { directory, close } = await fleet.addAgent({ name });
  await close();
  const { ca, cert } = JSON.parse(readFileSync(join(directory, "agent/membership.json"), "utf8"));
  const key = readFileSync(join(directory, "agent/node.key"), "utf8");
  return { keyId: keyIdOf(createPublicKey(key)), tls: { ca, cert, key } };
}

async function dial(clientId, tls) {
  const options = { ...tls, clientId, servername: SERVER_NAME, reconnectPeriod: 0 };
  const client = await connectAsync(cluster.server.loopback.brokerUrl, options, false);
  onTestFinished(() => client.end(true));
  return client.on("error", () => {});
}

describe("a join token", () => {
  test("admits one node, and is kept on neither side", async () => {
    const token = await newToken();
    const { directory } = await cluster.addAgent({ joinToken: () => token });
    await expect(cluster.addAgent({ joinToken: () => token })).rejects.toThrow("has been used");
    for (const side of [directory, cluster.directory]) {
      expect(Object.values(filesIn(side)).join()).not.toContain(parseJoinToken(token).secret);
    }
    expect(statSync(join(directory, "agent/node.key")).mode & 0o077).toBe(0);
    expect(statSync(join(cluster.directory, "keys.json")).mode & 0o077).toBe(0);
  });

  test("survives a refused name", async () => {
    await cluster.addAgent({ name: "taken" });
    const token = await newToken();
    await expect(cluster.addAgent({ name: "taken", joinToken: () => token })).rejects.toThrow(
      "already named taken",
    );
    expect((await cluster.addAgent({ name: "free", joinToken: () => token })).name).toBe("free");
  });

  test("that is made up, cut short or for another CA is refused", async () => {
    const token = parseJoinToken(await newToken());
    const joinWith = (text) => cluster.addAgent({ joinToken: () => text });
    await expect(joinWith(formatJoinToken({ ...token, secret: "x".repeat(32) }))).rejects.toThrow(
      "not one of this orchestrator's",
    );
    await expect(joinWith(formatJoinToken(token).slice(0, -1))).rejects.toThrow("not whole");
    await expect(
      joinWith(formatJoinToken({ ...token, caFingerprint: "x".repeat(43) })),
    ).rejects.toThrow("not the orchestrator that made this token");
    await expect(joinWith(undefined)).rejects.toThrow("has not joined");
  });
});

describe("the broker", () => {
  test("admits no stranger, and no member under another's ID", async () => {
    const [a, b] = [await enrolled("id-a"), await enrolled("id-b")];
    const other = await Cluster.start();
    onTestFinished(() => other.close());
    const stranger = await enrolled("stranger", other);

    await expect(dial(a.keyId, { ca: a.tls.ca })).rejects.toThrow();
    await expect(dial(stranger.keyId, { ...stranger.tls, ca: a.tls.ca })).rejects.toThrow();
    await expect(dial(b.keyId, a.tls)).rejects.toThrow("Not authorized");
    expect((await dial(a.keyId, a.tls)).connected).toBe(true);
  });

  test("drops a node that sends a huge packet, long before all of it has come", async () => {
    const { keyId, tls } = await enrolled("huge");
    const client = await dial(keyId, tls);
    // The header of a PUBLISH of 256 MiB, and its start.
    client.stream.write(
      Buffer.concat([Buffer.of(0x30, 0xff, 0xff, 0xff, 0x7f), Buffer.alloc(2 ** 21)]),
    );
    await expect.poll(() => client.connected).toBe(false);
  });

  test("keeps a node to its own topics", async () => {
    const [a, b] = [await enrolled("topic-a"), await enrolled("topic-b")];
    const client = await dial(a.keyId, a.tls);
    for (const topic of [downTopic(b.keyId), upTopic(b.keyId, "info"), "#", "$SYS/#"]) {
      await expect(client.subscribeAsync(topic)).rejects.toThrow();
    }
    for (const topic of [upTopic(b.keyId, "presence"), downTopic(b.keyId), downTopic(a.keyId)]) {
      const publisher = await dial(a.keyId, a.tls);
      publisher.publish(topic, "{}");
      await expect.poll(() => publisher.connected).toBe(false);
    }
  });
});

test("a node can't touch another's execution, by message or over HTTPS, and its nonsense harms nobody", async () => {
  await cluster.addAgent({ name: "honest", labels: { role: "honest" } });
  const rogue = await enrolled("rogue");
  const Constraints = [{ Key: "role", Operator: "exists" }];
  const jobId = await cluster.api.submit(wasmJob(SHELL, ["sleep 999999"], { Constraints }));
  await cluster.api.reaches(jobId, "Running");
  const executionId = (await cluster.api.executions(jobId)).find(({ Run }) => Run === 1).ID;

  const ref = { jobId, jobVersion: 1, executionId };

  const client = await dial(rogue.keyId, rogue.tls);
  const heard = [];
  client.on("message", (_topic, payload) => heard.push(JSON.parse(payload)));
  await client.subscribeAsync(downTopic(rogue.keyId));
  const say = (message) =>
    client.publish(
      upTopic(rogue.keyId, "reports"),
      JSON.stringify({ v: 1, connection: "c", epoch: "", incarnation: "i", ...message }),
    );
  for (const junk of ["", "null", "{", '{"v":2}', '{"v":1,"type":"hello"}'])
    client.publish(upTopic(rogue.keyId, "info"), junk);
  const info = {
    version: "",
    labels: {},
    hardware: { cpu: "", cores: 0, memoryBytes: 0, diskBytes: 0, os: "" },
    devices: { board: "", gpus: [], cameras: [], serialPorts: [] },
    capacity: { CPU: 0, Memory: 0, Disk: 0, GPU: 0 },
    executionsMax: 0,
    engines: [],
    sources: [],
    publishers: [],
    allowedPaths: [],
    network: "none",
    caveats: [],
    holdsBids: false,
  };
  say({ type: "hello", info, holding: [] });
  await expect.poll(() => heard.map(({ type }) => type)).toEqual(["dismissed", "desired"]);
  const outcome = { output: { exitCode: 0, stdoutBytes: 0, stderrBytes: 0, head: "" } };
  say({
    type: "reports",
    first: 1,
    oldest: 1,
    reports: [{ ...ref, type: "finished", run: 1, outcome }],
  });
  await expect.poll(() => heard.at(-1).acked).toBe(1);
  expect((await cluster.api.state(jobId)).StateType).toBe("Running");

  const { signal } = new AbortController();
  const calls = [
    { method: "GET", path: blobPath(ref, sha256(SHELL)), signal },
    {
      method: "PATCH",
      path: `${uploadPath({ ...ref, run: 1, kind: "log" })}?offset=0`,
      body: "forged",
      signal,
    },
  ];
  for (const [tls, code] of [
    [rogue.tls, "NotFound"],
    [{ ca: rogue.tls.ca }, "Unauthorized"],
  ]) {
    const https = new HttpsClient(cluster.server.loopback.httpsUrl, tls);
    onTestFinished(() => https.close());
    for (const call of calls) await expect(https.call(call)).rejects.toMatchObject({ code });
  }
  expect((await cluster.api.run(wasmJob(HELLO, [], { Constraints }))).Job.State.StateType).toBe(
    "Completed",
  );
});
