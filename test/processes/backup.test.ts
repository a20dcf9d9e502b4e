import {
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { download, gate, runOf, stdoutOf } from "../support/api.ts";
import { runtimesLike, scratch } from "../support/environment.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin, fixedPorts, serve, up } from "../support/processes.ts";

const OUT = { ResultPaths: [{ Name: "out", Path: "/out" }] };

async function fleetOn(runtime) {
  const [dataDir, barrier] = [scratch(), gate()];
  const flags = [
    "orchestrator",
    "--data-dir",
    dataDir,
    "--advertise",
    "127.0.0.1",
    ...(await fixedPorts()),
  ];
  const start = () => serve(flags, { runtime });
  const hub = await start();
  async function join(name) {
    const { Token } = await hub.api.ok("POST", "join-tokens");
    const own = [
      "--data-dir",
      scratch(),
      "--name",
      name,
      "--allow-path",
      `${barrier.directory}:rw`,
    ];
    const agent = Object.assign(dunlin(["agent", "--join", Token, ...own], { runtime }), {
      args: ["agent", ...own],
    });
    await agent.prints(/is connected/);
    return agent;
  }
  return { dataDir, barrier, hub, start, join };
}

test.for(runtimesLike("deno"))(
  "on $name, a live orchestrator goes back to a backup, and its fleet converges",
  async (runtime, { skip }) => {
    if (!runtime.executable) skip();
    const { hub, barrier, ...fleet } = await fleetOn(runtime);
    const { api } = hub;
    const file = join(scratch(), "backup.tar.gz");
    const pi = await fleet.join("pi");
    const done = await api.run(wasmJob(SHELL, ["write out/a saved"], { task: OUT }));
    const service = await api.submit(
      wasmJob(SHELL, ["echo up", "sleep 999999"], { Type: "service" }),
    );
    const once = await api.submit(
      wasmJob(SHELL, ["append gate/starts x", "await gate/go"], { task: barrier.task }),
    );
    await api.reaches(service, "Running");
    await api.reaches(once, "Running");
    await fleet.join("stolen");
    const leaked = await api.ok("POST", "tokens", { Name: "leaked", Role: "admin" });

    expect(await hub.cli(["backup", file])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("keep it secret"),
    });
    expect(statSync(file).mode & 0o077).toBe(0);

    barrier.open();
    await api.wait(once);
    await api.changeNode("stolen", "revoke");
    await pi.kill();
    dunlin(pi.args, { runtime });
    await expect.poll(() => api.executions(service)).toMatchObject([{ Run: 2 }]);
    await api.ok("DELETE", `tokens/${leaked.ID}`);
    const later = await api.submit(wasmJob(SHELL, ["sleep 999999"], { Type: "service" }));
    await api.reaches(later, "Running");
    await fleet.join("late");

    expect(await hub.cli(["restore", file])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Restored"),
    });
    await expect
      .poll(() => api.nodeRegistry().catch(() => {}))
      .toEqual({ pi: "CONNECTED", late: "PENDING" });
    expect((await api.with(leaked.Token).call("GET", "jobs")).status).toBe(401);
    expect((await api.call("GET", `jobs/${later}`)).status).toBe(404);
    expect(await download(runOf(done).PublishedResult.Params.URL)).toMatchObject({
      "out/a": "saved\n",
    });
    expect(await api.executions(service)).toMatchObject([
      { Run: 2, ComputeState: { Name: "Running" } },
    ]);
    // Its result went with the restore, and it may not run twice.
    expect((await api.wait(once)).Job.State.Details.ErrorCode).toBe("Interrupted");
    expect(barrier.files().starts).toBe("x\n");

    await api.changeNode("late", "approve");
    await expect.poll(() => api.nodeRegistry()).toEqual({ pi: "CONNECTED", late: "CONNECTED" });
    expect((await api.run(wasmJob(HELLO, [], { Type: "ops" }))).Job.State.Message).toBe(
      "2 of 2 nodes completed",
    );
    expect((await hub.cli(["audit"])).stdout).toMatch(
      /local +Restored the backup of.*Revoked the node stolen/s,
    );
  },
);

test("a backup made under load brings a fleet back on a new machine, even if the restore is cut short", async () => {
  const { hub, dataDir, ...fleet } = await fleetOn();
  const file = join(scratch(), "backup.tar.gz");
  await fleet.join("pi");
  const submit = (n) => hub.api.submit(wasmJob(SHELL, [`write out/a ${n}`], { task: OUT }));
  const ids = await Promise.all(Array.from({ length: 40 }, (_, n) => submit(n)));
  expect((await hub.cli(["backup", file])).code).toBe(0);
  expect((await hub.cli(["restore", file, "--data-dir", dataDir])).stderr).toContain(
    "Another Dunlin process is using",
  );
  await hub.kill();

  const home = join(dataDir, "orchestrator");
  rmSync(home, { recursive: true });
  const elsewhere = scratch();
  expect((await dunlin(["restore", file, "--data-dir", elsewhere]).done).code).toBe(0);
  // As a power cut leaves it, with the keys swapped in and the rest still staged.
  mkdirSync(home);
  renameSync(join(elsewhere, "orchestrator"), join(home, "restore"));
  renameSync(join(home, "restore/keys.json"), join(home, "keys.json"));

  const { api } = await fleet.start();
  for (const [n, id] of ids.entries())
    expect(await download(runOf(await api.wait(id)).PublishedResult.Params.URL)).toMatchObject({
      "out/a": `${n}\n`,
    });
  expect(existsSync(join(home, "restore"))).toBe(false);
});

test("what is not a whole backup of this fleet changes nothing", async () => {
  const [hub, other] = [await up(), await up()];
  const directory = scratch();
  const path = (name) => join(directory, name);
  await hub.cli(["backup", path("good")]);
  await other.cli(["backup", path("foreign")]);
  const id = (await hub.api.run(wasmJob(HELLO))).JobID;
  writeFileSync(path("short"), readFileSync(path("good")).subarray(0, -20));
  writeFileSync(path("text"), "hello\n".repeat(500_000));
  writeFileSync(path("empty"), "");

  for (const [name, message] of Object.entries({
    short: "not a whole backup",
    text: "not a whole backup",
    empty: "not a whole backup",
    foreign: "of another fleet",
    missing: "Can't read",
  }))
    expect(await hub.cli(["restore", path(name)]), name).toMatchObject({
      code: name === "missing" ? 66 : 65,
      stderr: expect.stringContaining(message),
    });
  expect((await hub.cli(["backup", path("no/such/file")])).stderr).toContain(
    "No backup was written",
  );
  expect(stdoutOf(await hub.api.wait(id))).toContain("Hello");
});
