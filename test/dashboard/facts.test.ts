import { describe, expect, test } from "vitest";
import { card, hasChromium, textOf, useBrowser } from "../support/browser.ts";
import { Cluster, clusterOf, useCluster } from "../support/cluster.ts";
import { SHELL, wasmJob, wat } from "../support/guests.ts";

const sleeper = (CPU, job) =>
  wasmJob(SHELL, ["sleep 9999999"], { task: { Resources: { CPU } }, ...job });

/** Exits with 3 if its environment has a variable that ends in `EX=0`, as PARTITION_INDEX does. */
const FAILS_IN_PARTITION_0 = wat(`
  (import "wasi_snapshot_preview1" "environ_get" (func $environ (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "EX=0")
  (func (export "_start") (local $at i32)
    (drop (call $environ (i32.const 4) (local.tee $at (i32.const 1024))))
    (loop $scan
      (if (i32.eq (i32.load (local.get $at)) (i32.load (i32.const 0))) (then (call $exit (i32.const 3))))
      (br_if $scan (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (i32.const 60000)))))`);

describe.runIf(hasChromium())("what pages say", () => {
  const open = useBrowser();
  const cluster = useCluster({ name: "pi" });

  test("a node with a failed partition has failed, although its last one completed", async () => {
    const { JobID, Job } = await cluster.api.run(wasmJob(FAILS_IN_PARTITION_0, [], { Count: 3 }));
    expect(Job.State.Message).toContain("1 of 3 failed");
    const page = await open(cluster, `/jobs/${JobID}`);
    await textOf(card(page, "Nodes")).toMatch(/pi Failed 3 1 of its 3 partitions failed/);
  });

  test("work on a disconnected node is not shown as running, and a drain shows its deadline", async () => {
    const { api } = cluster;
    const device = await cluster.addAgent({ name: "gone", labels: { Pool: "far" } });
    const id = await api.submit(sleeper(1, { Name: "lone", Pool: "far", Gang: {} }));
    await api.reaches(id, "Running");
    const startMs = Date.now();
    const { Node } = await api.ok("PUT", "nodes/gone/drain", { Deadline: "150m" });
    expect(Date.parse(Node.DrainDeadline) - 150 * 60_000).toBeGreaterThan(startMs - 100);
    expect(Date.parse(Node.DrainDeadline) - 150 * 60_000).toBeLessThan(Date.now() + 100);
    const page = await open(cluster, "/nodes/gone");
    await textOf(page.locator(".notice")).toMatch(/1 execution left.*deadline, .*, in 2 h/);

    await device.close();
    await textOf(card(page, "Executions")).toMatch(/lone Offline .*gone is disconnected/);
    await page.getByRole("link", { name: "lone" }).click();
    await textOf(card(page, "Members")).toContain("gone Offline");
    expect((await api.get(`jobs/${id}/nodes`)).Items).toMatchObject([{ State: "Offline" }]);
    await api.ok("DELETE", `jobs/${id}`);
    await api.changeNode("gone", "revoke");
  });

  test("a token for one namespace learns that a node is busy, but not with what", async () => {
    const { api } = cluster;
    const id = await api.submit(sleeper(1, { Name: "classified", Namespace: "red" }));
    await api.reaches(id, "Running");
    const { Token } = await api.ok("POST", "tokens", {
      Name: "blue",
      Role: "read",
      Namespaces: ["blue"],
    });
    const extraHTTPHeaders = { Authorization: `Bearer ${Token}` };
    const page = await open(cluster, "/nodes/pi", { extraHTTPHeaders });
    await textOf(card(page, "Executions")).toBe(
      "Executions It has 1 execution in namespaces that you may not see",
    );
    const listing = await api.with(Token).get("nodes/pi/executions");
    expect(listing).toEqual({ Items: [], NextToken: "", Unlisted: 1 });
    await api.ok("DELETE", `jobs/${id}`);
  });

  test("a node's work counts in its new pool, and capacity that is kept for a job is not used twice", async () => {
    const { api } = cluster;
    await cluster.addAgent({ name: "large", cpu: 8 });
    await api.reaches(await api.submit(sleeper(6, { JobSet: "shares" })), "Running");
    const page = await open(cluster, "/queues");
    await textOf(card(page, "Pool default")).toContain("60% used");
    await api.ok("PUT", "nodes/large/labels", { Set: { Pool: "big" } });
    await textOf(card(page, "Pool big")).toContain("75% used");
    await textOf(card(page, "Pool default")).toContain("Nothing runs or waits here");

    const [leaving, wide] = [
      await api.submit(sleeper(1)),
      await api.submit(sleeper(2, { JobSet: "shares" })),
    ];
    await api.reaches(await api.submit(sleeper(1, { JobSet: "shares" })), "Running");
    const small = await api.submit(sleeper(1, { JobSet: "shares" }));
    await api.ok("DELETE", `jobs/${leaving}`);
    expect((await api.state(small)).Message).toContain(`is reserved for ${wide.slice(0, 10)}`);
    await textOf(card(page, "Pool default")).toMatch(/ 50% used.* 2 waiting/);
    await api.ok("DELETE", "job-sets/shares");
    const { Pools } = await api.get("queues");
    expect(Pools.map(({ Used }) => Used.CPU)).toEqual([0, 0]);
    await api.changeNode("large", "revoke");
  });

  test("a queue's page shows each pool's waiting jobs, however many wait in another", async () => {
    const { api } = cluster;
    await api.ok("PUT", "queues/held", { Quota: { CPU: 0 } });
    const waiting = (Pool, Name) => ({
      Name,
      Type: "service",
      Queue: "held",
      JobSet: "held",
      Pool,
      Tasks: [{ Name: "main", Engine: { Type: "docker", Params: { Image: "never-pulled" } } }],
    });
    await Promise.all(Array.from({ length: 101 }, (_, n) => api.submit(waiting("a", `a-${n}`))));
    await api.submit(waiting("b", "latecomer"));
    const page = await open(cluster, "/queues/held");
    await textOf(card(page, "Waiting for the pool b")).toContain("1 latecomer");
    await textOf(card(page, "Waiting for the pool a").locator("header")).toContain("100 of 101");
    await api.ok("DELETE", "job-sets/held");
  });

  test("a job's page says that it has more versions than it lists, and can show one of those", async () => {
    const { api } = cluster;
    const job = (n) =>
      sleeper(1, { Name: "often", Type: "service", Count: 0, Labels: { n: `${n}` } });
    await Promise.all(Array.from({ length: 52 }, (_, n) => api.submit(job(n))));
    const page = await open(cluster, "/jobs/often?version=1");
    await textOf(page.getByLabel("Version").locator("option:checked")).toBe("Version 1");
    await textOf(page.getByLabel("Version").locator("option:disabled")).toContain("job versions");
    await api.ok("DELETE", "jobs/often");
  });

  test("after a restart, waiting jobs give today's reason, and an absent node its own time", async () => {
    const before = await Cluster.start({ name: "pi" }, { name: "lost", labels: { Pool: "far" } });
    const joinToken = () => before.joinToken({ approves: false });
    await before.startAgent({ name: "new", joinToken });
    await expect.poll(() => before.api.nodeRegistry()).toMatchObject({ new: "PENDING" });
    const partial = await before.api.submit(sleeper(1.5, { Count: 2 }));
    await before.api.reaches(partial, "Running");
    await before.api.submit(sleeper(1.5, { Name: "queued" }));
    const stoppingMs = Date.now();
    await before.server.close();
    const stoppedMs = Date.now();
    await before.close();

    const after = await clusterOf({}, { directory: before.directory, ...before.server.ports });
    const page = await open(after, "/nodes/lost");
    const since = Date.parse(await page.locator(".heading time").first().getAttribute("datetime"));
    expect(since).toBeGreaterThanOrEqual(stoppingMs);
    expect(since).toBeLessThanOrEqual(stoppedMs);
    await page.goto("/nodes/new");
    await textOf(page.locator(".heading p")).toBe("Not connected");

    await page.goto(`/jobs/${partial}`);
    await textOf(card(page, "Nodes")).toContain("pi Offline");
    await textOf(page.locator(".notice")).toContain("pi is disconnected");
    await after.addAgent({ name: "pi", directory: before.devices[0].directory });
    await textOf(card(page, "Nodes")).toContain("pi Running");
    await textOf(page.locator(".notice")).toMatch(/Waiting for a node: pi [^;]*CPU/);
    const [jobs, queue] = [await after.api.get("jobs"), await after.api.get("queues/default")];
    expect([...jobs.Items, ...queue.Waiting].map(({ State }) => State.Message)).toEqual(
      Array(4).fill(expect.stringMatching(/^Waiting for a node: pi [^;]*CPU/)),
    );
  });
});
