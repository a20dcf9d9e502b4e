import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { DunlinClient } from "../../cli/client/index.ts";
import { filesIn } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { dunlin } from "../support/processes.ts";
import { fill, photos, spoolJob, spoolOf } from "../support/spool.ts";

async function fleet() {
  const spool = spoolOf();
  const { api } = await clusterOf({ pi: { allowedPaths: [`${spool}:rw`] } });
  const results = async (query = "", name = "spool") =>
    (await api.get(`jobs/${name}/results?${query}`)).Items;
  const undownloaded = async (name) =>
    (await results("", name)).filter(({ Undownloaded }) => Undownloaded);
  return {
    api,
    spool,
    results,
    undownloaded,
    cli: (...args) => dunlin(args, { env: { DUNLIN_API: api.url } }).done,
    /** Waits until one more run has moved these files. */
    async upload(files, name) {
      const before = (await undownloaded(name)).length;
      fill(spool, files);
      await expect.poll(() => readdirSync(spool)).toEqual([]);
      await expect.poll(async () => (await undownloaded(name)).length).toBeGreaterThan(before);
    },
  };
}

/** The photos below a directory that `job get` has filled, by their own names. */
function photosIn(directory) {
  const saved = Object.entries(filesIn(directory)).filter(([path]) => path.includes("/out/"));
  for (const [path] of saved) expect(path).toMatch(/^pi\/\d{8}T\d{6}Z-e-\w{8}\/out\/[^/]+$/);
  return Object.fromEntries(saved.map(([path, text]) => [path.split("/").at(-1), text]));
}

describe.runIf(process.platform === "linux")("the results of a cron job", () => {
  test.for([
    ["daemon", "spool"],
    ["ops", "s"],
  ])("of type %s are those of every run and version", async ([Type, Name]) => {
    const { api, spool, results, undownloaded, cli, upload } = await fleet();
    const [first, second] = Object.entries(photos(2)).map((entry) => Object.fromEntries([entry]));
    await api.submit(spoolJob(spool, { Type, Name }));
    await upload(first, Name);
    await api.submit(spoolJob(spool, { Type, Name, task: { Env: { VERSION: "2" } } }));
    await expect.poll(async () => (await results(`job_version=2`, Name)).length).toBeGreaterThan(1);
    await upload(second, Name);
    await api.ok("DELETE", `jobs/${Name}`);

    const directory = join(scratch(), "all");
    const [earlier, later] = await undownloaded(Name);
    const idsOf = (items) => items.map(({ ExecutionID }) => ExecutionID);
    expect(idsOf(await results("job_version=1", Name))).toContain(earlier.ExecutionID);
    expect(idsOf(await results("job_version=1", Name))).not.toContain(later.ExecutionID);
    const client = new DunlinClient(api.url);
    expect(idsOf(await client.results((await client.job(Name)).Job))).toEqual(
      expect.arrayContaining(idsOf([earlier, later])),
    );

    const get = (...flags) => cli("job", "get", Name, "--output-dir", directory, ...flags);
    expect(await get("--until", later.Time, "--node", "pi")).toMatchObject({ code: 0 });
    expect(photosIn(directory)).toEqual(first);
    expect(idsOf(await undownloaded(Name))).toEqual([later.ExecutionID]);
    expect(await get()).toMatchObject({ code: 0, stderr: expect.stringContaining("saved before") });
    expect(photosIn(directory)).toEqual(photos(2));
    expect(await undownloaded(Name)).toEqual([]);
  });

  test("come in pages, narrow by time and node, and count as downloaded only when whole", async () => {
    const { api, spool, results, undownloaded, cli, upload } = await fleet();
    fill(spool, photos(5, 60_000));
    await api.submit(spoolJob(spool, { task: { Resources: { Disk: "100KiB" } } }));
    await expect.poll(async () => (await undownloaded()).length).toBe(5);
    await upload({ last: "1" });
    const times = (await results()).map(({ Time }) => Time).slice(0, 6);
    const timesOf = async (query) =>
      (await results(`${query}&until=${times[5]}`)).map(({ Time }) => Time);
    expect(await timesOf(`since=${times[2]}`)).toEqual(times.slice(2, 5));
    expect(await timesOf("since=1h&node=pi,other")).toEqual(times.slice(0, 5));
    expect(await timesOf("node=other")).toEqual([]);
    for (const reverse of [false, true]) {
      const paged = [];
      let token = "";
      do {
        const page = await api.get(
          `jobs/spool/results?until=${times[5]}&limit=2&reverse=${reverse}&next_token=${token}`,
        );
        paged.push(page.Items.map(({ Time }) => times.indexOf(Time)));
        token = page.NextToken;
      } while (token);
      expect(paged).toEqual(reverse ? [[4, 3], [2, 1], [0]] : [[0, 1], [2, 3], [4]]);
    }
    expect(await api.call("GET", "jobs/spool/results?since=yesterday")).toMatchObject({
      status: 400,
      body: { Message: expect.stringContaining("is not a time") },
    });
    expect((await cli("job", "get", "spool", "--node", "other")).stderr).toContain(
      "no results of that time and node",
    );

    const links = (await undownloaded()).map(({ Params }) => Params.URL.replace(api.url, ""));
    const fetchWhole = async (link, init) => (await api.fetch(link, init)).arrayBuffer();
    await fetch(api.url + links[0], { method: "HEAD" });
    await fetchWhole(links[0], { headers: { Range: "bytes=10-" } });
    await fetchWhole(`${links[0]}&confirms=true`);
    expect((await api.call("POST", links[0].replace(/signature=./, "signature=!"))).status).toBe(
      403,
    );
    await fetchWhole(links[1]);
    await api.ok("POST", links[2]);
    await expect
      .poll(async () => (await results("limit=3")).map(({ Undownloaded }) => Undownloaded))
      .toEqual([true, undefined, undefined]);
  });
});
