import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { HOLLOW_NODE } from "../support/bundles.ts";
import { contractAt } from "../support/contract.ts";
import { scratch } from "../support/environment.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";
import { handlerJob } from "../support/handlers.ts";
import { dunlin, fixedPorts, serve } from "../support/processes.ts";
import { hollowInterpreter } from "../support/python.ts";
import { tapOn } from "../support/servers.ts";
import { spoolJob, spoolOf } from "../support/spool.ts";
import { namingService } from "../support/tunnels.ts";

/** Routes that are another client's way to what a command does. */
const FOR_OTHERS = {
  runModule: "curl's form of `dunlin run`",
  submitBatch: "a program's form of `dunlin job run` on a file of many jobs",
  getHealth: "a supervisor's form of `dunlin status`",
  getJobSchema: "an editor's form of `dunlin job schema`, which needs no orchestrator",
  listLoginMethods: "for Bacalhau's CLI; ours has tokens",
  logIn: "for Bacalhau's CLI; ours has tokens",
};

test("every route is reached by a command, and each command answers in JSON", {
  timeout: 400_000,
}, async () => {
  const spool = spoolOf({ photo: "1" });
  const flags = ["--name", "pi", "--hold-bids", "networked", "--allow-network"];
  flags.push("--allow-path", `${spool}:rw`, "--allow-forward", "80");
  const { api } = await serve(["up", "--data-dir", scratch(), ...(await fixedPorts()), ...flags]);
  const tap = await tapOn(api.url);
  const cwd = scratch();
  const start = (words, input) =>
    dunlin(words.split(" "), { cwd, input, env: { DUNLIN_API: tap.url } });
  async function text(words, input) {
    const { code, stdout, stderr } = await start(words, input).done;
    expect(code, `${words}: ${stderr}`).toBe(0);
    return stdout;
  }
  const json = async (words, input) => JSON.parse(await text(`${words} -o json`, input));
  const save = (job) => writeFileSync(join(cwd, "job.json"), JSON.stringify(job));

  save(wasmJob(HELLO, ["a"], { Name: "once" }));
  expect(await json("job validate --online job.json")).toMatchObject([{ Jobs: 1 }]);
  expect(await json("job plan job.json")).toMatchObject({ Items: [{ NodeID: "pi" }] });
  const { Job } = await json("job run job.json");
  expect(Job.State.StateType).toBe("Completed");
  save(wasmJob(HELLO, ["b"], { Name: "once" }));
  expect((await json("job compare job.json")).Diff).toMatch(/^-.*a.*\n\+.*b/m);
  expect(await json("job list")).toMatchObject([{ ID: Job.ID }]);
  expect(await json(`job describe ${Job.ID.slice(0, 6)}`)).toMatchObject({ Job: { Name: "once" } });
  for (const listing of ["executions", "results", "nodes"])
    expect(await json(`job ${listing} once`)).toMatchObject([{ NodeID: "pi" }]);
  expect((await json("job history once"))[0].Event.Message).toMatch(/^Submitted/);
  expect(await text("job logs once")).toBe("Hello, a!\n");
  expect(await json("job get once")).toMatchObject({ Saved: 1 });
  await api.run(spoolJob(spool, { Type: "batch", Trigger: undefined }));
  expect(await json("job undownloaded")).toMatchObject([{ Name: "spool", Count: 1 }]);
  expect(await json("job get spool")).toMatchObject({ Saved: 1 });
  expect(await json("job discard-results spool")).toMatchObject({ Count: 0 });
  expect(await json("job rerun once")).toMatchObject({ Job: { Version: 2 } });
  writeFileSync(join(cwd, "large"), Buffer.alloc(2 ** 21));
  expect(await json("run copy --upload large --dry-run")).toMatchObject({ Items: [{}] });
  expect(await json("run copy --upload large --detach")).toMatchObject({ JobVersion: 1 });
  expect(await json("query VALUES(1)")).toMatchObject({ Rows: [["pi", 1]] });
  expect(await json("job schema")).toEqual(await api.get("/api/v1/job.schema.json"));

  const applied = (...names) =>
    [{ Type: "apply-set", Name: "set" }, ...names.map((Name) => wasmJob(HELLO, [], { Name }))]
      .map((document) => JSON.stringify(document))
      .join("\n---\n");
  expect((await json("apply -", applied("kept", "pruned"))).Items).toHaveLength(2);
  expect((await json("apply - --prune", applied("kept"))).Items[1]).toMatchObject({
    Applied: true,
  });
  expect((await json("diff -", applied("kept"))).Items).toMatchObject([{ Action: "unchanged" }]);

  await api.submit(wasmJob(HELLO, [], { Name: "held", task: { Network: { Type: "Full" } } }));
  await expect.poll(async () => (await api.get("bids")).Items).toHaveLength(1);
  expect(await json("job held")).toMatchObject([{ NodeID: "pi" }]);
  expect(await json("job approve held")).toMatchObject([{ NodeID: "pi" }]);

  const app = (ms) =>
    wasmJob(SHELL, [`sleep ${ms}`], {
      Name: "app",
      Type: "daemon",
      Update: { HealthyAfter: "1h" },
    });
  await api.reaches(await api.submit(app(1111111)), "Running");
  await api.submit(app(2222222));
  expect(await json("rollout status app")).toMatchObject({ Version: 2 });
  expect((await json("rollout pause app")).Rollout).toHaveProperty("PausedBecause");
  expect(await json("job versions app")).toHaveLength(2);
  expect(await json("job diff app")).toMatchObject({ From: 1, To: 2 });
  expect(await json("job revert app")).toMatchObject({ JobVersion: 3 });
  expect(await json("job stop app")).toHaveProperty("EvaluationID");
  await api.submit(wasmJob(HELLO, [], { Name: "yearly", Trigger: { Cron: "0 0 1 1 *" } }));
  expect(await json("job trigger yearly")).toMatchObject([{ Runs: 0 }]);
  const Trigger = { Cron: "0 0 1 1 *" };
  await api.submit(wasmJob(HELLO, [], { Name: "each", Type: "daemon", Trigger }));
  expect(await json("job failed each")).toEqual([]);
  for (const action of ["replay", "discard-failed"])
    expect(await json(`job ${action} each`)).toEqual({ Items: [], Missing: [] });
  await json("job stop each");
  const ticking = { Trigger: { Every: "1h" }, task: { Publisher: undefined } };
  await api.submit(handlerJob("export function onTick() {}", ticking));
  await expect.poll(() => text("job state stream")).toBe("pi: {}\n");
  expect(await text("job state stream --node pi")).toBe("{}\n");
  expect(await json("job state stream")).toEqual([{ NodeID: "pi", State: {}, Text: "{}" }]);
  await expect.poll(() => json("job trigger stream --history --node pi")).not.toEqual([]);
  expect((await start("job reset-state stream").done).stderr).toContain("add --yes");
  expect((await json("job reset-state stream --yes")).Items).toEqual([{ NodeID: "pi" }]);
  await json("job stop stream");

  writeFileSync(join(cwd, "python.wasm"), hollowInterpreter());
  expect(await json("interpreter add python --from python.wasm")).toMatchObject({ Name: "python" });
  expect(await json("interpreter list")).toMatchObject([{ Name: "python" }]);
  expect(await json("interpreter remove python")).toEqual({ Name: "python" });

  expect(await json("queue set team --weight 2")).toMatchObject({ Name: "team", Weight: 2 });
  expect((await json("queue list")).Items).toHaveLength(2);
  expect(await json("queue describe team")).toMatchObject({ Waiting: [] });
  expect(await json("queue delete team")).toEqual({ Name: "team" });
  const spare = { Name: "spare", JobSet: "set", Preemptible: true };
  await api.reaches(await api.submit(wasmJob(SHELL, ["sleep 1111111"], spare)), "Running");
  expect(await json("job move spare --priority 2")).toMatchObject({ Priority: 2 });
  expect(await json("job preempt spare")).toEqual({ Executions: 1 });
  expect((await json("job-set stop set")).JobIDs).toHaveLength(1);
  expect(await json("scaling")).toMatchObject([{ Pool: "default", NodesWanted: 0 }]);

  expect(await json(`node cp job.json pi:${spool}`)).toMatchObject({ Files: 1 });
  expect(await json(`node ls pi ${spool}`)).toMatchObject([{ Name: "job.json" }]);
  expect(await json(`node cp pi:${spool}/job.json copy.json`)).toMatchObject({ Files: 1 });
  await api.submit(namingService());
  await expect.poll(async () => (await api.get("bids")).Items).toHaveLength(1);
  await json("job approve web");
  await expect.poll(async () => (await api.call("GET", "jobs/web/forward")).status).toBe(200);
  for (const target of ["pi 80", "--job web"])
    await start(`forward ${target}`).prints(/Forwarding/);
  await json("job stop web");

  expect(await json("fleet")).toMatchObject([{ NodeID: "pi" }]);
  expect(await json("node list")).toMatchObject([{ Info: { NodeID: "pi" } }]);
  expect(await json("node describe p")).toMatchObject({ Info: { NodeID: "pi" } });
  expect(await json("node vitals p")).toBeInstanceOf(Array);
  expect((await json("node executions p")).map(({ JobName }) => JobName)).toContain("web");
  expect(await json("node approve pi")).toMatchObject([{ NodeID: "pi" }]);
  expect(await json("node label pi site=oslo")).toMatchObject({ site: "oslo" });
  expect(await json("node taint pi a=b")).toEqual({ a: "b" });
  expect(await json("node cordon p")).toMatchObject([{ Scheduling: "Cordoned" }]);
  expect(await json("node drain pi")).toMatchObject({ Scheduling: "Drained" });
  expect(await json("node uncordon pi")).toMatchObject([{ Scheduling: "Open" }]);

  expect(await json("node logs pi -n 1")).toHaveProperty("msg");
  expect(JSON.parse((await start("node doctor pi -o json").done).stdout)[0].Check).toBe("clock");

  writeFileSync(join(cwd, "node"), HOLLOW_NODE);
  const [{ Version }] = await json("bundle add node --tag x");
  expect(await json("bundle list")).toMatchObject([{ Version }]);
  expect((await json("join-token --installer")).Installer).toMatch(/^curl .* --join dunlin1/);
  expect(await json("node upgrade pi -d")).toMatchObject({ ID: 1 });
  expect(await json("upgrade list")).toMatchObject([{ Version }]);
  expect((await start("upgrade status 1 --watch").done).stdout).toMatch(/skipped +pi: /);
  expect((await start("upgrade pause 1").done).stderr).toContain("has ended");
  expect(await json(`bundle remove ${Version}`)).toEqual({ Version });

  expect(await json("secret set key", "value")).toMatchObject({ Version: 1 });
  expect(await json("secret list")).toMatchObject([{ Name: "key" }]);
  expect(await json("secret delete key")).toEqual({ Name: "key" });
  for (const [kind, create] of [
    ["token", "token create ci"],
    ["join-token", "join-token"],
  ]) {
    const { ID } = await json(create);
    expect(await json(`${kind} list`)).toContainEqual(expect.objectContaining({ ID }));
    expect(await json(`${kind} revoke ${ID}`)).toEqual({ ID });
  }
  expect(await json("audit --limit 2")).toHaveLength(2);
  expect(await json("whoami")).toMatchObject({ Role: "admin" });

  const events = start("events --after start -o json");
  expect(JSON.parse((await events.prints(/^\{.*\n/))[0])).toHaveProperty("Kind");
  await events.kill();
  expect(await json("notification list")).toEqual([]);
  expect(await json("notification key")).toHaveProperty("Key");
  expect(await text("metrics")).toMatch(/^dunlin_/m);
  expect(await json("status")).toMatchObject({ Status: "OK" });
  const { Client, Orchestrator } = await json("version");
  expect(Orchestrator).toBe(Client);
  expect((await json("openapi")).openapi).toMatch(/^3\.1/);
  expect(await json("backup fleet.tar.gz")).toEqual({ File: "fleet.tar.gz" });
  expect(await json("restore fleet.tar.gz")).toHaveProperty("MadeAt");

  const { operations } = await contractAt(api.url);
  const reached = tap.seen.map(({ method, url }) =>
    operations.find(
      ({ methods, pattern }) => methods.includes(method) && pattern.test(url.split("?")[0]),
    ),
  );
  const unreached = operations.filter((operation) => !reached.includes(operation));
  expect(unreached.map(({ operationId }) => operationId).sort()).toEqual(
    Object.keys(FOR_OTHERS).sort(),
  );
});
