import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { download, runOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { publishingJob } from "../support/guests.ts";
import { webServer } from "../support/servers.ts";

/** A result holds its files' times, so these are fixed to give equal results the same digest. */
const keeping = (text) =>
  publishingJob("local", { Keep: true }, [`write out/a ${text}`, "backdate out/a", "backdate out"]);
const urlOf = (reply) => runOf(reply).PublishedResult.Params.URL;
const keptOn = ({ directory }) => join(directory, "agent", "kept");

test("a kept result stays on the node, through a restart, until someone asks for it", async () => {
  const cluster = await clusterOf({ pi: {} });
  const { api, nodes } = cluster;
  const blobs = () => readdirSync(join(cluster.directory, "blobs")).length;
  const [first, twin] = [await api.run(keeping("same")), await api.run(keeping("same"))];
  await cluster.restart(nodes.pi);
  expect([blobs(), readdirSync(keptOn(nodes.pi)).length]).toEqual([1, 2]);

  for (const reply of [first, first, twin])
    expect((await download(urlOf(reply)))["out/a"]).toBe("same\n");
  await expect.poll(() => readdirSync(keptOn(nodes.pi))).toEqual([]);
  expect(blobs()).toBe(2);
});

test("a node that is away when it is asked sends the result on its return", async () => {
  const cluster = await clusterOf({ pi: {} });
  const { api, nodes } = cluster;
  const reply = await api.run(keeping("later"));
  await nodes.pi.close();
  const refusal = await fetch(urlOf(reply));
  expect([refusal.status, await refusal.json()]).toMatchObject([
    503,
    { Message: "The result is kept on pi, which is disconnected", Retryable: true },
  ]);
  const back = await cluster.restart(nodes.pi);
  await expect.poll(() => readdirSync(keptOn(nodes.pi))).toEqual([]);
  await back.close();
  expect((await download(urlOf(reply)))["out/a"]).toBe("later\n");
});

test("a kept result that the node has lost is an error, not a wait", async () => {
  const { api, nodes } = await clusterOf({ pi: {} });
  const reply = await api.run(keeping("gone"));
  rmSync(keptOn(nodes.pi), { recursive: true });
  const refusal = await fetch(urlOf(reply));
  expect([refusal.status, (await refusal.json()).Message]).toEqual([
    404,
    expect.stringContaining("pi could not send"),
  ]);
});

test("a node that keeps all that it may takes the next such job once a result is fetched", async () => {
  const { api } = await clusterOf({ pi: { keepBytes: 1 } });
  const first = await api.run(keeping("first"));
  const id = await api.submit(keeping("second"));
  await expect.poll(async () => (await api.state(id)).Message).toContain("--keep-size");
  await download(urlOf(first));
  expect((await api.wait(id)).Job.State.StateType).toBe("Completed");
});

test("a result whose upload failed is kept although the node keeps all that it may", async () => {
  const bucket = await webServer((request, response) =>
    request.resume().on("end", () => response.writeHead(403).end()),
  );
  const credentials = { accessKeyId: "refused", secretAccessKey: "refused" };
  const { api } = await clusterOf({
    pi: { keepBytes: 1, s3: { endpoint: bucket.url, credentials } },
  });
  await api.run(keeping("first"));
  const reply = await api.run(
    publishingJob("s3", { Bucket: "any", Key: "k" }, ["write out/a only"]),
  );
  expect(reply.Job.State.StateType).toBe("Failed");
  expect((await download(urlOf(reply)))["out/a"]).toBe("only\n");
});
