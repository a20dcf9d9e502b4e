import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { form } from "../support/api.ts";
import { useCluster } from "../support/cluster.ts";
import { HELLO, wasmJob, wat } from "../support/guests.ts";

const cluster = useCluster({ name: "pi" });
const JOBS = "/api/v1/orchestrator/jobs";
const tiny = wasmJob(wat(`(func (export "_start"))`));

const aliasBomb = Array.from(
  { length: 12 },
  (_, n) =>
    `a${n}: &a${n} [${Array(9)
      .fill(n ? `*a${n - 1}` : "lol")
      .join(",")}]`,
).join("\n");

describe("a bad job", () => {
  test.for([
    ["nothing", "", 400, "The job is empty", "Type and Tasks"],
    ["broken JSON", '{"Type": "batch",\n "Tasks": [}', 400, "The JSON is broken", "bracket"],
    ["broken YAML", "Type: batch\nTasks: a: b\n", 400, "line 2", "spaces"],
    ["a list", "[1, 2]", 400, "not a map", "Type and Tasks"],
    ["a missing field", { Type: "batch" }, 400, "Tasks: is missing", "Add Tasks"],
    [
      "a misspelt field",
      { ...tiny, Cuont: 2 },
      400,
      "Cuont: is not a known field",
      "Did you mean Count?",
    ],
    [
      "YAML sent with curl -d",
      stringify(tiny).replaceAll("\n", ""),
      400,
      "no line breaks",
      "--data-binary",
    ],
    [
      "commented YAML sent with curl -d",
      `# my job${stringify(tiny).replaceAll("\n", "")}`,
      400,
      "no line breaks",
      "--data-binary",
    ],
    ["only a file's name", "job.yaml", 400, "file's name", "@FILE"],
    ["a module", HELLO, 400, "a Wasm module, not a job", "/api/v1/run"],
    ["deep JSON", `{"a":${"[".repeat(1e6)}`, 400, "nested more than 32", "brackets"],
    ["deep YAML", `a:\n${"- ".repeat(1e6)}x`, 400, "nested more than 32", "brackets"],
    ["an alias bomb", aliasBomb, 400, "aliases", "at most 100"],
    ["a million values", `a: [${"1,".repeat(1e6)}]\n`, 413, "more than 50000", "input file"],
    [
      "a huge spec",
      wasmJob(HELLO, Array(9).fill("x".repeat(30_000))),
      413,
      "the limit is 64 KiB",
      "input file",
    ],
    [
      "a file that was not sent",
      wasmJob([], [], { params: { EntryModule: "x.wasm" } }),
      400,
      '"x.wasm"',
      "-F",
    ],
    [
      "an unknown blob",
      wasmJob([], [], {
        params: { EntryModule: { Source: { Type: "inline", Params: { Blob: "0".repeat(64) } } } },
      }),
      400,
      "not on this orchestrator",
      "file itself",
    ],
    [
      "a form without a job",
      form([["file", HELLO, "x.wasm"]]),
      400,
      "no field named job",
      "-F job=",
    ],
    ["a form of endless parts", form(Array(2000).fill(["a", ""])), 413, "1200 parts", "tar.gz"],
  ])("that is %s is refused with its cause and a hint", async ([, body, status, message, hint]) => {
    expect(await cluster.api.call("POST", JOBS, body)).toMatchObject({
      status,
      body: {
        Status: status,
        Message: expect.stringContaining(message),
        Hint: expect.stringContaining(hint),
        Retryable: false,
      },
    });
  });

  test.for([
    ["Type: batch\r\nTasks:\r\n  - Nmae: x\r\n", "Nmae: is not a known field", 3, 5],
    ["Type: batch\n---\nType: ops\n", "2 YAML documents", 3, 1],
  ])("is refused with the line and the column: %j", async ([text, message, Line, Column]) => {
    for (const body of [text, form([["job", text, "job.yaml"]])]) {
      expect((await cluster.api.call("POST", `${JOBS}/validate`, body)).body).toMatchObject({
        Message: expect.stringMatching(`${message}.*line ${Line}, column ${Column}`),
        Line,
        Column,
      });
    }
  });

  test("that is too large is refused from its header alone", async () => {
    const { status, body } = await cluster.api.raw(JOBS, {
      method: "POST",
      agent: false,
      headers: { "Content-Length": 2 ** 30 },
    });
    expect([status, body.Message]).toEqual([413, "The request is larger than 64 MiB"]);
  });

  test("that is too large is refused when it comes in chunks too", async () => {
    const options = { method: "POST", headers: { "Transfer-Encoding": "chunked" } };
    expect((await cluster.api.raw(JOBS, options, Buffer.alloc(64 * 2 ** 20 + 1))).status).toBe(413);
  });

  test("in a broken form is refused", async () => {
    const options = {
      method: "POST",
      headers: { "Content-Type": "multipart/form-data; boundary=x" },
    };
    expect((await cluster.api.raw(JOBS, options, "--x\r\nnonsense")).body.Message).toBe(
      "The multipart form is broken",
    );
  });

  test.for([
    [
      "a file that isn't Wasm",
      wasmJob(Buffer.from("#!/bin/sh")),
      "EntryModule is not a WebAssembly module",
    ],
    [
      "a missing import",
      wasmJob(wat(`(import "env" "now" (func))`)),
      'imports the function "now" from "env"',
    ],
    [
      "an engine that no node has",
      wasmJob([], [], { task: { Engine: { Type: "Docker", Params: { Image: "x" } } } }),
      'pi has no engine "docker" (its agent needs a Docker',
    ],
    [
      "a need for the network",
      wasmJob(HELLO, [], { task: { Network: { Type: "Full" } } }),
      "pi does not allow networking",
    ],
  ])("with %s fails at once, with no retry", async ([, job, message]) => {
    const { Job, Executions } = await cluster.api.run({ ...job, Retry: { Attempts: 3 } });
    expect(Job.State).toMatchObject({
      StateType: "Failed",
      Message: expect.stringContaining(message),
      Details: { Hint: expect.stringMatching(/\w/) },
    });
    expect(Executions.Items.length).toBeLessThanOrEqual(1);
  });
});

test.for([
  ["no form", "text", "not a multipart form"],
  ["no module", form([["arg", "x"]]), "exactly one module"],
  ["a module without its @", form([["module", "x.wasm"]]), "is text, not a file"],
  [
    "a misspelt field",
    form([
      ["module", HELLO, "x"],
      ["args", "x"],
    ]),
    'unknown field, "args"',
  ],
  [
    "a bad selector",
    form([
      ["module", HELLO, "x"],
      ["selector", "a b"],
    ]),
    "not a label selector",
  ],
  [
    "an input that climbs",
    form([
      ["module", HELLO, "x"],
      ["input", "", ".."],
    ]),
    'contains ".."',
  ],
])("a run with %s is refused", async ([, body, message]) => {
  expect(await cluster.api.call("POST", "/api/v1/run", body)).toMatchObject({
    status: 400,
    body: { Message: expect.stringContaining(message) },
  });
});

test.for([
  ["jobs?limit=ten", 400],
  ["jobs?limit=-1", 400],
  ["jobs?label=a=b", 400],
  ["jobs?next_token=%00", 400],
  ["jobs?next_token=AAAA", 400],
  ["jobs?labels=a%20in%20(", 400],
  ["jobs?order_by=size", 400],
  ["jobs?namespace=a/b", 400],
  ["jobs/nothing", 404],
  ["jobs/%ff%fe", 404],
  ["jobs/..%2Fnode%2Fpi/logs", 404],
  ["nodes/nobody", 404],
  ["nodes?order_by=constructor", 400],
  ["nowhere", 404],
])("GET %s answers %i with a hint", async ([path, status]) => {
  expect(await cluster.api.call("GET", path)).toMatchObject({
    status,
    body: { Hint: expect.stringMatching(/\w/) },
  });
});

describe("the tokenless API", () => {
  const post = (headers) =>
    cluster.api.raw("/api/v1/orchestrator/join-tokens", { method: "POST", headers });

  test.for([
    { Origin: "https://example.com" },
    { Origin: "null" },
    { Origin: "http://127.0.0.1:1" },
    { Host: "example.com" },
    { Host: "127.0.0.1.example.com" },
    { Host: "localhost.example.com:1234" },
  ])("refuses %j", async (headers) => {
    expect(await post(headers)).toMatchObject({ status: 403, body: { Code: "Forbidden" } });
  });

  test("serves its own origin, and any name for loopback", async () => {
    for (const headers of [
      { Origin: cluster.api.url },
      { Host: "localhost:9999" },
      { Host: "[::1]:1234" },
    ]) {
      expect((await post(headers)).status).toBe(200);
    }
  });
});
