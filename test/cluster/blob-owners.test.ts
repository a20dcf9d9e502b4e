import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { HttpsClient } from "../../agent/link/https-client.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { uploadPath } from "../../core/protocol/transfers.ts";
import { download, runOf, stdoutOf } from "../support/api.ts";
import { useCluster } from "../support/cluster.ts";
import { inline, publishingJob, readingJob, SHELL, wasmJob } from "../support/guests.ts";

const cluster = useCluster({ name: "pi" });
async function teamOf(...Namespaces) {
  const { Token } = await cluster.api.ok("POST", "tokens", {
    Name: "team",
    Role: "submit",
    Namespaces,
  });
  return cluster.api.with(Token);
}
const reading = (Params, Namespace) => readingJob("inline", Params, ["cat in"], { Namespace });
const named = (bytes) => ({ Blob: sha256(bytes), Size: bytes.length, MediaType: "text/plain" });

/** Has the namespace blue send a file that is too large to stay in its job. */
async function bluesFile() {
  const bytes = Buffer.from(randomBytes(2000).toString("hex"));
  await cluster.api.run(reading(inline(bytes).Params, "blue"));
  return bytes;
}

test("a job names a blob only if its token's namespaces have it", async () => {
  const [bytes, red] = [await bluesFile(), await teamOf("red")];
  const Source = { Type: "inline", Params: named(bytes) };
  const absent = named(Buffer.from("absent"));
  const { body: unknown } = await red.call("POST", "jobs", reading(absent, "red"));
  for (const job of [
    reading(named(bytes), "red"),
    wasmJob(SHELL, [], { Namespace: "red", params: { EntryModule: { Source } } }),
    wasmJob(SHELL, [], { Namespace: "red", params: { ImportModules: [{ Source, Alias: "a" }] } }),
  ]) {
    // The refusal does not even tell that the blob exists.
    for (const path of ["jobs", "jobs/plan"])
      expect((await red.call("POST", path, job)).body).toMatchObject({
        Status: 400,
        Message: unknown.Message.replace(absent.Blob, sha256(bytes)),
      });
  }

  const runs = async (api, namespace) => stdoutOf(await api.run(reading(named(bytes), namespace)));
  expect(await runs(await teamOf("blue"), "blue")).toBe(String(bytes));
  expect(await runs(await teamOf("green", "blue"), "green")).toBe(String(bytes));
  await red.run(reading(inline(bytes).Params, "red"));
  expect(await runs(red, "red")).toBe(String(bytes));
});

test("a result belongs to the namespace whose run made it", async () => {
  const reply = await cluster.api.run(
    publishingJob("local", {}, ["write out/a blue"], { Namespace: "blue" }),
  );
  const { URL } = runOf(reply).PublishedResult.Params;
  const archive = named(Buffer.from(await (await fetch(URL)).arrayBuffer()));
  const statusFor = async (namespace) =>
    (await (await teamOf(namespace)).call("POST", "jobs/plan", reading(archive, namespace))).status;
  expect([await statusFor("red"), await statusFor("blue")]).toEqual([400, 200]);
});

test("a kept result comes from its own node, though another namespace has the same bytes", async () => {
  const job = (Keep, Namespace) =>
    publishingJob("local", { Keep }, ["write out/a twin"], { Namespace });
  await cluster.api.run(job(false, "blue"));
  const { URL } = runOf(await cluster.api.run(job(true, "red"))).PublishedResult.Params;
  const device = cluster.devices.at(-1);
  await device.close();
  expect((await fetch(URL)).status).toBe(503);
  await cluster.restart(device);
  expect((await download(URL))["out/a"]).toBe("twin\n");
});

test("a node gains no blob by committing its digest without the bytes", async () => {
  const [bytes, red] = [await bluesFile(), await teamOf("red")];
  const jobId = await red.submit(wasmJob(SHELL, ["sleep 999999"], { Namespace: "red" }));
  await red.reaches(jobId, "Running");
  const [{ ID: executionId }] = await red.executions(jobId);
  const read = (name) =>
    readFileSync(join(cluster.devices.at(-1).directory, "agent", name), "utf8");
  const { ca, cert } = JSON.parse(read("membership.json"));
  const tls = { ca, cert, key: read("node.key") };
  const https = new HttpsClient(cluster.server.loopback.httpsUrl, tls);
  onTestFinished(() => https.close());
  const { signal } = new AbortController();
  const path = uploadPath({ jobId, jobVersion: 1, executionId, run: 1, kind: "result" });
  const send = (body) => https.json({ method: "PATCH", path: `${path}?offset=0`, body, signal });
  const commit = () =>
    https.json({
      method: "POST",
      path: `${path}/commit?sha256=${sha256(bytes)}&size=${bytes.length}`,
      signal,
    });
  const planStatus = async () =>
    (await red.call("POST", "jobs/plan", reading(named(bytes), "red"))).status;

  expect(await commit()).toEqual({ size: 0, committed: false });
  await send(Buffer.alloc(bytes.length));
  expect([await commit(), await planStatus()]).toEqual([{ size: 0, committed: false }, 400]);
  await send(bytes);
  const done = { size: bytes.length, committed: true };
  expect([await commit(), await commit(), await planStatus()]).toEqual([done, done, 200]);
});
