import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { stringify } from "yaml";
import { DunlinClient } from "../../cli/client/index.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { BlobStore } from "../../orchestrator/blobs/blob-store.ts";
import { JobBatch } from "../../orchestrator/jobs/job-batch.ts";
import { Transaction } from "../../orchestrator/state/transaction.ts";
import { Api, form, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { MiB } from "../support/disks.ts";
import { fromRoot, scratch } from "../support/environment.ts";
import { HELLO } from "../support/guests.ts";
import { launch } from "../support/processes.ts";

const task = (EntryModule, Parameters = []) => ({
  Name: "main",
  Engine: { Type: "wasm", Params: { EntryModule, Parameters } },
});
const hello = (word, more) => ({ Type: "batch", Tasks: [task("hello.wasm", [word])], ...more });
const plain = (more) => ({ Type: "batch", Tasks: [task("builtin:copy")], ...more });
const many = (length, make = () => plain()) => Array.from({ length }, (_, index) => make(index));
const lines = (jobs) => jobs.map((job) => JSON.stringify(job)).join("\n");
const codesOf = ({ Items }) => Items.map((item) => item.Error?.Code ?? "ok");
const idsOf = ({ Items }) => Items.map(({ JobID }) => JobID);
const stored = (api) => new DunlinClient(api.url).jobs();
const keyed = (api, key) => new Api(api.url, { "Idempotency-Key": key });

function spyOn(object, method) {
  const spy = vi.spyOn(object, method);
  onTestFinished(() => spy.mockRestore());
  return spy;
}

async function tokenFor(api, Role, ...Namespaces) {
  return (await api.ok("POST", "tokens", { Name: "team", Role, Namespaces })).Token;
}

test("jobs in each format run with the module that they share, and a mistake refuses only its job", async () => {
  const { api } = await clusterOf({ pi: {} });
  const jobs = [hello("a"), hello("b", { Cuont: 1 }), hello("c")];
  for (const [text, Line] of [
    [JSON.stringify(jobs, null, 1), 35],
    [lines(jobs), 2],
    [jobs.map((job) => stringify(job)).join("---\n"), 20],
    [Buffer.from(`\ufeff${lines(jobs)}`, "utf16le"), 2],
  ]) {
    const body = form([
      ["jobs", Buffer.from(text), "jobs"],
      ["file", HELLO, "hello.wasm"],
    ]);
    const { Accepted, Refused, Items } = await api.ok("POST", "jobs/batch", body);
    expect([Accepted, Refused]).toEqual([2, 1]);
    expect(Items[1].Error).toMatchObject({ Status: 400, Hint: "Did you mean Count?", Line });
    expect(stdoutOf(await api.wait(Items[0].JobID))).toBe("Hello, a!\n");
    expect(stdoutOf(await api.wait(Items[2].JobID))).toBe("Hello, c!\n");
  }
});

test("each job gets the answer that it would get by itself", async () => {
  const [one, other] = [await clusterOf({}), await clusterOf({})];
  const service = { Type: "service", Name: "web", Namespace: "red" };
  const red = (more) => plain({ Namespace: "red", ...more });
  const jobs = [
    plain(service),
    plain(service),
    plain({ ...service, Count: 2 }),
    { Job: plain({ ...service, Count: 2 }), Force: true },
    plain({ Namespace: "blue" }),
    red({ Queue: "absent" }),
    red({ Queue: "blues" }),
    red({ Type: "ops", Nodes: ["nobody"] }),
    red({ Meta: { a: "{{.unfilled}}" } }),
    red({ Tasks: [task("unsent.wasm")] }),
    red({ Tasks: [{ Name: "main", Engine: { Type: "python", Params: { Code: "1" } } }] }),
    red({ Tasks: [{ Name: "main", Engine: { Type: "javascript", Params: { Code: "(" } } }] }),
  ];
  const [alone, together] = await Promise.all(
    [one, other].map(async ({ api }) => {
      await api.ok("PUT", "queues/blues", { Namespaces: ["blue"] });
      return api.with(await tokenFor(api, "submit", "red"));
    }),
  );
  const expected = [];
  for (const job of jobs) expected.push((await alone.call("POST", "jobs", job)).body);
  const reply = await together.ok("POST", "jobs/batch", jobs);
  const withoutIds = ({ JobID, EvaluationID, RequestID, ...rest }) => [!JobID, !EvaluationID, rest];
  expect(reply.Items.map((item) => withoutIds(item.Error ?? item))).toEqual(
    expected.map(withoutIds),
  );
  expect(reply.Accepted).toBe(5);
  const firstEvent = async (api) =>
    (await api.get("jobs/web/history?namespace=red")).Items[0].Event;
  expect((await firstEvent(together)).Message).toBe((await firstEvent(alone)).Message);

  const reader = one.api.with(await tokenFor(one.api, "read"));
  expect((await reader.call("POST", "jobs/batch", [plain()])).status).toBe(403);
});

test("a job does not read old results of one that the batch has just submitted again", async () => {
  const { api } = await clusterOf({ pi: {} });
  const producer = hello("a", { Name: "extract" });
  const uploads = [["hello.wasm", HELLO]];
  const client = new DunlinClient(api.url);
  const { JobID } = await client.submit(producer, uploads);
  await api.wait(JobID);
  const reading = (Job) => {
    const InputSources = [{ Source: { Type: "job", Params: { Job } }, Target: "/in" }];
    return plain({ Tasks: [{ ...task("builtin:copy"), InputSources }] });
  };
  // No node has this label, so the new version can't end.
  const waiting = { ...producer, Constraints: ["absent=1"] };
  const { Items } = await client.submitBatch(
    [reading("extract"), waiting, reading(JobID), reading("extract")],
    uploads,
  );
  expect(Items.map((item) => item.Error?.Message ?? "ok")).toEqual([
    "ok",
    "ok",
    ...many(2, () => expect.stringMatching(/^extract (has not ended|did not complete)/)),
  ]);
});

test("the client sends a file that is named jobs as a file", async () => {
  const { api } = await clusterOf({});
  const InputSources = [{ Source: { Type: "inline", Params: { File: "jobs" } }, Target: "/in" }];
  const job = plain({ Tasks: [{ ...task("builtin:copy"), InputSources }] });
  const uploads = [["jobs", Buffer.from(lines(many(2)))]];
  expect(codesOf(await new DunlinClient(api.url).submitBatch([job], uploads))).toEqual(["ok"]);
});

test("a job can't name a file of another namespace", async () => {
  const { api } = await clusterOf({});
  const bytes = Buffer.concat([HELLO, randomBytes(10)]);
  await new DunlinClient(api.url).submit(hello("a", { Namespace: "blue" }), [
    ["hello.wasm", bytes],
  ]);
  const Params = { Blob: sha256(bytes), Size: bytes.length, MediaType: "application/wasm" };
  const job = { Type: "batch", Tasks: [task({ Source: { Type: "inline", Params } })] };
  const send = async (namespace) =>
    api
      .with(await tokenFor(api, "submit", namespace))
      .ok("POST", `jobs/batch?namespace=${namespace}`, [job, job]);
  expect(codesOf(await send("red"))).toEqual(["ValidationError", "ValidationError"]);
  expect(codesOf(await send("blue"))).toEqual(["ok", "ok"]);
});

test("many jobs are stored in their order, in few commits, and their module once", async () => {
  const { api } = await clusterOf({});
  const [commits, puts] = [
    spyOn(Transaction.prototype, "commit"),
    spyOn(BlobStore.prototype, "put"),
  ];
  const jobs = many(500, (index) => hello("a", { Name: `job-${index}` }));
  const reply = await new DunlinClient(api.url).submitBatch(jobs, [["hello.wasm", HELLO]]);
  // A busy machine fits fewer jobs into each step.
  expect(commits.mock.calls.length).toBeLessThan(250);
  expect(puts).toHaveBeenCalledTimes(1);
  expect((await stored(api)).map(({ ID, Name }) => [ID, Name])).toEqual(
    idsOf(reply).map((id, index) => [id, `job-${index}`]),
  );
});

test("a key makes a batch safe to repeat, and to correct", async () => {
  const { api } = await clusterOf({});
  const send = (jobs, key = "k") => keyed(api, key).ok("POST", "jobs/batch", jobs);
  const jobs = [plain(), plain({ Count: "many" }), plain()];
  const [first, atOnce] = await Promise.all([send(jobs), send(jobs)]);
  expect(idsOf(atOnce)).toEqual(idsOf(first));
  const corrected = await send([plain(), plain(), plain({ Count: 2 })]);
  expect(codesOf(corrected)).toEqual(["ok", "ok", "ResourceInUse"]);
  expect(corrected.Items[0]).toEqual(first.Items[0]);
  expect(codesOf(await send(many(4)))).toEqual(many(4, () => "ResourceInUse"));
  expect((await keyed(api, "k").call("POST", "jobs", plain())).status).toBe(409);
  await keyed(api, "single").ok("POST", "jobs", plain());
  expect(codesOf(await send([plain()], "single"))).toEqual(["ResourceInUse"]);
  expect(await stored(api)).toHaveLength(4);
});

test("after a failed commit the reply has the earlier jobs, and the client submits the rest", async () => {
  const { api } = await clusterOf({});
  const { submitSome } = JobBatch.prototype;
  const spy = spyOn(JobBatch.prototype, "submitSome");
  // The second commit is stored, but its caller can't know that.
  const failSecond = () =>
    spy.mockImplementationOnce(submitSome).mockImplementationOnce(async function (entries) {
      await submitSome.call(this, entries);
      throw new DunlinError("ServiceUnavailable", "The store is gone", "");
    });
  failSecond();
  const client = new DunlinClient(api.url);
  const reply = await client.submitBatch(many(250));
  expect((await stored(api)).map(({ ID }) => ID)).toEqual(idsOf(reply));

  failSecond();
  const cut = await api.ok("POST", "jobs/batch", many(250));
  expect(codesOf(cut).join()).toMatch(/^(ok,)+(ServiceUnavailable,?)+$/);
  expect(cut.Items).toHaveLength(250);
});

test("a batch stops when its caller has gone", async () => {
  const { api } = await clusterOf({});
  const [{ submitSome }, { holding }] = [JobBatch.prototype, BlobStore.prototype];
  const request = new AbortController();
  spyOn(JobBatch.prototype, "submitSome").mockImplementation(function (entries) {
    request.abort();
    return submitSome.call(this, entries);
  });
  const batch = spyOn(BlobStore.prototype, "holding").mockImplementation(holding);
  const init = { method: "POST", body: lines(many(5000)), signal: request.signal };
  await expect(api.fetch("jobs/batch", init)).rejects.toThrow("abort");
  await batch.mock.results[0].value;
  expect((await stored(api)).length).toBeLessThan(1000);
});

test("a batch past a limit, or broken as a whole, submits nothing", async () => {
  const { api } = await clusterOf({});
  const good = JSON.stringify(plain());
  for (const [query, body, status, message] of [
    ["", `${good}\n${"{}\n".repeat(10_000)}`, 413, "more than 10000 jobs"],
    ["", good.padEnd(8 * MiB + 1), 413, "larger than 8 MiB"],
    ["", `[${good}, {"Type"`, 400, "is not closed"],
    ["", "\n", 400, "is empty"],
    ["", form([["file", HELLO, "a"]]), 400, "no field named jobs"],
    ["?expected_version=0", good, 400, "takes no expected_version"],
    ["?wait", good, 400, "takes no wait"],
  ])
    expect(await api.call("POST", `jobs/batch${query}`, body)).toMatchObject({
      status,
      body: { Message: expect.stringContaining(message) },
    });
  const client = new DunlinClient(api.url);
  await expect(client.submitBatch(many(10_001))).rejects.toMatchObject({ code: "TooLarge" });
  expect(await client.submitBatch([])).toEqual({ Accepted: 0, Refused: 0, Items: [] });
  expect(await stored(api)).toEqual([]);
  const long = plain({ Meta: { a: "x".repeat(MiB / 4) } });
  expect(codesOf(await client.submitBatch([long, plain()]))).toEqual(["TooLarge", "ok"]);
});

test("the client uploads a large file once, to a namespace of its token", async () => {
  const { api } = await clusterOf({ pi: {} });
  const path = join(scratch(), "large");
  writeFileSync(path, randomBytes(9 * MiB));
  const client = new DunlinClient(api.url, { token: await tokenFor(api, "submit", "red") });
  const InputSources = [{ Source: { Type: "inline", Params: { File: "large" } }, Target: "/in" }];
  const job = hello("a", { Namespace: "red" });
  job.Tasks[0].InputSources = InputSources;
  const uploads = Object.entries({ "hello.wasm": HELLO, large: { path } });
  const reads = spyOn(BlobStore.prototype, "append");
  const reply = await client.submitBatch([job, job], uploads);
  for (const id of idsOf(reply)) expect(stdoutOf(await api.wait(id))).toBe("Hello, a!\n");
  reads.mockClear();
  expect((await client.submitBatch([job], uploads)).Accepted).toBe(1);
  const files = reads.mock.calls.filter(([upload]) => upload.kind === "file");
  expect(files).toEqual([]);
});

test("the manual's commands submit a batch", async () => {
  const { api } = await clusterOf({ pi: {} });
  const manual = readFileSync(fromRoot("docs/reference/api.md"), "utf8");
  const [, script] = /## Submit many jobs.*?```sh\n(.*?)```/s.exec(manual);
  const cwd = scratch();
  writeFileSync(join(cwd, "hello.wasm"), HELLO);
  const command = ["sh", "-ec", script.replace("http://127.0.0.1:1234", api.url)];
  const reply = JSON.parse((await launch(command, { cwd }).done).stdout);
  expect(reply.Accepted).toBe(3);
  expect(stdoutOf(await api.wait(reply.Items[1].JobID))).toBe("Hello, bergen!\n");
});
