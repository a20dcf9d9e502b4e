import { readdirSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { MiB } from "../../core/base/units.ts";
import { download, failureOf, gate, runOf } from "../support/api.ts";
import { clusterOf, useCluster } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { hostPath, inline } from "../support/guests.ts";
import { webServer } from "../support/servers.ts";
import { endsOf, scriptTask, shellTask, taskNamed } from "../support/tasks.ts";

const FOREVER = "sleep 999999";
const RESULTS = { ResultPaths: [{ Name: "out", Path: "/out" }] };
const OUTCOME = `const { DUNLIN_OUTCOME, DUNLIN_FAILED_TASK, DUNLIN_EXIT_CODE } = process.env;
  console.log([DUNLIN_OUTCOME, DUNLIN_FAILED_TASK, DUNLIN_EXIT_CODE].join());`;

const batch = (Tasks, fields) => ({ Type: "batch", Tasks, ...fields });
const logOf = (api, id, task) => api.logs(id, `?task=${task}`);
const resultOf = async (api, id) =>
  download((await api.get(`jobs/${id}/results`)).Items[0].Params.URL);

describe("on one node", () => {
  const doors = scratch();
  const cluster = useCluster({
    name: "pi",
    allowedPaths: [`${doors}:rw`],
    network: "all",
    allowedAddresses: ["127.0.0.1"],
  });

  test("tasks run in their order, share a directory and the results, and have their own logs", async () => {
    const { api } = cluster;
    const reply = await api.run(
      batch([
        shellTask("prestart-1", ["append shared/order one", "echo first"]),
        scriptTask(
          "poststop",
          `fs.writeFileSync("/out/order", fs.readFileSync("/shared/order")); ${OUTCOME}`,
        ),
        shellTask("sidecar", ["append shared/order side", "warn up", "write shared/up 1", FOREVER]),
        shellTask(
          "main",
          ["await shared/up", "append shared/order main", "write out/own 1", "echo done"],
          RESULTS,
        ),
        shellTask("prestart-2", ["append shared/order two", "ls shared"]),
      ]),
    );
    const id = reply.JobID;
    expect(reply.Job.State.StateType).toBe("Completed");
    expect(await resultOf(api, id)).toEqual({
      "out/order": "one\ntwo\nside\nmain\n",
      "out/own": "1\n",
      stdout: "done\n",
      stderr: "",
      exitCode: "0",
    });
    expect(runOf(reply).RunOutput).toMatchObject({ Stdout: "done\n", stderr: "", ExitCode: 0 });
    expect(endsOf(reply)).toEqual({
      main: "Completed",
      "prestart-1": "Completed",
      "prestart-2": "Completed",
      sidecar: "Stopped",
      poststop: "Completed",
    });
    const logs = ["main", "prestart-1", "sidecar", "poststop"].map((each) => logOf(api, id, each));
    expect(await Promise.all(logs)).toEqual(["done\n", "first\n", "up\n", "succeeded,,0\n"]);
    expect(await api.logs(id)).toBe("done\n");
    expect(await api.logs(id, "?task=sidecar&stream=stdout")).toBe("");
    expect(await api.call("GET", `jobs/${id}/logs?task=sidecr`)).toMatchObject({
      status: 404,
      body: { Hint: expect.stringContaining("sidecar") },
    });
    await expect
      .poll(() => readdirSync(join(cluster.devices[0].directory, "agent/work")))
      .toEqual([]);
  });

  const TIMEOUT = { Timeouts: { ExecutionTimeout: 1 } };
  test.for([
    {
      prestart: ["exit 3"],
      Message: "The prestart task prestart exited with code 3",
      Hint: "dunlin job logs --task prestart",
      ends: { prestart: "Failed", sidecar: "Skipped", main: "Skipped" },
      outcome: "failed,prestart,",
    },
    {
      main: ["exit 4"],
      Message: "The main task main exited with code 4",
      ends: { sidecar: "Stopped", main: "Failed" },
      outcome: "failed,main,4",
    },
    {
      main: [FOREVER],
      fields: TIMEOUT,
      Message: "The main task main was killed at its time limit of 1s",
      ends: { sidecar: "Stopped", main: "Failed" },
      outcome: "failed,main,",
    },
    {
      main: [FOREVER],
      sidecar: ["exit 5"],
      Message: "The sidecar task sidecar exited with code 5",
      ends: { sidecar: "Failed", main: "Stopped" },
      outcome: "failed,sidecar,",
    },
    {
      poststop: ["exit 6"],
      Message: "The poststop task poststop-1 exited with code 6",
      ends: { main: "Completed", "poststop-1": "Failed" },
      outcome: "succeeded,,0",
    },
    {
      main: ["exit 7"],
      poststop: ["exit 8"],
      Message: "The main task main exited with code 7",
      ends: { main: "Failed", "poststop-1": "Failed" },
      outcome: "failed,main,7",
    },
  ])("every poststop task runs, and the result is published, after: $Message", async (each) => {
    const { prestart = [], main = [], sidecar = [FOREVER], poststop = [], Hint = "" } = each;
    const { api } = cluster;
    const reply = await api.run(
      batch([
        shellTask("prestart", prestart),
        shellTask("main", main, { ...RESULTS, ...each.fields }),
        shellTask("sidecar", sidecar),
        shellTask("poststop-1", poststop),
        scriptTask("poststop-2", `fs.writeFileSync("/out/last", "yes"); ${OUTCOME}`),
      ]),
    );
    expect(reply.Job.State.StateType).toBe("Failed");
    expect(failureOf(reply)).toMatchObject({
      Message: expect.stringContaining(each.Message),
      Hint: expect.stringContaining(Hint),
    });
    expect(endsOf(reply)).toMatchObject({ ...each.ends, "poststop-2": "Completed" });
    expect(await logOf(api, reply.JobID, "poststop-2")).toBe(`${each.outcome}\n`);
    expect(await download(runOf(reply).PublishedResult.Params.URL)).toMatchObject({
      "out/last": "yes",
    });
  });

  test("a sidecar that succeeds leaves the main task running", async () => {
    const { api } = cluster;
    const door = gate(doors);
    const id = await api.submit(
      batch([shellTask("main", ["await gate/alone"], door.task), shellTask("sidecar", [])]),
    );
    const history = async () => JSON.stringify(await api.get(`jobs/${id}/history`));
    await expect.poll(history).toContain("The sidecar task sidecar has ended");
    door.open("alone");
    expect(endsOf(await api.wait(id))).toEqual({ main: "Completed", sidecar: "Completed" });
  });

  test("after a stop, poststop tasks have the grace period in all", async () => {
    const { api } = cluster;
    const id = await api.submit(
      batch(
        [
          shellTask("main", ["echo up", FOREVER]),
          scriptTask("poststop-1", OUTCOME),
          shellTask("poststop-2", [FOREVER]),
          shellTask("poststop-3", []),
        ],
        { GracePeriod: "3s" },
      ),
    );
    await expect.poll(() => api.logs(id)).toBe("up\n");
    await api.ok("DELETE", `jobs/${id}`);
    await expect.poll(async () => runOf(await api.wait(id)).Tasks).toBeDefined();
    expect(endsOf(await api.wait(id))).toEqual({
      main: "Stopped",
      "poststop-1": "Completed",
      "poststop-2": "Stopped",
      "poststop-3": "Skipped",
    });
    expect(await logOf(api, id, "poststop-1")).toBe("stopped,,\n");
  });

  test("each task has only its own variables, inputs, standard input and network", async () => {
    const { api } = cluster;
    await api.ok("PUT", "secrets/key", "hunter2");
    const site = await webServer((_, response) => response.end("reached"));
    const look = `const reply = await fetch("${site.url}").then((r) => r.text(), () => "denied");
      const { KEY = "none", DUNLIN_TASK_NAME } = process.env;
      const size = fs.existsSync("/in") ? fs.statSync("/in").size : 0;
      console.log(DUNLIN_TASK_NAME, KEY, KEY.length, size, fs.readFileSync(0, "utf8"), reply);`;
    const reply = await api.run(
      batch([
        scriptTask("prestart", `${look} fs.writeFileSync("/shared/key", KEY);`, {
          Env: { KEY: "secret:key" },
          InputSources: [{ Source: inline(Buffer.alloc(50_000)), Target: "/in" }],
          Stdin: { Text: "typed" },
          Network: { Type: "HTTP", Domains: [new URL(site.url).host] },
        }),
        scriptTask("main", look),
        shellTask("poststop", ["cat shared/key"]),
      ]),
    );
    const logs = ["prestart", "main", "poststop"].map((task) => logOf(api, reply.JobID, task));
    expect(await Promise.all(logs)).toEqual([
      "prestart *** 7 50000 typed reached\n",
      "main none 4 0  denied\n",
      "***",
    ]);
    expect(site.seen).toHaveLength(1);
    expect(runOf(reply).Egress.Hosts).toMatchObject([{ Connections: 1, Denials: 1 }]);
  });

  test("each task has its own limits, and a missing input names its task", async () => {
    const { api } = cluster;
    const fill = (name) => `fs.writeFileSync("/out/${name}", Buffer.alloc(${2 * MiB}));`;
    const small = { Resources: { Disk: "1MiB" } };
    const reply = await api.run(
      batch([
        scriptTask("main", "", { ...RESULTS, ...small }),
        scriptTask("poststop-1", fill("a")),
        scriptTask("poststop-2", fill("b"), small),
      ]),
    );
    expect(failureOf(reply)).toMatchObject({
      ErrorCode: "DiskLimit",
      Message: expect.stringContaining("The poststop task poststop-2 wrote more"),
    });
    const files = await download(runOf(reply).PublishedResult.Params.URL);
    expect(files["out/a"]).toHaveLength(2 * MiB);

    const site = await webServer((request, response) =>
      response.writeHead(request.method === "HEAD" ? 200 : 404).end(),
    );
    const InputSources = [
      { Source: { Type: "urlDownload", Params: { URL: site.url } }, Target: "/in" },
    ];
    const missing = await api.run(
      batch([shellTask("main", ["echo ran"]), shellTask("poststop", [], { InputSources })]),
    );
    expect(failureOf(missing).Message).toMatch(/The poststop task poststop failed: .*404/);
    expect(await api.logs(missing.JobID)).toBe("");
  });

  test.for(["batch", "service"])(
    "long logs of a %s job stay apart, live and stored",
    async (Type) => {
      const { api } = cluster;
      const print = (letter) =>
        `for (let i = 0; i < 30; i++) fs.writeSync(1, "${letter}".repeat(49_999) + "\\n");
       await new Promise((resolve) => setTimeout(resolve, 1e8));`;
      const id = await api.submit({
        Type,
        Tasks: [scriptTask("main", print("m")), scriptTask("sidecar", print("s"))],
      });
      await expect.poll(() => api.executions(id)).toHaveLength(1);
      const [{ ID }] = await api.executions(id);
      const isWhole = async (task, letter) =>
        (await api.logs(id, `?execution_id=${ID}&task=${task}`)) ===
        `${letter.repeat(49_999)}\n`.repeat(30);
      const both = () => Promise.all([isWhole("main", "m"), isWhole("sidecar", "s")]);
      await expect.poll(both).toEqual([true, true]);
      await api.ok("DELETE", `jobs/${id}`);
      await expect.poll(async () => (await api.executions(id))[0].Tasks).toBeDefined();
      expect(await both()).toEqual([true, true]);
    },
  );

  test("each partition, and each run of a cron job, has all of the tasks", async () => {
    const { api } = cluster;
    const Tasks = [
      shellTask("prestart", ["append shared/x once"]),
      shellTask("main", ["cat shared/x"]),
    ];
    const reply = await api.run(batch(Tasks, { Count: 2 }));
    expect(await api.logs(reply.JobID)).toBe("once\nonce\n");

    const door = gate(doors);
    const last = shellTask("poststop", ["write gate/fired 1"], door.task);
    const id = await api.submit(batch([...Tasks, last], { Trigger: { Cron: "* * * * * *" } }));
    await expect.poll(door.files).toHaveProperty("fired");
    await api.ok("DELETE", `jobs/${id}`);
  });

  test("a version whose main task has failed does not become healthy during its poststop task", async () => {
    const { api } = cluster;
    const version = (...Tasks) => ({
      Name: "slow",
      Type: "service",
      Update: { HealthyAfter: "2s" },
      Tasks,
    });
    await api.submit(version(shellTask("main", [FOREVER])));
    await api.reaches("slow", "Running");
    await api.submit(version(shellTask("main", ["exit 1"]), shellTask("poststop", ["sleep 2500"])));
    await expect
      .poll(async () => (await api.get("jobs/slow/rollout")).Reverted)
      .toContain("The main task main exited with code 1");
    expect(JSON.stringify(await api.get("jobs/slow/history?job_version=2"))).not.toMatch(
      /"Healthy|is healthy/i,
    );
    await api.ok("DELETE", "jobs/slow");
  });

  test("a rollout waits for the old poststop task, and goes back when a new sidecar fails", async () => {
    const { api } = cluster;
    const door = gate(doors);
    const note = (Name, text, ...more) =>
      shellTask(Name, [`append gate/app ${text}`, ...more], door.task);
    const version = (name, ...Tasks) => ({
      Name: "app",
      Type: "daemon",
      Update: { HealthyAfter: "1h" },
      Tasks: [
        ...Tasks,
        note("prestart", `start-${name}`),
        note("poststop", `stop-${name}`),
        shellTask("main", [FOREVER]),
      ],
    });
    await api.submit(version("one"));
    await expect.poll(() => door.files().app).toBe("start-one\n");
    await api.submit(version("two", shellTask("sidecar", ["echo broken", "exit 1"])));
    await expect
      .poll(async () => (await api.get("jobs/app/rollout")).Reverted)
      .toContain("The sidecar task sidecar exited with code 1");
    await expect
      .poll(() => door.files().app)
      .toBe("start-one\nstop-one\nstart-two\nstop-two\nstart-one\n");
    expect(await api.logs("app", "?job_version=2&task=sidecar")).toContain("broken\n");
    await api.ok("DELETE", "jobs/app");
  });
});

test("a node takes a job only if it may run every task", async () => {
  const [allowed, questions] = [scratch(), []];
  const probe = await webServer(async (request, response) => {
    const { spec, Job } = await json(request);
    questions.push([spec.Name, Job.Tasks[0].Name]);
    response.writeHead(spec.Lifecycle ? 403 : 200).end();
  });
  const able = { allowedPaths: [allowed], network: "all", hostVariables: { SITE: "oslo" } };
  const { api } = await clusterOf({
    able,
    offline: { ...able, network: "none" },
    closed: { ...able, allowedPaths: [scratch()] },
    secretive: { ...able, hostVariables: {} },
    small: { ...able, cpu: 1 },
    wary: { ...able, holdBids: "networked" },
    probed: { ...able, probeHttp: probe.url },
  });
  const Resources = { CPU: "0.6" };
  const Tasks = [
    shellTask("main", [], { Resources }),
    shellTask("prestart", [], { InputSources: [hostPath(allowed, "/in")] }),
    shellTask("sidecar", [], { Network: { Type: "Full" }, Resources }),
    shellTask("poststop", [], { Env: { SITE: "env:SITE" } }),
  ];
  const reasonsFor = async (tasks) =>
    Object.fromEntries(
      (await api.ok("POST", "jobs/plan", batch(tasks))).Items.map((row) => [
        row.NodeID,
        row.Reason,
      ]),
    );
  expect(await reasonsFor(Tasks)).toEqual({
    able: "",
    offline: expect.stringContaining("--allow-network"),
    closed: expect.stringContaining(`does not allow reading ${allowed}`),
    secretive: expect.stringContaining("--allow-env SITE"),
    small: expect.stringContaining("needs 1.2 CPU"),
    wary: expect.stringContaining("would hold its bid"),
    probed: expect.stringContaining("status 403"),
  });
  expect(questions.sort()).toEqual(Tasks.map(({ Name }) => [Name, Name]).sort());
  const container = taskNamed("poststop", { Type: "docker", Params: { Image: "box" } });
  expect((await reasonsFor([Tasks[0], container])).able).toContain('has no engine "docker"');
});

describe("when the agent restarts", () => {
  const STAGES = ["prestart", "main", "poststop"];

  async function interruptedIn(stage, fields) {
    const door = gate();
    const options = { allowedPaths: [`${door.directory}:rw`] };
    const cluster = await clusterOf({ pi: options });
    const Tasks = STAGES.map((name) => {
      const pause = name === stage ? ["await gate/go"] : [];
      const notes = [`append shared/log ${name}`, `append gate/log ${name}`];
      return shellTask(name, [...notes, ...pause, "cat shared/log"], door.task);
    });
    const id = await cluster.api.submit(batch(Tasks, fields));
    await expect.poll(() => door.files().log).toContain(stage);
    await cluster.nodes.pi.close();
    door.open();
    await cluster.addAgent({ directory: cluster.nodes.pi.directory, ...options });
    const reply = await cluster.api.wait(id);
    return { api: cluster.api, id, reply, started: door.files().log.trim().split("\n") };
  }

  test.for(STAGES)("during %s, a new run starts from the first task", async (stage) => {
    const { api, id, reply, started } = await interruptedIn(stage, { Retry: { Attempts: 1 } });
    expect(runOf(reply)).toMatchObject({ Run: 2, ComputeState: { Name: "Completed" } });
    expect(started).toEqual([...STAGES.slice(0, STAGES.indexOf(stage) + 1), ...STAGES]);
    expect(await logOf(api, id, "poststop")).toBe("prestart\nmain\npoststop\n");
  });

  test("no task of a job that runs at most once starts again", async () => {
    const { reply, started } = await interruptedIn("poststop", {});
    expect(failureOf(reply).ErrorCode).toBe("Interrupted");
    expect(started).toEqual(STAGES);
  });
});
