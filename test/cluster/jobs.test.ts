import { createHash, randomBytes } from "node:crypto";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { download, form, gate } from "../support/api.ts";
import { useCluster } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { HELLO, inline, SHELL, wasmJob } from "../support/guests.ts";

const shared = scratch();
const agentDirectory = scratch();
const cluster = useCluster({
  name: "pi",
  allowedPaths: [`${shared}:rw`],
  directory: agentDirectory,
});
const OUT = { ResultPaths: [{ Name: "report", Path: "/out" }] };

describe("submitting", () => {
  test("with ?wait answers with the ended job, in the shape that a later GET has", async () => {
    const reply = await cluster.api.run({ Job: wasmJob(HELLO, ["fleet"]) });
    expect(reply).toMatchObject({
      JobID: expect.stringMatching(/^j-[0-9a-f-]{36}$/),
      Warnings: [],
      Job: {
        Name: reply.JobID,
        Namespace: "default",
        Version: 1,
        Count: 1,
        State: { StateType: "Completed" },
      },
      Executions: {
        Items: [
          {
            NodeID: "pi",
            Name: "main",
            PartitionIndex: 0,
            ComputeState: { StateType: 9 },
            DesiredState: { StateType: 2 },
            AllocatedResources: { Tasks: { main: { CPU: 0.1, Memory: 128 * 2 ** 20 } } },
            RunOutput: {
              Stdout: "Hello, fleet!\n",
              stderr: "",
              ExitCode: 0,
              StdoutTruncated: false,
            },
          },
        ],
      },
    });
    expect((await cluster.api.get(`jobs/${reply.JobID}`)).Job).toEqual(reply.Job);
    expect(await (await cluster.api.fetch(`jobs/${reply.JobID}`)).text()).toMatch(
      /"CreateTime":\d{19},/,
    );
  });

  test("with a short ?wait answers with the job as it stands", async () => {
    const { task, open } = gate(scratch(shared));
    const { JobID, Job } = await cluster.api.ok(
      "POST",
      "jobs?wait=50ms",
      wasmJob(SHELL, ["await gate/go"], { task }),
    );
    expect(["Pending", "Running"]).toContain(Job.State.StateType);
    open();
    expect((await cluster.api.wait(JobID)).Job.State.StateType).toBe("Completed");
  });

  test("takes YAML by PUT, and a form with the files that the job names", async () => {
    const yaml = await cluster.api.ok("PUT", "jobs?wait=100", stringify(wasmJob(HELLO)));
    expect(yaml.Job.State.StateType).toBe("Completed");

    const task = {
      InputSources: [
        { Source: { Type: "inline", Params: { File: "data/note.txt" } }, Target: "/note" },
      ],
    };
    const job = wasmJob([], ["cat note"], { task, params: { EntryModule: "shell.wasm" } });
    const { Executions } = await cluster.api.run(
      form([
        ["job", stringify(job)],
        ["file", SHELL, "shell.wasm"],
        ["file", "a note", "note.txt"],
      ]),
    );
    expect(Executions.Items[0].RunOutput.Stdout).toBe("a note");
  });

  test("a fetched job can be posted back, and runs again as its next version", async () => {
    const first = await cluster.api.run(wasmJob(HELLO));
    expect(first.Job.Tasks[0].Engine.Params.EntryModule.Source.Params.Blob).toBe(
      createHash("sha256").update(HELLO).digest("hex"),
    );
    const second = await cluster.api.run(
      await cluster.api.get(`jobs/${first.JobID}?include=executions,history`),
    );
    expect(second).toMatchObject({
      JobID: first.JobID,
      JobVersion: 2,
      Changes: [],
      Job: { State: { StateType: "Completed" } },
    });
    expect(second.Executions.Items).toHaveLength(1);
  });

  test("a name in use starts nothing if unchanged, and otherwise replaces the running version", async () => {
    const { task } = gate(scratch(shared));
    const version = (...commands) => wasmJob(SHELL, commands, { Name: "nightly report/ø", task });
    const id = await cluster.api.submit(version("await gate/never"));
    await cluster.api.reaches(id, "Running");

    const again = await cluster.api.ok("POST", "jobs", version("await gate/never"));
    expect(again).toMatchObject({
      JobID: id,
      JobVersion: 1,
      Warnings: [expect.stringContaining("unchanged")],
    });

    const changed = await cluster.api.run(version("echo two"));
    expect(changed).toMatchObject({
      JobID: id,
      JobVersion: 2,
      Changes: ["Tasks[0].Engine.Params.Parameters[0]"],
      NodesTouched: 1,
    });
    expect(await cluster.api.logs(encodeURIComponent("nightly report/ø"))).toBe("two\n");
    expect(await cluster.api.get(`jobs/${id}?job_version=1&include=executions`)).toMatchObject({
      Job: { Version: 1, State: { StateType: "Stopped" } },
      Executions: {
        Items: [{ ComputeState: { Name: "Cancelled", Message: "Replaced by version 2" } }],
      },
    });

    const elsewhere = await cluster.api.run({ ...version("echo other"), Namespace: "lab" });
    expect(elsewhere.JobID).not.toBe(id);
  });

  test("one name sent many times at once makes one job", async () => {
    const { task, open } = gate(scratch(shared));
    const job = wasmJob(SHELL, ["await gate/go"], { Name: "once", task });
    const ids = await Promise.all(Array.from({ length: 10 }, () => cluster.api.submit(job)));
    open();
    expect(new Set(ids).size).toBe(1);
    expect((await cluster.api.wait(ids[0])).Job.Version).toBe(1);
  });
});

describe("/api/v1/run", () => {
  const run = (fields, query = "") =>
    cluster.api.fetch(`/api/v1/run${query}`, {
      method: "POST",
      body: form([["module", SHELL, "shell.wasm"], ...fields]),
    });

  test("answers with stdout alone", async () => {
    const response = await run([
      ["arg", "cat inputs/a.txt"],
      ["arg", "env K"],
      ["arg", "warn noise"],
      ["env", "K=a=b"],
      ["input", "text\n", "a.txt"],
      ["selector", "Runtime in (node,bun)"],
    ]);
    expect([
      response.status,
      response.headers.get("Dunlin-Exit-Code"),
      await response.text(),
    ]).toEqual([200, "0", "text\na=b\n"]);
  });

  test("answers a failed guest with an error status, its output and the cause", async () => {
    const response = await run([
      ["arg", "echo so far"],
      ["arg", "warn oh no"],
      ["arg", "exit 3"],
    ]);
    expect(response.status).toBe(422);
    expect(await response.text()).toMatch(
      /^so far\noh no\nFailed: The task exited with code 3\nHint: /,
    );
  });

  test("says why no node could run it", async () => {
    expect(await (await run([["selector", "site=mars"]])).text()).toContain(
      "pi does not match site=mars",
    );
  });

  test("says so when the wait runs out", async () => {
    const response = await run([["arg", "sleep 999999"]], "?wait=10ms");
    expect([response.status, await response.text()]).toEqual([
      408,
      expect.stringContaining("The job goes on"),
    ]);
    await cluster.api.ok("DELETE", `jobs/${response.headers.get("Dunlin-Job-Id")}`);
  });
});

describe("results", () => {
  const resultOf = async (id) => (await cluster.api.get(`jobs/${id}/results`)).Items[0]?.Params.URL;

  test("hold the output, the exit code and each result directory, but no links", async () => {
    const commands = [
      "echo out",
      "warn err",
      "mkdir out/deep",
      "write out/deep/å.txt text",
      "symlink ../../../membership.json out/link",
    ];
    const { JobID } = await cluster.api.run(wasmJob(SHELL, commands, { task: OUT }));
    expect(await download(await resultOf(JobID))).toEqual({
      stdout: "out\n",
      stderr: "err\n",
      exitCode: "0",
      "report/deep/å.txt": "text\n",
    });
    await expect.poll(() => readdirSync(join(agentDirectory, "agent/work"))).toEqual([]);
  });

  test("of a failed task are kept too", async () => {
    const { JobID, Job } = await cluster.api.run(
      wasmJob(SHELL, ["write out/partial so far", "exit 9"], { task: OUT }),
    );
    expect(Job.State).toMatchObject({
      StateType: "Failed",
      Details: { FailureType: "NonZeroExit" },
    });
    expect(await download(await resultOf(JobID))).toMatchObject({
      exitCode: "9",
      "report/partial": "so far\n",
    });
  });

  test("are made from the log alone when the task has no result directory", async () => {
    const { JobID, Executions } = await cluster.api.run(
      wasmJob(SHELL, ["flood 3000000", "warn the end"]),
    );
    expect(Executions.Items[0].RunOutput).toMatchObject({
      StdoutTruncated: true,
      stderr: "the end\n",
      StderrTruncated: false,
    });
    expect(await download(await resultOf(JobID))).toEqual({
      stdout: "x".repeat(3_000_000),
      stderr: "the end\n",
      exitCode: "0",
    });
  });

  test("are left out with the noop publisher, while logs are not", async () => {
    const { JobID } = await cluster.api.run(
      wasmJob(SHELL, ["flood 50000", "write out/a x"], {
        task: { ...OUT, Publisher: { Type: "noop" } },
      }),
    );
    expect(await resultOf(JobID)).toBeUndefined();
    expect(await cluster.api.logs(JobID)).toBe("x".repeat(50_000));
  });

  test("can't be fetched with a changed link", async () => {
    const [a, b] = await Promise.all(
      [1, 2].map(
        async () => new URL(await resultOf((await cluster.api.run(wasmJob(HELLO))).JobID)),
      ),
    );
    for (const path of [
      a.pathname,
      b.pathname + a.search,
      a.pathname + a.search.replace("expires=", "expires=9"),
    ]) {
      expect((await cluster.api.call("GET", path)).status).toBe(403);
    }
  });

  test("large inputs and large output arrive byte for byte", async () => {
    const data = randomBytes(5_000_000);
    const task = { InputSources: [{ Source: inline(data), Target: "/data" }] };
    const { JobID } = await cluster.api.run(wasmJob(SHELL, ["cat data"], { task }));
    expect(
      Buffer.from(await (await cluster.api.fetch(`jobs/${JobID}/logs`)).arrayBuffer()).equals(data),
    ).toBe(true);
  });
});

describe("logs", () => {
  test("can be read while the task runs, and followed to its end with no repeat", async () => {
    const { task, open } = gate(scratch(shared));
    const id = await cluster.api.submit(
      wasmJob(SHELL, ["echo first", "await gate/go", "warn second", "flood 200000"], { task }),
    );
    const followed = cluster.api.logs(id, "?follow=true");
    await expect.poll(() => cluster.api.logs(id)).toBe("first\n");
    open();
    expect(await followed).toBe(`first\nsecond\n${"x".repeat(200_000)}`);
    expect(await cluster.api.logs(id, "?stream=stderr")).toBe("second\n");
    await expect.poll(() => readdirSync(join(cluster.directory, "uploads"))).toEqual([]);
  });

  test("of several partitions come one after another, or for one execution", async () => {
    const { JobID, Executions } = await cluster.api.run(
      wasmJob(SHELL, ["env DUNLIN_PARTITION_INDEX"], { Count: 3 }),
    );
    expect(await cluster.api.logs(JobID, "?follow")).toBe("0\n1\n2\n");
    const { ID } = Executions.Items.find(({ PartitionIndex }) => PartitionIndex === 1);
    expect(await cluster.api.logs(JobID, `?execution_id=${ID.slice(0, 10)}`)).toBe("1\n");
  });

  test("followed for a job that can't run, end empty", async () => {
    const id = await cluster.api.submit(
      wasmJob(HELLO, [], { task: { Resources: { CPU: 99 }, Timeouts: { QueueTimeout: 1 } } }),
    );
    expect(await cluster.api.logs(id, "?follow=true")).toBe("");
    expect(await cluster.api.state(id)).toMatchObject({
      StateType: "Failed",
      Details: { ErrorCode: "QueueTimeout" },
    });
  });
});

describe("stopping", () => {
  test("kills the task, keeps its output, and can be repeated", async () => {
    const id = await cluster.api.submit(wasmJob(SHELL, ["echo working", "sleep 999999"]));
    await expect.poll(() => cluster.api.logs(id)).toBe("working\n");
    const followed = cluster.api.logs(id, "?follow");
    expect(
      (await cluster.api.ok("DELETE", `jobs/${id}`, { reason: "enough" })).EvaluationID,
    ).not.toBe("");
    expect(await cluster.api.state(id)).toEqual({
      StateType: "Stopped",
      Message: "Stopped: enough",
    });
    expect(await followed).toBe("working\n");
    await expect
      .poll(() => cluster.api.executions(id))
      .toMatchObject([{ ComputeState: { Name: "Cancelled" }, RunOutput: { Stdout: "working\n" } }]);
    expect(await cluster.api.ok("DELETE", `jobs/${id}`)).toEqual({ EvaluationID: "" });
  });

  test("is refused for a job that has completed", async () => {
    const { JobID } = await cluster.api.run(wasmJob(HELLO));
    expect(await cluster.api.call("DELETE", `jobs/${JobID}`)).toMatchObject({
      status: 409,
      body: { Message: expect.stringContaining("Completed") },
    });
  });
});

describe("reading", () => {
  async function walk(path) {
    const pages = [];
    let token = "";
    do {
      const page = await cluster.api.get(`${path}&next_token=${token}`);
      pages.push(page.Items);
      token = page.NextToken;
    } while (token);
    return pages;
  }

  test("lists page by page, filtered by namespace and labels, in either order", async () => {
    const ids = [];
    for (let n = 0; n < 7; n++) {
      const Labels = { n, ...(n % 2 === 0 && { even: "yes" }) };
      ids.push((await cluster.api.run(wasmJob(HELLO, [], { Namespace: "paged", Labels }))).JobID);
    }
    const idsOf = async (query) =>
      (await walk(`jobs?namespace=paged&${query}`)).map((page) =>
        page.map(({ ID }) => ids.indexOf(ID)),
      );
    expect(await idsOf("limit=3")).toEqual([[0, 1, 2], [3, 4, 5], [6]]);
    expect(await idsOf("limit=2&labels=even&reverse=True")).toEqual([
      [6, 4],
      [2, 0],
    ]);
    expect(await idsOf("labels=!even&labels=n>1")).toEqual([[3, 5]]);

    await cluster.api.run((await cluster.api.get(`jobs/${ids[0]}`)).Job);
    expect(await idsOf("order_by=modified_at&labels=n in (0,1)")).toEqual([[1, 0]]);
  });

  test("finds a job by the start of its ID", async () => {
    const { JobID } = await cluster.api.run(wasmJob(HELLO));
    for (const short of [JobID.slice(0, 10), JobID.slice(2, 10)])
      expect((await cluster.api.get(`jobs/${short}`)).Job.ID).toBe(JobID);
    expect(await cluster.api.call("GET", "jobs/j-")).toMatchObject({
      status: 400,
      body: { Hint: "Give more of the ID." },
    });
  });

  test("history tells the whole story in order, and has a next page until the job ends", async () => {
    const { task, directory } = gate(scratch(shared));
    const id = await cluster.api.submit(wasmJob(SHELL, ["await gate/go"], { task }));
    await cluster.api.reaches(id, "Running");
    expect((await cluster.api.get(`jobs/${id}/history`)).NextToken).not.toBe("");
    writeFileSync(join(directory, "go"), "");
    await cluster.api.wait(id);

    const events = (await walk(`jobs/${id}/history?limit=2`)).flat();
    expect(events.map(({ SeqNum }) => SeqNum)).toEqual(
      events.map(({ SeqNum }) => SeqNum).sort((a, b) => a - b),
    );
    const statesOf = (type) =>
      events.filter(({ Type }) => Type === type).map(({ Event }) => Event.Details.NewState);
    expect(statesOf("ExecutionLevel")).toEqual([
      "AskedForBid",
      "BidOffered",
      "Assigned",
      "Running",
      "Completed",
    ]);
    expect([...new Set(statesOf("JobLevel"))]).toEqual(["Pending", "Running", "Completed"]);
    expect((await cluster.api.get(`jobs/${id}/history?event_type=execution`)).Items).toHaveLength(
      5,
    );
  });
});
