import { randomBytes } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { failureOf, gate, runOf, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { component, hasComponents } from "../support/components.ts";
import { canMount, MiB, smallDisk } from "../support/disks.ts";
import { runtimes } from "../support/environment.ts";
import { hostPath, inline, readingJob, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";
import { webServer } from "../support/servers.ts";

const OUT = { ResultPaths: [{ Name: "out", Path: "/out" }] };
const ONCE = { Disconnect: { ReplaceAfter: "never" } };
const DISK_FULL = { FailureType: "NodeError", ErrorCode: "DiskFull", Retryable: "true" };
const RESERVE_MIB = 8;

const shell = (commands, task, module = SHELL) => wasmJob(module, commands, { ...ONCE, task });
const download = (URL) => readingJob("urlDownload", { URL }, ["echo read"], ONCE);

/** Serves as many MiB as the path says, and with a query does not say so beforehand. */
const bulkServer = () =>
  webServer((request, response) => {
    const body = Buffer.alloc(Number.parseInt(request.url.slice(1), 10) * MiB);
    const size = request.url.includes("?") ? {} : { "content-length": body.length };
    response.writeHead(200, { etag: '"1"', ...size }).end(body);
  });

describe.skipIf(!canMount())("a full disk", () => {
  /** The owner offers more than there is, so that only the disk itself says no. */
  async function fleetOn(disk, more) {
    const door = gate();
    const pi = {
      directory: disk.directory,
      diskBytes: 1024 * MiB,
      allowedPaths: [`${door.directory}:rw`],
      allowedAddresses: ["127.0.0.1"],
      ...more,
    };
    const cluster = await clusterOf({ pi });
    return { cluster, api: cluster.api, door };
  }

  test("fails the one job that meets it, wherever that is, and the space comes back", async () => {
    const disk = smallDisk(24);
    const { api, door } = await fleetOn(disk, { cacheBytes: 100 * MiB });
    const { url } = await bulkServer();
    const bystander = await api.submit(
      shell(["write out/a early", "await gate/go", "write out/b late"], { ...OUT, ...door.task }),
    );
    await api.reaches(bystander, "Running");
    writeFileSync(join(door.directory, "noise"), randomBytes(10 * MiB));
    const copy = shell(["/in/noise", "/out"], {
      ...OUT,
      InputSources: [hostPath(door.directory, "/in")],
    });
    copy.Tasks[0].Engine.Params.EntryModule = "builtin:copy";
    const sent = { InputSources: [{ Source: inline(Buffer.alloc(17 * MiB)), Target: "/in" }] };

    const hogs = [
      ["results", shell([`fill out/a ${30 * MiB}`, "exit 0"], OUT), /could not write/],
      ["a log", shell([`flood ${30 * MiB}`]), /disk is full$/],
      ["a download", download(`${url}/30`), /needs 30 MiB/],
      ["a download of unknown size", download(`${url}/30?chunked`), /disk is full$/],
      ["data sent with the job", shell(["echo read"], sent), /needs 17 MiB/],
      ["packing", copy, /disk is full$/],
      hasComponents && [
        "a component",
        shell([`fill out/a ${30 * MiB}`], OUT, component("shell")),
        /could not write/,
      ],
    ];
    for (const [what, job, message] of hogs.filter(Boolean)) {
      const reply = await api.run(job);
      expect(failureOf(reply), what).toMatchObject({
        ...DISK_FULL,
        Message: expect.stringMatching(message),
        Hint: expect.stringContaining("Free some space"),
      });
      expect(disk.freeMiB() + disk.reserveMiB(), what).toBeGreaterThan(22);
      if (what === "a log") expect(stdoutOf(reply)).toMatch(/^x{1000}/);
    }

    door.open();
    expect((await api.wait(bystander)).Job.State.StateType).toBe("Completed");
    await expect.poll(disk.reserveMiB).toBe(RESERVE_MIB);
  });

  test("is the node's trouble, so the job is tried elsewhere", async () => {
    const { api, cluster, door } = await fleetOn(smallDisk(24));
    const job = wasmJob(SHELL, ["await gate/go", `fill out/a ${30 * MiB}`], {
      task: { ...OUT, InputSources: [hostPath(door.directory, "/gate")] },
    });
    const id = await api.submit(job);
    await api.reaches(id, "Running");
    await cluster.addAgent({ name: "roomy", allowedPaths: [door.directory] });
    door.open();
    const reply = await api.wait(id);
    expect([reply.Job.State.StateType, runOf(reply).NodeID]).toEqual(["Completed", "roomy"]);
  });

  test("takes room from the cache for a download, but not for one that would still not fit", async () => {
    const disk = smallDisk(128);
    const { api } = await fleetOn(disk, { cacheBytes: 1024 * MiB });
    const { url } = await bulkServer();
    const fetched = async (path) => runOf(await api.run(download(url + path))).Inputs.FetchedBytes;
    await fetched("/40");
    expect(failureOf(await api.run(download(`${url}/125`)))).toMatchObject(DISK_FULL);
    expect(await fetched("/40")).toBe(0);
    await expect.poll(() => disk.list("work")).toEqual([]);
    expect(stdoutOf(await api.run(download(`${url}/90`)))).toBe("read\n");
  });

  test("of inodes is no different", async () => {
    const disk = smallDisk(24, 200);
    const { api } = await fleetOn(disk);
    const hog = shell(["repeat 500 write out/# x"], OUT);
    expect(failureOf(await api.run(hog))).toMatchObject(DISK_FULL);
    expect(stdoutOf(await api.run(shell(["write out/a x", "echo fine"], OUT)))).toBe("fine\n");
  });

  for (const runtime of runtimes()) {
    test.skipIf(!runtime.executable)(
      `that another program has filled leaves an agent on ${runtime.name} at work, through a restart too`,
      async () => {
        const disk = smallDisk(96);
        const door = gate();
        const { api, server } = await clusterOf({});
        const token = (await server.joinTokens.create({ by: "a test" })).text;
        const flags = ["--data-dir", disk.directory, "--allow-path", `${door.directory}:rw`];
        const start = () => dunlin(["agent", "--join", token, ...flags], { runtime });
        let agent = start();
        await agent.prints(/is connected/);
        expect(disk.reserveMiB()).toBe(RESERVE_MIB);
        const id = await api.submit(shell(["warn up", "await gate/go", "flood 8000"], door.task));
        await expect.poll(() => api.logs(id)).toContain("up");

        disk.fill();
        door.open();
        expect(stdoutOf(await api.wait(id))).toHaveLength(8000);
        expect(disk.reserveMiB()).toBeLessThan(RESERVE_MIB);

        await agent.kill();
        disk.fill();
        agent = start();
        await agent.prints(/is connected/);
        const hog = shell([`fill out/a ${4 * MiB}`], OUT);
        expect(failureOf(await api.run(hog))).toMatchObject(DISK_FULL);

        disk.empty();
        await expect.poll(disk.reserveMiB).toBe(RESERVE_MIB);
        expect((await api.run(hog)).Job.State.StateType).toBe("Completed");
      },
    );
  }

  test("with no reserve left makes an agent wait for room, at its start or with a report", async () => {
    const disk = smallDisk(24);
    const { api, cluster, door } = await fleetOn(disk);
    await cluster.nodes.pi.close();
    rmSync(join(disk.directory, "agent/reserve"), { recursive: true });
    disk.fill();
    const agent = dunlin([
      "agent",
      "--data-dir",
      disk.directory,
      "--allow-path",
      `${door.directory}:rw`,
    ]);
    await agent.prints(/waiting for free disk space/);
    disk.empty();
    await agent.prints(/is connected/);

    const id = await api.submit(shell(["warn up", "await gate/go", "flood 8000"], door.task));
    await expect.poll(() => api.logs(id)).toContain("up");
    rmSync(join(disk.directory, "agent/reserve"), { recursive: true });
    disk.fill();
    door.open();
    await agent.prints(/The store refuses writes/);
    // Only the node itself can say that it lacks a path.
    const plan = await api.ok("POST", "jobs/plan", shell([], gate().task));
    expect(plan.Items[0].Reason).toContain("--allow-path");
    disk.empty();
    expect(stdoutOf(await api.wait(id))).toHaveLength(8000);
    await expect.poll(disk.reserveMiB).toBe(RESERVE_MIB);
  });
});
