import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { extract } from "tar-stream";
import { expect, test } from "vitest";
import { packArchive } from "../../core/platform/archive.ts";
import { gate, stdoutOf } from "../support/api.ts";
import { clusterOf, useCluster } from "../support/cluster.ts";
import { HELLO, inline, publishingJob, SHELL, wasmJob } from "../support/guests.ts";

/** What Bacalhau's CLIs send and need, so that it holds where they are not installed. */

const cluster = useCluster({ name: "pi" });

const CREDENTIAL = { scheme: "Bearer", value: "hush", params: null };
const WRITE = { Namespace: "", Credential: CREDENTIAL, IdempotencyToken: "" };

/** Go sends every field, with its zero value. */
function fromGo(task, more) {
  const Job = {
    ...{ ID: "", Name: "", Namespace: "default", Type: "batch", Priority: 0, Count: 1 },
    ...{ Constraints: null, Meta: null, Labels: {}, State: { StateType: "Undefined" } },
    ...{ Version: 0, Revision: 0, CreateTime: 0, ModifyTime: 0 },
    Tasks: [{ Name: "main", Publisher: null, Resources: {}, Timeouts: {}, ...task }],
    ...more,
  };
  return { ...WRITE, Job };
}

/** `wasm run` packs all but the smallest modules. */
async function packedShell() {
  const file = { name: "shell.wasm", content: { size: SHELL.length, read: () => [SHELL] } };
  return inline(await buffer(packArchive([file])), "application/gzip");
}

test("1.6's wasm run, whose alias is the module once more", async () => {
  const Source = await packedShell();
  const Params = {
    EntryModule: { Source, Alias: Source.Params.URL, Target: "" },
    Entrypoint: "_start",
    EnvironmentVariables: { A: "b" },
    ImportModules: [],
    Parameters: ["env A"],
  };
  const task = { Engine: { Type: "wasm", Params }, Publisher: { Type: "" } };
  const reply = await cluster.api.ok("PUT", "jobs?wait", fromGo(task));
  expect(stdoutOf(reply)).toBe("b\n");
  expect(JSON.stringify(reply)).not.toMatch(/hush|data:/);
});

test("1.9's wasm run, whose module is a directory among the inputs", async () => {
  const Params = {
    EntryModule: "main.wasm",
    Entrypoint: "_start",
    ImportModules: null,
    Parameters: ["env A"],
  };
  const task = {
    Engine: { Type: "wasm", Params },
    Env: { A: "b" },
    InputSources: [{ Source: await packedShell(), Alias: "", Target: "main.wasm" }],
  };
  const reply = await cluster.api.ok("PUT", "jobs?wait", { ...fromGo(task), Force: false });
  expect(stdoutOf(reply)).toBe("b\n");

  const rerun = { ...WRITE, JobVersion: 0, Reason: "" };
  expect(await cluster.api.ok("PUT", `jobs/${reply.JobID}/rerun`, rerun)).toMatchObject({
    JobID: reply.JobID,
    JobVersion: 2,
  });
});

test("docker run, with each kind of input and its long alias", async () => {
  const URL = `https://data.example/a.csv?signature=${"x".repeat(500)}`;
  const Partition = { Type: "", Pattern: "", StartIndex: 0, EndIndex: 0, DateFormat: "" };
  const blank = { Filter: "", Region: "", Endpoint: "", VersionID: "", ChecksumSHA256: "" };
  const sources = [
    { Type: "urlDownload", Params: { URL } },
    { Type: "s3", Params: { Bucket: "logs", Key: "2026/", ...blank, Partition } },
    { Type: "local", Params: { SourcePath: "/data", ReadWrite: false, CreateAs: "noCreate" } },
  ];
  const Params = {
    ...{ Image: "ubuntu", Entrypoint: null, Parameters: ["ls"] },
    ...{ EnvironmentVariables: null, WorkingDirectory: "" },
  };
  const task = {
    Engine: { Type: "docker", Params },
    Publisher: { Type: "s3", Params: { bucket: "results", key: "{executionID}" } },
    InputSources: sources.map((Source, n) => ({ Source, Alias: URL + n, Target: `/in/${n}` })),
  };
  const Constraints = [{ Key: "gpu", Operator: "exists" }];
  await cluster.api.ok("PUT", "jobs/validate", fromGo(task, { Constraints }));
});

test("history has a next page until the job, or the execution asked for, has ended", async () => {
  const door = gate();
  const { api } = await clusterOf({ pi: { allowedPaths: [`${door.directory}:rw`] } });
  const script = ["await gate/go", "rm gate/go"];
  const id = await api.submit(wasmJob(SHELL, script, { task: door.task }));
  await api.reaches(id, "Running");

  const seen = [];
  let token = "";
  async function nextPage() {
    const page = await api.get(`jobs/${id}/history?event_type=all&limit=2&next_token=${token}`);
    seen.push(...page.Items);
    token = page.NextToken;
    return page;
  }
  await expect.poll(nextPage).toEqual({ Items: [], NextToken: expect.stringMatching(/./) });
  door.open();
  await expect.poll(nextPage).toMatchObject({ NextToken: "" });
  expect(seen).toEqual((await api.get(`jobs/${id}/history`)).Items);
  expect(seen.at(-1).Event.Details).toEqual({ NewState: "Completed" });

  const service = await api.submit(wasmJob(SHELL, script, { Type: "service", task: door.task }));
  await api.reaches(service, "Running");
  const [{ ID }] = await api.executions(service);
  const tokenOf = async (query) => (await api.get(`jobs/${service}/history?${query}`)).NextToken;
  expect(await tokenOf(`execution_id=${ID}`)).not.toBe("");
  door.open();
  await expect.poll(() => tokenOf(`execution_id=${ID}`)).toBe("");
  expect(await tokenOf("")).not.toBe("");
});

test("each result has a path of its own that ends in .tar.gz, and directories come first", async () => {
  const script = ["mkdir out/deep", "write out/deep/a data"];
  const { JobID } = await cluster.api.run(publishingJob("local", {}, script, { Count: 2 }));
  const { Items } = await cluster.api.get(`jobs/${JobID}/results`);
  expect(Items.map(({ Type }) => Type)).toEqual(["urlDownload", "urlDownload"]);
  const [first, second] = Items.map(({ Params }) => new URL(Params.URL));
  expect(first.pathname).toMatch(/\.tar\.gz$/);
  expect(first.pathname).not.toBe(second.pathname);

  const tar = extract();
  tar.end(gunzipSync(await (await fetch(first)).arrayBuffer()));
  const entries = [];
  for await (const entry of tar)
    entries.push([entry.header.name, entry.header.type, String(await buffer(entry))]);
  expect(entries).toEqual([
    ["stdout", "file", ""],
    ["stderr", "file", ""],
    ["exitCode", "file", "0"],
    ["out", "directory", ""],
    ["out/deep", "directory", ""],
    ["out/deep/a", "file", "data\n"],
  ]);
});

test("numbers are as Go can read them", async () => {
  const { JobID } = await cluster.api.run(wasmJob(HELLO));
  const text = await (await cluster.api.fetch(`jobs/${JobID}?include=executions`)).text();
  expect(text.match(/"(Create|Modify)Time":\d{19}[,}]/g)).toHaveLength(4);

  const shrunk = await clusterOf({ pi: { cpu: 2 } });
  const task = { Resources: { CPU: "2" } };
  const id = await shrunk.api.submit(wasmJob(SHELL, ["sleep 999999"], { Type: "service", task }));
  await shrunk.api.reaches(id, "Running");
  await shrunk.restart(shrunk.nodes.pi, { name: "pi", cpu: 1 });
  const capacities = async () => (await shrunk.api.nodes())[0].Info.ComputeNodeInfo;
  await expect.poll(capacities).toMatchObject({ MaxCapacity: { CPU: 1 } });
  expect((await capacities()).AvailableCapacity.CPU).toBeGreaterThanOrEqual(0);
});

test("a node that is away says so in both of the places that are read", async () => {
  const { api, nodes } = await clusterOf({ pi: {} });
  await nodes.pi.close();
  await expect
    .poll(api.nodes)
    .toMatchObject([{ Connection: "DISCONNECTED", ConnectionState: { Status: "DISCONNECTED" } }]);
});

test("a dry run shows what would change, and changes nothing", async () => {
  const job = (word) => wasmJob(HELLO, [word], { Name: "compared" });
  const diffOf = async (Job) => (await cluster.api.ok("PUT", "jobs/diff", { ...WRITE, Job })).Diff;
  expect(await diffOf(job("a"))).toContain('+ Name: "compared"');
  await cluster.api.run(job("a"));
  expect(await diffOf(job("b"))).toBe(
    '- Tasks[0].Engine.Params.Parameters[0]: "a"\n+ Tasks[0].Engine.Params.Parameters[0]: "b"',
  );
  expect(await diffOf(job("a"))).toBe("");
});
