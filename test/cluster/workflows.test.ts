import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { SWEEP_INTERVAL_MS } from "../../orchestrator/retention/retention.ts";
import { filesIn, gate, runOf, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { movableClock, scratch } from "../support/environment.ts";
import { hostPath, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";
import { LIST, OUT, reader, script, statesOf, WRITES, workflow } from "../support/workflows.ts";

const HOUR = 3_600_000;
const NODE = "process.env.DUNLIN_NODE_ID";
const stdout = (api, id = "report") => api.logs(id, "?stream=stdout&final_output=true");

/** A step that logs each of its runs in a directory, and fails on the nodes that have a file there. */
function flaky(directory, Name, job) {
  const code = `import fs from "node:fs";
    fs.appendFileSync("/d/runs", "${Name} " + ${NODE} + "\\n");
    console.log(${NODE});
    if (fs.existsSync("/d/${Name}-" + ${NODE})) process.exit(3);`;
  return script(Name, code, { task: { InputSources: [hostPath(directory, "/d", true)] }, ...job });
}

async function twoNodes(settings) {
  const directory = scratch();
  const node = { allowedPaths: [`${directory}:rw`] };
  const cluster = await clusterOf({ a: node, b: node }, settings);
  const runs = () => filesIn(directory).runs.trim().split("\n").sort();
  const cli = (args, options) => dunlin([...args, "--api", cluster.api.url], options).done;
  return { cluster, api: cluster.api, directory, runs, cli };
}

describe("a job source", () => {
  test("has a directory for each node or partition, whether the result is short, long, an archive or kept", async () => {
    const { api } = await twoNodes();
    const long = `console.log("x".repeat(100_000))`;
    const keep = { ...OUT, Publisher: { Type: "local", Params: { Keep: true } } };
    for (const [job, expected] of [
      [script("p", `console.log(${NODE})`, { Type: "ops" }), "/in/a/stdout: a\n/in/b/stdout: b\n"],
      [script("p", long), "/in/0/stdout: 100000 characters\n"],
      [script("p", WRITES, { task: OUT }), "/in/0/out/a: wrote\n/in/0/stdout: said\n"],
      [
        script("p", WRITES.replace("wrote", "kept"), { task: keep }),
        "/in/0/out/a: kept\n/in/0/stdout: said\n",
      ],
    ]) {
      await api.run(job);
      expect(stdoutOf(await api.run(reader(undefined, { Job: "p" })))).toBe(expected);
    }
  });

  test("is pinned at submission, and draws later jobs to the node that has it", async () => {
    const { api } = await twoNodes();
    const big = `import fs from "node:fs"; fs.writeFileSync("/out/a", String(Array.from({ length: 9999 }, Math.random)))`;
    const { JobID } = await api.run(script("p", big, { task: OUT }));
    const first = await api.run(reader("r", { Job: "p" }, { Constraints: ["name=b"] }));
    expect(first.Job.Tasks[0].InputSources[0].Source.Params).toEqual({ Job: JobID, Version: 1 });
    await api.run(script("p", "console.log(2)"));
    await api.ok("POST", "jobs/r/rerun", {});
    expect(stdoutOf(await api.wait("r"))).toBe(stdoutOf(first));

    const again = await api.run(reader("again", { Job: "p", Version: 1 }));
    expect(runOf(again)).toMatchObject({ NodeID: "b", Inputs: { FetchedBytes: 0 } });
  });

  test("is refused if the results are not all there, or not in the namespace", async () => {
    const { api } = await twoNodes();
    await api.run(script("failed", "console.log(1); process.exit(1)"));
    await api.run(script("silent", "", { task: { Publisher: { Type: "noop" } } }));
    const { JobID } = await api.run(script("other", "", { Namespace: "theirs" }));
    await api.submit(script("slow", "setTimeout(() => {}, 1e6)"));
    await api.submit(script("cron", "", { Trigger: { Cron: "@yearly" } }));
    for (const [Params, reason] of [
      [{ Job: "failed" }, "failed did not complete"],
      [{ Job: "failed", Version: 2 }, "has no version 2"],
      [{ Job: "failed", Step: "a" }, "has no step"],
      [{ Job: "silent" }, "its publisher is noop"],
      [{ Job: JobID }, "No job has the ID"],
      [{ Job: "slow" }, "has not ended"],
      [{ Job: "cron" }, "runs until it is stopped"],
    ]) {
      const { status, body } = await api.call("POST", "jobs", reader("r", Params));
      expect([status, body.Message]).toEqual([400, expect.stringContaining(reason)]);
    }
    const partial = await api.run(reader("r", { Job: "failed", AllowPartial: true }));
    expect([partial.Job.State.StateType, stdoutOf(partial)]).toEqual(["Completed", ""]);
  });

  test("has every node's result after a rerun on the nodes that failed", async () => {
    const { api, directory, cli } = await twoNodes();
    writeFileSync(join(directory, "p-b"), "");
    await api.run(flaky(directory, "p", { Type: "ops" }));
    rmSync(join(directory, "p-b"));
    expect(await cli(["job", "rerun", "p", "--failed"])).toMatchObject({ stdout: "b: b\n" });
    writeFileSync(join(directory, "list.js"), LIST);
    expect(await cli(["run", join(directory, "list.js"), "-i", "job://p:/in"])).toMatchObject({
      stdout: "/in/a/stdout: a\n/in/b/stdout: b\n",
    });
  });

  test("holds the results back from retention, and a workflow keeps its steps' jobs", async () => {
    const clock = movableClock(SWEEP_INTERVAL_MS);
    const { cluster, api } = await twoNodes({ clock, retention: { ageMs: HOUR } });
    const names = async () => (await api.get("jobs")).Items.map(({ Name }) => Name).sort();
    await api.run(script("p", WRITES, { task: OUT, TTLAfterFinished: "5m" }));
    await api.run(script("unread", ""));
    const last = reader("last", { Job: "p" }, { DependsOn: "first", Constraints: ["name=c"] });
    last.Tasks[0].Timeouts = { QueueTimeout: "100h" };
    await api.submit(workflow([script("first", "console.log(1)"), last]));
    await expect.poll(names).toContain("report@last.1");
    clock.skip(2 * HOUR);
    await expect.poll(names).toEqual(["p", "report", "report@first.1", "report@last.1"]);

    await cluster.addAgent({ name: "c", labels: { name: "c" } });
    await api.reaches("report", "Completed");
    clock.skip(HOUR / 2);
    await expect.poll(names).toEqual(["report", "report@first.1", "report@last.1"]);
    expect(await api.logs("report", "?stream=stdout")).toBe(
      "1\n/in/0/out/a: wrote\n/in/0/stdout: said\n",
    );
    await expect.poll(() => clock.skip(HOUR) || names()).toEqual([]);
    await expect.poll(() => readdirSync(join(cluster.directory, "blobs"))).toEqual([]);
  });
});

describe("a workflow", () => {
  test("runs each step after those that it reads, once for each combination, and saves all results", async () => {
    const { api, cli } = await twoNodes();
    const Matrix = { N: [1, 2], UNIT: ["m/s"] };
    const map = script("map", "console.log(process.env.N, process.env.UNIT)", { Matrix });
    const reply = await api.run(workflow([reader("merge", { Job: "map" }), map]));
    expect(statesOf(reply)).toBe("map Completed, map Completed, merge Completed");
    const merged = "/in/N=1,UNIT=m%2Fs/0/stdout: 1 m/s\n/in/N=2,UNIT=m%2Fs/0/stdout: 2 m/s\n";
    expect(await api.logs("report")).toBe(
      `--- map/N=1,UNIT=m%2Fs ---\n1 m/s\n--- map/N=2,UNIT=m%2Fs ---\n2 m/s\n--- merge ---\n${merged}`,
    );
    expect(await cli(["job", "logs", "report", "--step", "merge"])).toMatchObject({
      stdout: merged,
      stderr: "",
    });
    expect((await cli(["job", "describe", "report"])).stdout).toMatch(/merge +map +Completed +j-/);

    const saved = join(scratch(), "results");
    await cli(["job", "get", "report", "--output-dir", saved]);
    expect(filesIn(saved)).toMatchObject({
      "map/N=1,UNIT=m%2Fs/0/stdout": "1 m/s\n",
      "map/N=2,UNIT=m%2Fs/0/stdout": "2 m/s\n",
      "merge/0/stdout": merged,
    });
    expect(stdoutOf(await api.run(reader(undefined, { Job: "report", Step: "map" })))).toBe(merged);
    expect((await api.ok("POST", "jobs/diff", reply.Job)).Diff).toBe("");
  });

  test("skips what depends on a failure, and goes on from it without repeating what completed", async () => {
    const { api, directory, runs } = await twoNodes();
    writeFileSync(join(directory, "map-b"), "");
    const failed = await api.run(
      workflow([
        flaky(directory, "first", { Constraints: ["name=a"] }),
        flaky(directory, "map", { Type: "ops", DependsOn: ["first"] }),
        reader("merge", { Job: "map" }),
        script("after", "", { DependsOn: ["merge"] }),
        reader("partial", { Job: "map" }, { AllowPartial: true }),
      ]),
    );
    expect(statesOf(failed)).toBe(
      "first Completed, map Failed, merge Skipped, after Skipped, partial Completed",
    );
    expect(failed.Job.State).toMatchObject({
      StateType: "Failed",
      Message: "Step map failed: 1 of 2 nodes completed, 1 failed. 2 steps did not run",
    });
    expect(await stdout(api)).toBe("/in/a/stdout: a\n");

    rmSync(join(directory, "map-b"));
    await api.ok("POST", "jobs/report/rerun", { OnlyFailed: true });
    expect((await api.wait("report")).Job.State.StateType).toBe("Completed");
    expect(runs()).toEqual(["first a", "map a", "map b", "map b"]);
    expect(await api.logs("report", "?step=map")).toBe("a: a\nb: b\n");
    for (const step of ["merge", "partial"])
      expect(await api.logs("report", `?step=${step}`)).toBe("/in/a/stdout: a\n/in/b/stdout: b\n");
  });

  test("is stopped, or replaced by a new version, as a whole", async () => {
    const door = gate();
    const { api } = await clusterOf({ pi: { allowedPaths: [`${door.directory}:rw`] } });
    const waits = wasmJob(SHELL, ["await gate/go"], { Name: "waits", task: door.task });
    const steps = (code) => [waits, script("then", code, { DependsOn: "waits" })];
    await api.submit(workflow(steps("1")));
    await api.submit(workflow(steps("2")));
    await api.reaches("report@waits.1", "Stopped");
    await api.ok("DELETE", "jobs/report");
    await api.reaches("report@waits.2", "Stopped");
    expect(statesOf(await api.get("jobs/report"))).toBe("waits Stopped, then Skipped");
  });

  test("is fired as a whole by a schedule", async () => {
    const { api } = await clusterOf({ pi: {} });
    const steps = [
      script("time", "console.log(process.env.TRIGGER_TIME)"),
      reader("last", { Job: "time" }),
    ];
    await api.submit(workflow(steps, { Trigger: { Cron: "* * * * * *" } }));
    const results = async () => (await api.get("jobs/report/results")).Items;
    await expect.poll(async () => (await results())[0]?.Directory).toBe("last/0");
    const [{ JobID, Time }] = await results();
    expect(await api.logs(JobID)).toBe(`/in/0/stdout: ${Time}\n`);
  });

  test("is what --then makes, and it prints only the last step's output", async () => {
    const { cli } = await twoNodes();
    const cwd = scratch();
    writeFileSync(
      join(cwd, "map.js"),
      `console.log(${NODE}); if (process.argv[2] === ${NODE}) throw new Error("no")`,
    );
    writeFileSync(join(cwd, "reduce.js"), LIST);
    const run = (...args) =>
      cli(["run", "map.js", "--all", "--then", "reduce.js", ...args], { cwd });
    expect(await run()).toMatchObject({
      code: 0,
      stdout: "/in/a/stdout: a\n/in/b/stdout: b\n",
      stderr: "",
    });
    expect(await run("b")).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining("Step reduce: Skipped"),
    });
    expect(await run("b", "--allow-partial")).toMatchObject({
      code: 0,
      stdout: "/in/a/stdout: a\n",
      stderr: expect.stringContaining("Step map: Failed: 1 of 2 nodes completed"),
    });
    expect((await run("--dry-run")).stdout).toMatch(/Step map: It would.*Step reduce: It would/s);
  });

  test("from --then may read a job that has a program's name, and shows a failed step's hint", async () => {
    const { api, cli } = await twoNodes();
    const cwd = scratch();
    writeFileSync(join(cwd, "list.js"), LIST);
    writeFileSync(join(cwd, "fail.js"), "process.exit(1)");
    await api.run(script("list", "console.log(1)"));
    const run = (then) => cli(["run", "list.js", "-i", "job://list:/in", "--then", then], { cwd });
    expect(await run("list.js")).toMatchObject({
      code: 0,
      stdout: "/in/0/stdout: /in/0/stdout: 1\n",
    });
    expect((await run("fail.js")).stderr).toContain("list it in AllowedExitCodes");
  });

  test("has the log of each task and each execution of its steps", async () => {
    const { api, cli } = await twoNodes();
    const both = script("both", "console.log('main')");
    const [task] = script("", "console.log('prepared')").Tasks;
    both.Tasks.push({ ...task, Name: "prepare", Lifecycle: "prestart" });
    await api.run(workflow([script("alone", "console.log('alone')"), both]));
    expect(await api.logs("report", "?task=prepare")).toBe("--- both ---\nprepared\n");
    expect(await api.logs("report", "?step=both&task=prepare")).toBe("prepared\n");
    expect(
      await cli(["job", "logs", "report", "--step", "alone", "--task", "prepare"]),
    ).toMatchObject({
      code: 66,
      stderr: expect.stringContaining('The step alone has no task "prepare"'),
    });
    const [, { ExecutionID }] = (await api.get("jobs/report/results")).Items;
    expect(await api.logs("report", `?execution_id=${ExecutionID}`)).toBe("main\n");
    expect(await api.logs("report", `?execution_id=${ExecutionID}&task=prepare`)).toBe(
      "prepared\n",
    );
  });

  test("keeps the steps that a rerun took over for as long as that version", async () => {
    const clock = movableClock(SWEEP_INTERVAL_MS);
    const { api, directory } = await twoNodes({ clock, retention: { ageMs: HOUR } });
    const names = async () => (await api.get("jobs")).Items.map(({ Name }) => Name).sort();
    writeFileSync(join(directory, "last-a"), "");
    const last = flaky(directory, "last", { Constraints: ["name=a"], DependsOn: "first" });
    await api.run(workflow([script("first", "console.log(1)"), last]));
    rmSync(join(directory, "last-a"));
    clock.skip(HOUR * 0.75);
    await api.ok("POST", "jobs/report/rerun", { OnlyFailed: true });
    await api.wait("report");
    clock.skip(HOUR * 0.3);
    await expect
      .poll(() => clock.skip(HOUR / 200) || names())
      .toEqual(["report", "report@first.1", "report@last.2"]);
    expect(await api.logs("report", "?stream=stdout")).toBe("1\na\n");
    await expect.poll(() => clock.skip(HOUR) || names()).toEqual([]);
  });

  test("keeps its steps' names when those of a removed namesake are removed", async () => {
    const clock = movableClock(SWEEP_INTERVAL_MS);
    const { api } = await twoNodes({ clock });
    const names = async () => (await api.get("jobs")).Items.map(({ Name }) => Name).sort();
    await api.run(workflow([script("only", "console.log(1)")], { TTLAfterFinished: "5m" }));
    const holder = reader("holder", { Job: "report" }, { Constraints: ["name=c"] });
    holder.Tasks[0].Timeouts = { QueueTimeout: "100h" };
    await api.submit(holder);
    clock.skip(HOUR);
    await expect.poll(names).toEqual(["holder", "report@only.1"]);
    await api.run(workflow([script("only", "console.log(2)")]));
    await api.ok("DELETE", "jobs/holder");
    await expect
      .poll(() => clock.skip(HOUR) || names())
      .toEqual(["holder", "report", "report@only.1"]);
    expect(await api.logs("report@only.1")).toBe("2\n");
  });

  test("may have 64 steps, each of which has a job's size limit", async () => {
    const { api } = await clusterOf({});
    const chain = Array.from({ length: 63 }, (_, at) => reader(`s${at + 1}`, { Job: `s${at}` }));
    const validate = (steps) => api.call("POST", "jobs/validate", workflow(steps));
    expect((await validate([script("s0", ""), ...chain])).status).toBe(200);
    const sized = (Name, count) => {
      const Env = Object.fromEntries(
        Array.from({ length: count }, (_, at) => [`V${at}`, "x".repeat(2000)]),
      );
      return script(Name, "", { task: { Env } });
    };
    for (const [steps, reason] of [
      [[sized("a", 1), sized("b", 35)], "the step b is"],
      [[..."abcde"].map((name) => sized(name, 30)), "the workflow is"],
    ]) {
      const { status, body } = await validate(steps);
      expect([status, body.Message]).toEqual([413, expect.stringContaining(reason)]);
    }
  });

  test("never runs one step's file for another's of the same name", async () => {
    const { api } = await twoNodes();
    const step = (Name) =>
      script(Name, "", {
        task: { Engine: { Type: "javascript", Params: { File: `${Name}/main.js` } } },
      });
    const post = (fields) => {
      const body = new FormData();
      body.append("job", JSON.stringify(workflow([step("p"), step("q")])));
      for (const field of fields)
        body.append(field, new Blob([`console.log("${field}")`]), "main.js");
      return fetch(`${api.url}/api/v1/orchestrator/jobs?wait=30s`, { method: "POST", body });
    };
    for (const fields of [["file"], ["file", "file"], ["p/main.js"]])
      expect((await (await post(fields)).json()).Message).toContain("can't tell apart");
    await (await post(["p/main.js", "q/main.js"])).json();
    expect(await stdout(api)).toBe("p/main.js\nq/main.js\n");
  });

  test("that has completed goes on with the nodes that a step skipped", async () => {
    const { cluster, api, directory, runs, cli } = await twoNodes();
    const declining = await cluster.addAgent({ name: "c" });
    const map = flaky(directory, "map", { Type: "ops", Constraints: ["name!=b"] });
    await api.run(workflow([map, reader("merge", { Job: "map" })]));
    expect(await stdout(api)).toBe("/in/a/stdout: a\n");
    await cluster.restart(declining, { name: "c", allowedPaths: [`${directory}:rw`] });
    expect(await cli(["job", "rerun", "--failed", "report"])).toMatchObject({
      code: 0,
      stdout: "/in/a/stdout: a\n/in/c/stdout: c\n",
    });
    expect(runs()).toEqual(["map a", "map c"]);
    const again = await api.call("POST", "jobs/report/rerun", { OnlyFailed: true });
    expect(again.body.Message).toContain("no step that failed or was skipped");
  });

  test("with a mistake in its steps is refused", async () => {
    const { api } = await clusterOf({});
    const step = (Name, job) => script(Name, "", job);
    const noop = { task: { Publisher: { Type: "noop" } } };
    const values = Array.from({ length: 17 }, (_, index) => index);
    const toS3 = (Key, Encoding, job) =>
      step("a", {
        task: { Publisher: { Type: "s3", Params: { Bucket: "results", Key, Encoding } } },
        ...job,
      });
    const readsA = reader("b", { Job: "a" });
    for (const [job, reason] of [
      [
        workflow([toS3("one.tar.gz", "gzip", { Matrix: { A: [1, 2] } })]),
        "would replace another's",
      ],
      [workflow([toS3("one.tar.gz", "gzip"), readsA]), "would share their S3 key"],
      [workflow([toS3("all", "plain"), readsA]), "would share their S3 key"],
      [workflow([toS3("{jobID}", "plain", { Type: "ops" }), readsA]), "would share their S3 key"],
      [
        workflow([step("a", { DependsOn: "b" }), reader("b", { Job: "a" })]),
        "cycle: a needs b needs a",
      ],
      [workflow([step("a", { DependsOn: "a" })]), "cycle: a needs a"],
      [workflow([step("a", { DependsOn: "c" })]), "Steps[0].DependsOn: no step is named c"],
      [workflow([step("filter"), reader("b", { Job: "fliter" })]), "Did you mean the step filter"],
      [workflow([step("a"), step("a")]), "two steps are named a"],
      [workflow([step("a", noop), reader("b", { Job: "a" })]), "stores no results"],
      [workflow([step("a", { Type: "daemon" })]), "Steps[0].Type: a step must be a job that ends"],
      [workflow([step("a", { Type: "ops", Count: 2 })]), "Steps[0].Count"],
      [workflow([step("a", { Namespace: "theirs" })]), "in its workflow's namespace"],
      [workflow([step("a", { Matrix: { A: values, B: values } })]), "more than 256 runs"],
      [workflow([step("a", { Matrix: { A: ["secret:absent"] } })]), "has no secret"],
      [workflow([step("a")], { Count: 2 }), "Count: a workflow has no tasks of its own"],
      [workflow(undefined), "Steps: is missing"],
      [{ ...step("a"), Steps: [step("b")] }, "Steps: is for a workflow"],
    ]) {
      const { status, body } = await api.call("POST", "jobs", job);
      expect([status, JSON.stringify(body)]).toEqual([400, expect.stringContaining(reason)]);
    }
  });
});
