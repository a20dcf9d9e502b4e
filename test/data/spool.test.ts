import { closeSync, openSync, readdirSync, utimesSync, writeSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { KiB } from "../../core/base/units.ts";
import { filesIn, runOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { hostPath, SHELL, wasmJob } from "../support/guests.ts";
import { tapOn } from "../support/servers.ts";
import { hasMinio, useMinio } from "../support/services.ts";
import { fill, photos, spoolJob, spoolOf, uploadsOf } from "../support/spool.ts";

const SMALL_DISK = { Resources: { Disk: "100KiB" } };
const ONCE = { Type: "batch", Trigger: undefined };

const fleetFor = (spool, options) =>
  clusterOf({ pi: { allowedPaths: [`${spool}:rw`], ...options } });
const hasFiles = (run) => Object.keys(run).length > 0;

describe.runIf(process.platform === "linux")("a spool", () => {
  test("drains in parts within one slot, past a file that can never fit, which is reported", async () => {
    const files = { ...photos(7, 30 * KiB), "day/1.jpg": "1" };
    const spool = spoolOf({ ...files, "00-video": "v".repeat(200 * KiB) });
    const { api } = await fleetFor(spool);
    const id = await api.submit(
      spoolJob(spool, { task: SMALL_DISK, Trigger: { Cron: "* * * * * *", Concurrency: 2 } }),
    );
    await expect.poll(async () => Object.assign({}, ...(await uploadsOf(api, id)))).toEqual(files);
    expect(Object.keys(filesIn(spool))).toEqual(["00-video"]);

    const parts = (await uploadsOf(api, id)).filter(hasFiles);
    expect(parts.flatMap(Object.keys).sort()).toEqual(Object.keys(files));
    const { Items } = await api.get(`jobs/${id}/results?limit=${parts.length}`);
    expect(Items.map(({ Time }) => Date.parse(Time) - Date.parse(Items[0].Time))).toEqual([
      0, 1, 2,
    ]);
    await expect
      .poll(async () => (await api.get(`jobs/${id}`)).Job.Warnings)
      .toContainEqual(expect.stringMatching(/disk of 100 KiB is too small.*00-video/));
    expect((await api.get(`jobs/${id}/trigger`)).Totals.Failed).toBe(0);
  });

  test("goes on in smaller parts, within the same slot, after a run has broken a limit", async () => {
    const spool = spoolOf(photos(3, 30 * KiB));
    const extra = spoolOf({ notes: "n".repeat(30 * KiB) });
    const { api } = await fleetFor(spool, { allowedPaths: [`${spool}:rw`, extra] });
    const job = spoolJob(spool, { task: SMALL_DISK });
    job.Tasks[0].InputSources.push(hostPath(extra, "/in/extra"));
    const id = await api.submit(job);
    const firstRuns = async () => {
      const { Items } = await api.get(`jobs/${id}/results?limit=3`);
      return Items.map(({ Time, State }) => [Date.parse(Time) - Date.parse(Items[0].Time), State]);
    };
    await expect.poll(firstRuns).toEqual([
      [0, "Failed"],
      [1, "Completed"],
      [2, "Completed"],
    ]);
    await expect.poll(() => readdirSync(spool)).toEqual([]);
  });

  test("of a batch job takes one part for each run, and says that there is more", async () => {
    const spool = spoolOf(photos(4, 30 * KiB));
    const { api } = await fleetFor(spool);
    const first = await api.run(spoolJob(spool, { ...ONCE, task: SMALL_DISK }));
    expect(runOf(first).ComputeState.Message).toContain("The next run takes the next part");
    expect(Object.keys(filesIn(spool))).toEqual(["03.jpg"]);
    const second = await api.run(spoolJob(spool, { ...ONCE, task: SMALL_DISK, Name: "again" }));
    expect(runOf(second).ComputeState.Message).toBe("Completed on pi");
    expect(filesIn(spool)).toEqual({});
  });

  test("shows a task the files that it passed over, and keeps what it writes, when a file is hidden", async () => {
    const spool = spoolOf({ video: "v".repeat(200 * KiB), young: "y", state: "old" });
    const { api } = await fleetFor(spool);
    const { InputSources, ResultPaths } = spoolJob(spool).Tasks[0];
    const commands = [
      "cat in/young",
      "rm in/state",
      "write in/state new",
      "mkdir in/a",
      "write in/a/b c",
    ];
    const job = wasmJob(SHELL, commands, { task: { InputSources, ResultPaths, ...SMALL_DISK } });
    for (const _ of [1, 2, 3]) {
      const { JobID } = await api.run(job);
      expect(await api.logs(JobID)).toMatch(/^y/);
    }
    expect(filesIn(spool)).toMatchObject({ young: "y", state: "new\n", "a/b": "c\n" });
  });

  test("keeps a logger's file until it is closed, and so every line", async () => {
    const spool = spoolOf({ "app.log": "1\n" });
    const logger = openSync(join(spool, "app.log"), "a");
    const { api } = await fleetFor(spool);
    const id = await api.submit(spoolJob(spool));
    await expect.poll(async () => (await uploadsOf(api, id)).length).toBeGreaterThan(1);
    const { Items } = await api.get(`jobs/${id}/history`);
    expect(JSON.stringify(Items)).toContain("Not deleted, since a program is still writing");
    writeSync(logger, "2\n");
    closeSync(logger);
    await expect
      .poll(async () => (await uploadsOf(api, id)).filter(hasFiles))
      .toEqual([{ "app.log": "1\n" }, { "app.log": "1\n2\n" }]);
    await expect.poll(() => filesIn(spool)).toEqual({});
  });

  describe.runIf(hasMinio())("with S3", () => {
    const minio = useMinio();

    async function s3Fleet(spool, Bucket) {
      await minio.call("PUT", Bucket);
      const tap = await tapOn(minio.url);
      const options = { s3: minio.account(tap.url), uploadPatienceMs: 0 };
      const cluster = await fleetFor(spool, options);
      return { cluster, api: cluster.api, tap, options };
    }
    const jobFor = (spool, Params) =>
      spoolJob(spool, { ...ONCE, Name: undefined, task: { Publisher: { Type: "s3", Params } } });

    test.for(["plain", "gzip"])("never overwrites an earlier run's %s result", async (Encoding) => {
      const spool = spoolOf();
      const { api } = await s3Fleet(spool, Encoding);
      const ids = [];
      for (const text of ["monday", "tuesday"]) {
        fill(spool, { "app.log": text });
        ids.push(
          runOf(await api.run(jobFor(spool, { Bucket: Encoding, Key: "logs", Encoding }))).ID,
        );
        expect(filesIn(spool)).toEqual({});
      }
      const keyOf = (id) => (Encoding === "plain" ? `logs/${id}/out/app.log` : `logs-${id}.tar.gz`);
      expect(await minio.keys(Encoding)).toEqual(expect.arrayContaining(ids.map(keyOf)));
    });

    test("a restart after the upload neither repeats it nor loses the result", async () => {
      const spool = spoolOf({ "app.log": "1" });
      const { cluster, api, tap, options } = await s3Fleet(spool, "restart");
      // A file that was written a moment ago makes the agent wait before it deletes.
      const future = Date.now() / 1000 + 3600;
      utimesSync(join(spool, "app.log"), future, future);
      const id = await api.submit(jobFor(spool, { Bucket: "restart", Key: "{executionID}" }));
      const isNoted = () =>
        readdirSync(cluster.nodes.pi.directory, { recursive: true }).some((name) =>
          name.endsWith("published.json"),
        );
      await expect.poll(isNoted).toBe(true);
      tap.fault = (_request, response) => Boolean(response.destroy());
      await cluster.restart(cluster.nodes.pi, {
        name: "pi",
        allowedPaths: [`${spool}:rw`],
        ...options,
      });
      expect(runOf(await api.wait(id))).toMatchObject({
        ComputeState: { Name: "Completed" },
        PublishedResult: { Type: "s3" },
      });
      expect(filesIn(spool)).toEqual({});
    });
  });
});
