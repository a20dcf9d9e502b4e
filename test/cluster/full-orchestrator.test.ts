import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { sha256 } from "../../core/platform/ids.ts";
import { SWEEP_INTERVAL_MS } from "../../orchestrator/retention/retention.ts";
import { failureOf, runOf, stdoutOf } from "../support/api.ts";
import { Cluster, clusterOf } from "../support/cluster.ts";
import { canMount, MiB, smallDisk } from "../support/disks.ts";
import { movableClock, notingLogger, runtimes, scratch } from "../support/environment.ts";
import { hostPath, inline, SHELL, wasmJob } from "../support/guests.ts";
import { fixedPorts, serve } from "../support/processes.ts";
import { spoolJob, spoolOf } from "../support/spool.ts";

const GRACE_MS = 600_000;
const WAITING = "Waiting to upload, since the orchestrator's disk is full";

describe.skipIf(!canMount())("an orchestrator's disk", () => {
  /** A job whose result is that many MiB, which do not compress. */
  function copying(inputs, Name, mebibytes, more) {
    const path = join(inputs, Name);
    writeFileSync(path, randomBytes(mebibytes * MiB));
    const Engine = { Type: "wasm", Params: { EntryModule: "builtin:copy" } };
    const task = {
      Engine,
      InputSources: [hostPath(path, "/in/file")],
      ResultPaths: [{ Name: "out", Path: "/out" }],
    };
    return { Name, Type: "batch", Tasks: [{ Name: "main", ...task }], ...more };
  }

  /** Of 32 MiB, the reserve takes 8 and the headroom 3.2. So two results of 7 MiB fit. */
  async function fleet(settings) {
    const [disk, inputs, logger] = [smallDisk(32), scratch(), notingLogger()];
    const clock = movableClock(SWEEP_INTERVAL_MS);
    const cluster = await clusterOf(
      { pi: { allowedPaths: [inputs], logger } },
      { directory: disk.directory, clock, ...settings },
    );
    const { api } = cluster;
    return { disk, cluster, api, clock, logger, job: (...args) => copying(inputs, ...args) };
  }

  const names = async (api) => (await api.get("jobs")).Items.map(({ Name }) => Name);
  const waits = (api, id) =>
    expect.poll(async () => (await api.executions(id))[0]?.ComputeState.Message).toBe(WAITING);

  test("that results fill makes uploads wait, and recovers by itself", async () => {
    const { disk, api, clock, logger, job } = await fleet();
    for (const name of ["a", "b"]) await api.run(job(name, 7));
    for (const name of ["c", "d"]) await waits(api, await api.submit(job(name, 7)));
    expect(disk.freeMiB()).toBeGreaterThan(3);
    expect(await names(api)).toEqual(["a", "b", "c", "d"]);
    expect(stdoutOf(await api.run(wasmJob(SHELL, ["echo small"], { Name: "e" })))).toBe("small\n");

    clock.skip(GRACE_MS);
    for (const name of ["c", "d"]) {
      const reply = await api.wait(name);
      expect(reply.Job.State.StateType).toBe("Completed");
      const archive = await fetch(runOf(reply).PublishedResult.Params.URL);
      expect((await archive.arrayBuffer()).byteLength).toBeGreaterThan(7 * MiB);
    }
    expect(await names(api)).toEqual(["c", "d", "e"]);
    // An agent gives up after a number of failed tries, so waiting must not use any.
    expect(logger.text()).not.toContain("A transfer was interrupted");
  });

  test("sets the default retain-size to half of its size", async () => {
    const { api, clock, job } = await fleet();
    for (const name of ["a", "b", "c"]) await api.run(job(name, 6));
    clock.skip(GRACE_MS);
    await expect.poll(() => names(api)).toEqual(["b", "c"]);
  });

  test("that a service's log fills costs that log its oldest part, and nobody a result", async () => {
    const { api, clock, logger, job } = await fleet({ retention: { bytes: 1024 * MiB } });
    await api.run(job("old", 1));
    clock.skip(GRACE_MS);
    const commands = [`flood ${24 * MiB}`, "echo end", "sleep 999999"];
    await api.submit(wasmJob(SHELL, commands, { Name: "noisy", Type: "service" }));
    const hasEnd = async () => (await api.logs("noisy")).endsWith("end\n");
    await expect.poll(hasEnd, { interval: 500, timeout: 60_000 }).toBe(true);
    expect((await api.run(job("new", 4))).Job.State.StateType).toBe("Completed");
    expect((await api.logs("noisy")).slice(0, 200)).toMatch(/--- .* ---/);
    expect(await names(api)).toEqual(["old", "noisy", "new"]);
    expect(logger.text()).not.toContain("A transfer was interrupted");
  });

  test("gives up the upload of a stopped job after a while, and its node keeps the result", async () => {
    const { disk, cluster, api, clock, job } = await fleet();
    disk.fill(4);
    await waits(api, await api.submit(job("stopped", 2)));
    await api.ok("DELETE", "jobs/stopped");
    const isKept = async () => {
      // Small steps keep the upload counted as waiting.
      clock.skip(2000);
      return (await api.executions("stopped"))[0].PublishedResult?.Params?.URL;
    };
    await expect.poll(isKept, { interval: 250, timeout: 60_000 }).toBeTruthy();
    expect(readdirSync(join(cluster.nodes.pi.directory, "agent/kept"))).toHaveLength(1);
  });

  test.for([
    ["could never fit", 26, undefined],
    ["does not fit beside another program's files", 10, 10],
  ])("gets a spool in smaller parts, if the whole %s", async ([, files, leftMiB]) => {
    const disk = smallDisk(32);
    const spool = spoolOf(
      Object.fromEntries(Array.from({ length: files }, (_, n) => [n, randomBytes(MiB)])),
    );
    const clock = movableClock(SWEEP_INTERVAL_MS);
    const { api, nodes } = await clusterOf(
      { pi: { allowedPaths: [`${spool}:rw`] } },
      { directory: disk.directory, clock },
    );
    if (leftMiB) disk.fill(leftMiB);
    await api.submit(spoolJob(spool));
    const left = () => {
      // Small steps keep the upload counted as waiting.
      if (leftMiB) clock.skip(2000);
      return readdirSync(spool).length;
    };
    await expect.poll(left, { interval: 250 }).toBeLessThan(files);
    expect(existsSync(join(nodes.pi.directory, "agent/kept"))).toBe(false);
  });

  test("refuses at once a result that could never fit, which stays on its node", async () => {
    const { api, job } = await fleet();
    const { Message, Hint } = failureOf(await api.run(job("huge", 26)));
    expect(Message).toContain("the orchestrator's disk can take");
    expect(Hint).toContain("The result waits on the node");
  });

  test("that another program fills costs no result, and jobs are still listed, stopped and expired", async () => {
    const { disk, api, clock, job } = await fleet();
    await api.run(job("old", 1));
    await api.run(job("brief", 1, { TTLAfterFinished: "1h" }));
    await api.submit(wasmJob(SHELL, ["sleep 999999"], { Name: "live" }));
    disk.fill(4);
    await waits(api, await api.submit(job("waiting", 7)));
    disk.fill();
    clock.skip(GRACE_MS);

    const refused = await api.call("POST", "jobs", wasmJob(SHELL, ["echo x"]));
    expect(refused).toMatchObject({ status: 503, body: { Retryable: true } });
    expect(refused.body.Message).toContain("disk is full");
    await api.ok("DELETE", `jobs/live?reason=${"x".repeat(1000)}`);
    await api.reaches("live", "Stopped");
    disk.empty();
    expect((await api.wait("waiting")).Job.State.StateType).toBe("Completed");
    expect(await names(api)).toEqual(["old", "brief", "live", "waiting"]);

    disk.fill();
    clock.skip(3_600_000);
    await expect.poll(() => names(api)).toEqual(["old", "live", "waiting"]);
    disk.empty();
    await expect.poll(() => readdirSync(join(disk.directory, "reserve"))).toHaveLength(16);
  });

  test("with no reserve left still lists jobs, and takes changes again once there is space", async () => {
    const { disk, api } = await fleet();
    await api.submit(wasmJob(SHELL, ["sleep 999999"], { Name: "live" }));
    await api.reaches("live", "Running");
    disk.fill(7);
    rmSync(join(disk.directory, "reserve"), { recursive: true });
    disk.fill();
    const Value = "x".repeat(8000);
    await expect.poll(async () => (await api.call("PUT", "secrets/s", { Value })).status).toBe(503);
    expect((await api.call("DELETE", "jobs/live")).body.Hint).toContain("free space");
    expect((await api.state("live")).StateType).toBe("Running");
    disk.empty();
    await expect.poll(async () => (await api.call("DELETE", "jobs/live")).status).toBe(200);
  });

  test("that is full without a reserve gives up partial uploads to start, or else says what to do", async () => {
    const { disk, cluster, api } = await fleet();
    const bytes = randomBytes(MiB);
    const InputSources = [{ Source: inline(bytes), Target: "/in" }];
    await api.run(wasmJob(SHELL, ["echo x"], { Name: "done", task: { InputSources } }));
    await cluster.close();
    const { directory } = disk;
    rmSync(join(directory, "reserve"), { recursive: true });
    disk.fill();
    await expect(Cluster.startWith({ directory })).rejects.toMatchObject({
      message: expect.stringContaining("is full"),
      hint: expect.stringContaining("Free about 10 MiB"),
    });

    disk.empty();
    writeFileSync(join(directory, "uploads", "e-1.1.result.j-1.1"), bytes);
    disk.fill();
    expect(await names((await clusterOf({}, { directory })).api)).toEqual(["done"]);
    expect(readdirSync(join(directory, "blobs"))).toContain(sha256(bytes));
  });

  for (const runtime of runtimes()) {
    test.skipIf(!runtime.executable)(
      `that is full lets it restart on ${runtime.name}, and an upload waits through that`,
      async () => {
        const [disk, inputs] = [smallDisk(32), scratch()];
        const flags = ["--data-dir", disk.directory, "--advertise", "127.0.0.1"];
        const args = ["orchestrator", ...flags, ...(await fixedPorts())];
        const first = await serve(args, { runtime });
        const agents = await clusterOf({});
        await agents.addAgent({ joinToken: first.joinToken, allowedPaths: [inputs] });
        disk.fill(4);
        await waits(first.api, await first.api.submit(copying(inputs, "waiting", 2)));
        await first.kill();
        disk.fill();

        const { api } = await serve(args, { runtime });
        expect(await names(api)).toEqual(["waiting"]);
        disk.empty();
        expect((await api.wait("waiting")).Job.State.StateType).toBe("Completed");
      },
    );
  }
});
