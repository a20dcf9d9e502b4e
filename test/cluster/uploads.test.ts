import { randomBytes } from "node:crypto";
import { appendFileSync, readdirSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DunlinClient } from "../../cli/client/client.ts";
import { DIGESTS_FIELD } from "../../core/model/uploads.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { SWEEP_INTERVAL_MS } from "../../orchestrator/retention/retention.ts";
import { form, stdoutOf } from "../support/api.ts";
import { clusterOf, useCluster } from "../support/cluster.ts";
import { movableClock } from "../support/environment.ts";
import { HELLO, readingJob, wasmJob, wat } from "../support/guests.ts";
import { tapOn } from "../support/servers.ts";
import { atOffset, modelJob, padded, randomFile, uploadedThrough } from "../support/uploads.ts";

const [MiB, GiB, HOUR] = [2 ** 20, 2 ** 30, 3_600_000];
const cluster = useCluster({ name: "pi" });

async function tapped(options) {
  const tap = await tapOn(cluster.api.url);
  return { tap, client: new DunlinClient(tap.url, options) };
}
const sent = ({ path }) => [["model.bin", { path }]];
const filesOf = ({ directory }, folder) => readdirSync(join(directory, folder));
const patch = (api, { digest, size }, offset, bytes, namespace = "default") =>
  api.call(
    "PATCH",
    `uploads/${digest}?size=${size}&offset=${offset}&namespace=${namespace}`,
    bytes,
  );
const tokenFor = async (Role, ...Namespaces) =>
  (await cluster.api.ok("POST", "tokens", { Name: "team", Role, Namespaces })).Token;
const naming = ({ digest, size }, job) =>
  form([
    ["job", JSON.stringify(modelJob(job))],
    [DIGESTS_FIELD, JSON.stringify({ "model.bin": { SHA256: digest, Size: size } })],
  ]);

test("a file beyond a request's limit is sent once, and the job holds only its digest", async () => {
  const [{ tap, client }, file, progress] = [await tapped(), randomFile(70 * MiB), []];
  const onSent = (...figures) => progress.push(figures);
  const { JobID } = await client.submit(modelJob(), sent(file), { onSent });
  const reply = await client.waitForEnd(JobID);
  expect(stdoutOf(reply)).toBe("ok\n");
  expect(reply.Job.Tasks[0].InputSources[0].Source.Params).toEqual({
    Blob: file.digest,
    Size: file.size,
    MediaType: "application/octet-stream",
  });
  expect(progress.length).toBeGreaterThan(5);
  expect(progress.at(-1)).toEqual([file.size, file.size]);
  expect(stdoutOf(await client.run(modelJob(), sent(file)))).toBe("ok\n");
  expect(uploadedThrough(tap)).toBe(file.size);
});

test("a job that is applied twice uploads its file once", async () => {
  const [{ tap, client }, file] = [await tapped(), randomFile(3 * MiB)];
  const apply = async () => (await client.apply(modelJob({ Name: "twice" }), sent(file))).Action;
  expect([await apply(), await apply()]).toEqual(["create", "unchanged"]);
  expect(uploadedThrough(tap)).toBe(file.size);
});

test("a job with small files is one request", async () => {
  const { tap, client } = await tapped();
  await client.submit(modelJob(), sent(randomFile(MiB)));
  expect(tap.seen).toHaveLength(1);
});

test("a module and a script are stored alike, whichever way they come", async () => {
  const { client } = await tapped();
  const twoMemories = wat(`(memory 1) (memory 1) (func (export "_start"))`);
  const script = Buffer.from(`console.log("${"a".repeat(2 * MiB)}".length as number)`);
  const File = "big.ts";
  for (const [name, bytes, Engine] of [
    ["m.wasm", padded(twoMemories, 2 * MiB), { Type: "wasm", Params: { EntryModule: "m.wasm" } }],
    [File, script, { Type: "javascript", Params: { File } }],
  ]) {
    const job = { Type: "batch", Tasks: [{ Name: "main", Engine }] };
    const whole = form([
      ["job", JSON.stringify(job)],
      [name, bytes, name],
    ]);
    const { Tasks } = (await cluster.api.ok("POST", "jobs/validate", whole)).Job;
    expect((await client.validate(job, [[name, bytes]])).Job.Tasks).toEqual(Tasks);
    const { Job } = await client.run(job, [[name, bytes]]);
    expect(Job.Tasks[0].Engine).toEqual(Tasks[0].Engine);
    expect(JSON.stringify(Job)).toMatch(name === File ? /"Completed"/ : /multi-memory/);
  }
});

test("neither a dry run nor a job with a mistake uploads anything", async () => {
  const [{ tap, client }, file] = [await tapped(), randomFile(65 * MiB)];
  expect(JSON.stringify(await client.compare(modelJob(), sent(file)))).toContain(file.digest);
  await client.apply(modelJob({ Name: "model" }), sent(file), { dryRun: true });
  expect(await client.plan(modelJob(), sent(file))).toMatchObject({ Items: [{ NodeID: "pi" }] });
  await expect(client.submit(modelJob({ Queue: "none" }), sent(file))).rejects.toThrow(/none/);
  expect(uploadedThrough(tap)).toBe(0);
  expect(filesOf(cluster, "blobs")).not.toContain(file.digest);
});

test("an upload goes on after a cut, and starts again if the orchestrator's part was damaged", async () => {
  const [{ tap, client }, file, notices] = [await tapped(), randomFile(12 * MiB), []];
  atOffset(tap, 3 * MiB, () => {});
  await client.submit(modelJob(), sent(file), { onInterrupted: (error) => notices.push(error) });
  expect(notices).toHaveLength(1);
  // Only the piece that was cut is sent twice, and no piece is larger than all before it.
  expect(uploadedThrough(tap)).toBeLessThanOrEqual(file.size + 4 * MiB);

  const other = randomFile(2 * MiB);
  await patch(cluster.api, other, 0, Buffer.alloc(MiB));
  expect(stdoutOf(await client.run(modelJob(), sent(other)))).toBe("ok\n");
});

test("two clients can send the same file at once", async () => {
  const [{ client }, file] = [await tapped(), randomFile(20 * MiB)];
  const replies = await Promise.all([1, 2].map(() => client.run(modelJob(), sent(file))));
  expect(replies.map(stdoutOf)).toEqual(["ok\n", "ok\n"]);
});

test("a file that changes on the way is refused by name", async () => {
  const [{ tap, client }, file] = [await tapped(), randomFile(4 * MiB)];
  atOffset(tap, 1, () => writeFileSync(file.path, randomBytes(file.size)));
  await expect(client.submit(modelJob(), sent(file))).rejects.toThrow(
    `${file.path} changed while it was being uploaded`,
  );
  expect(filesOf(cluster, "blobs")).not.toContain(file.digest);
});

test("a file that grows, or a small one that is rewritten meanwhile, stops its job", async () => {
  const { tap, client } = await tapped();
  const [growing, large, small] = [2 * MiB, 2 * MiB, 10].map(randomFile);
  atOffset(tap, 1, () => appendFileSync(growing.path, "the rest"));
  await expect(client.submit(modelJob(), sent(growing))).rejects.toThrow(`${growing.path} changed`);

  const job = modelJob();
  job.Tasks[0].InputSources.push({
    Target: "/small",
    Source: { Type: "inline", Params: { File: "small" } },
  });
  atOffset(tap, 1, () => writeFileSync(small.path, "longer than it was before"));
  await expect(
    client.submit(job, [...sent(large), ["small", { path: small.path }]]),
  ).rejects.toThrow(`${small.path} changed`);
  expect(tap.seen.filter(({ url }) => /\/jobs(\?|$)/.test(url))).toEqual([]);
});

test.each([
  ["module", 128, { Type: "wasm", Params: { EntryModule: "a.wasm" } }, "a.wasm"],
  ["script", 64, { Type: "javascript", Params: { File: "a.js" } }, "a.js"],
])("a %s of over %i MiB is refused before its upload", async (kind, limit, Engine, name) => {
  const check = (Size) =>
    cluster.api.call(
      "POST",
      "jobs/uploads?check=true",
      form([
        ["job", JSON.stringify({ Type: "batch", Tasks: [{ Name: "main", Engine }] })],
        [DIGESTS_FIELD, JSON.stringify({ [name]: { SHA256: sha256(kind), Size } })],
      ]),
    );
  expect((await check(limit * MiB)).body).toMatchObject({ Items: [{ IsStored: false }] });
  expect((await check(limit * MiB + 1)).body.Message).toContain(
    `a ${kind} that is larger than ${limit} MiB`,
  );
});

test("an older orchestrator gets the file with the job", async () => {
  const [{ tap, client }, file] = [await tapped(), randomFile(2 * MiB)];
  const unknown = await (await cluster.api.fetch("/api/v1/unknown")).text();
  tap.fault = ({ url }, response) =>
    url.includes("/uploads") &&
    response.writeHead(404, { "content-type": "application/json" }).end(unknown);
  expect(stdoutOf(await client.run(modelJob(), sent(file)))).toBe("ok\n");
});

test("another namespace's file, whole or partial, looks exactly like one that nobody has", async () => {
  const [blue, red] = [await tokenFor("submit", "blue"), await tokenFor("submit", "red")];
  const [used, partial, absent] = [1, 2, 3].map(() => randomFile(2 * MiB));
  // A diff would show a small text.
  const text = Buffer.from("blue's own text\n");
  const unused = { bytes: text, size: text.length, digest: sha256(text) };
  await (await tapped({ token: blue })).client.run(modelJob({ Namespace: "blue" }), sent(used));
  await patch(cluster.api.with(blue), unused, 0, unused.bytes, "blue");
  await patch(cluster.api.with(blue), partial, 0, partial.bytes.subarray(0, 99), "blue");

  const api = cluster.api.with(red);
  const seenOf = async (file) => {
    const blob = readingJob("inline", { Blob: file.digest }, [], { Namespace: "red" });
    const replies = [
      await patch(api, { ...file, size: 5 }, 0, undefined, "red"),
      await patch(api, file, 0, undefined, "red"),
      await patch(api, file, file.size, undefined, "red"),
      await patch(api, file, 0, undefined, "blue"),
      await api.call("POST", "jobs/uploads", naming(file, { Namespace: "red" })),
      await api.call("POST", "jobs/diff", naming(file, { Namespace: "red" })),
      await api.call("POST", "jobs", naming(file, { Namespace: "red" })),
      await api.call("POST", "jobs", blob),
    ];
    expect(replies.map(({ status }) => status)).toEqual([200, 200, 200, 403, 200, 200, 400, 400]);
    const seen = JSON.stringify(replies, (key, value) => (key === "RequestID" ? "" : value));
    return seen.replace(/[0-9a-f]{12,}/g, "");
  };
  for (const file of [used, unused, partial])
    expect(await seenOf(file)).toBe(await seenOf({ ...absent, size: file.size }));
  expect((await patch(api, used, 0, Buffer.alloc(used.size), "red")).status).toBe(400);

  const { tap, client } = await tapped({ token: red });
  expect(stdoutOf(await client.run(modelJob({ Namespace: "red" }), sent(used)))).toBe("ok\n");
  expect(uploadedThrough(tap)).toBe(used.size);
  const own = readingJob("inline", { Blob: unused.digest }, ["echo ok"], { Namespace: "blue" });
  expect(stdoutOf(await cluster.api.with(blue).run(own))).toBe("ok\n");
});

test("bad uploads are refused at once", async () => {
  const { api } = cluster;
  const file = { digest: sha256("abc"), size: 3 };
  expect((await patch(api.with(await tokenFor("read")), file, 0, "abc")).status).toBe(403);
  expect((await patch(api, file, 0, "abcd")).status).toBe(413);
  expect((await patch(api, { ...file, digest: "abc" }, 0, "abc")).status).toBe(400);
  expect((await api.call("PATCH", `uploads/${file.digest}`, "abc")).status).toBe(400);
  expect((await patch(api, file, 2, "c")).body).toMatchObject({ Received: 0, IsStored: false });
  expect((await patch(api, { ...file, size: 4 * GiB + 1 }, 0)).body.Message).toMatch(/the 4 GiB/);

  const [{ tap, client }, huge] = [await tapped(), randomFile(1)];
  truncateSync(huge.path, 4 * GiB + 1);
  await expect(client.submit(modelJob(), sent(huge))).rejects.toThrow(/larger than the 4 GiB/);
  await expect(client.submit(modelJob(), sent({ path: cluster.directory }))).rejects.toThrow(
    /not a regular file/,
  );
  expect(tap.seen).toEqual([]);
});

test("an orchestrator without the route gets the files with the job", async () => {
  const { tap, client } = await tapped();
  tap.fault = (request, response) =>
    request.url.includes("uploads") && response.writeHead(404).end('{"Code":"NotFound"}');
  const job = wasmJob(HELLO, ["old"], { params: { EntryModule: "m.wasm" } });
  const reply = await client.run(job, [["m.wasm", padded(HELLO, 2 * MiB)]]);
  expect(stdoutOf(reply)).toBe("Hello, old!\n");
});

test("partial and unused uploads go after a day, and a job's file stays", async () => {
  const clock = movableClock(SWEEP_INTERVAL_MS);
  const fleet = await clusterOf({}, { clock });
  const [partial, unused, used, late] = [1, 2, 3, 4].map(() => randomFile(MiB));
  await patch(fleet.api, partial, 0, partial.bytes.subarray(0, 99));
  for (const file of [unused, used]) await patch(fleet.api, file, 0, file.bytes);
  await fleet.api.ok("POST", "jobs", naming(used, { Type: "daemon" }));
  clock.skip(23 * HOUR);
  await patch(fleet.api, late, 0, late.bytes);
  expect(filesOf(fleet, "uploads")).toHaveLength(1);
  expect(filesOf(fleet, "blobs")).toContain(unused.digest);
  clock.skip(2 * HOUR);
  await expect.poll(() => filesOf(fleet, "blobs")).not.toContain(unused.digest);
  expect(filesOf(fleet, "uploads")).toEqual([]);
  expect(filesOf(fleet, "blobs")).toEqual(expect.arrayContaining([used.digest, late.digest]));
});

test("unused uploads are the first to go beyond --retain-size", async () => {
  const clock = movableClock(SWEEP_INTERVAL_MS);
  const fleet = await clusterOf({}, { clock, retention: { bytes: 3 * MiB } });
  const [older, newer] = [randomFile(2 * MiB), randomFile(2 * MiB)];
  for (const file of [older, newer]) await patch(fleet.api, file, 0, file.bytes);
  clock.skip(HOUR);
  await expect.poll(() => filesOf(fleet, "blobs")).toEqual([newer.digest]);
});

test("a namespace has a limited number of unused uploads, and its oldest make way", async () => {
  const clock = movableClock(SWEEP_INTERVAL_MS);
  const { api } = await clusterOf({}, { clock });
  const begin = (name, body, namespace) =>
    patch(api, { digest: sha256(`${name}`), size: 2 }, 0, body, namespace);
  for (let name = 0; name < 1000; name++) await begin(name, "a");
  expect((await begin("one more")).body.Message).toMatch(/may have 1000 files or 16 GiB/);
  expect((await begin("one more", undefined, "other")).status).toBe(200);
  clock.skip(HOUR);
  expect((await begin("one more")).status).toBe(200);
  expect((await begin(1)).body.Received).toBe(1);
  expect((await begin(0)).body.Received).toBe(0);
});
