import { expect, test } from "vitest";
import { failureOf, gate } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { movableClock } from "../support/environment.ts";
import { HELLO, onNode, SHELL, wasmJob } from "../support/guests.ts";

const ONCE = { Disconnect: { ReplaceAfter: "never" } };
const WAITS = { Timeouts: { QueueTimeout: "1h" } };

const backupOf = async (api) =>
  new Uint8Array(await (await api.fetch("backup", { method: "POST" })).arrayBuffer());

async function restore(api, backup) {
  await api.ok("POST", "restore", backup);
  await expect
    .poll(async () => (await api.get("audit?reverse=true&limit=1")).Items[0].Message)
    .toMatch(/^Restored/);
}

test("a restore reruns no job that runs at most once, and keeps one that has not started", async () => {
  const door = gate();
  const options = { allowedPaths: [`${door.directory}:rw`] };
  const cluster = await clusterOf({ pi: options, held: { ...options, holdBids: "all" } });
  const { api } = cluster;
  const submit = (name, job) =>
    api.submit(
      wasmJob(SHELL, [`append gate/${name} x`], {
        task: { ...door.task, ...WAITS },
        ...onNode("pi"),
        ...job,
      }),
    );
  await api.ok("PUT", "nodes/pi/cordon");
  const ran = {
    queued: await submit("queued", ONCE),
    gang: await submit("gang", { ...ONCE, Gang: {} }),
    bid: await submit("bid", { ...ONCE, ...onNode("held") }),
  };
  const usual = await submit("usual", { Disconnect: { ReplaceAfter: "5m" } });
  const waiting = await submit("waiting", { ...ONCE, ...onNode("later") });
  await expect.poll(async () => (await api.state(ran.bid)).Message).toContain("approval");
  const backup = await backupOf(api);

  await api.ok("PUT", "nodes/pi/uncordon");
  await api.ok("PUT", `jobs/${ran.bid}/bids`, { Action: "approve" });
  for (const id of [usual, ...Object.values(ran)]) await api.reaches(id, "Completed");
  await restore(api, backup);
  await api.ok("PUT", "nodes/pi/uncordon");
  await api.reaches(usual, "Completed");
  expect(door.files()).toEqual({ queued: "x\n", gang: "x\n", bid: "x\n", usual: "x\nx\n" });
  for (const id of Object.values(ran))
    expect(failureOf(await api.get(`jobs/${id}`)).Message).toContain("It may have run");

  await api.ok("PUT", `jobs/${ran.queued}/rerun`);
  await api.reaches(ran.queued, "Completed");
  await api.ok("PUT", "nodes/pi/labels", { Set: { name: "later" } });
  await api.reaches(waiting, "Completed");
});

test("on a new machine, a waiting job that runs at most once fails", async () => {
  const [{ api: old }, { api }] = [await clusterOf({}), await clusterOf({})];
  const id = await old.submit(wasmJob(HELLO, [], { ...ONCE, task: WAITS }));
  await restore(api, await backupOf(old));
  expect(failureOf(await api.get(`jobs/${id}`))).toMatchObject({
    Message: expect.stringContaining("It may have run"),
    Hint: expect.stringContaining("dunlin job rerun"),
  });
});

test("a restore fires no slot of a schedule a second time", async () => {
  const clock = movableClock();
  clock.skip(-3 * 86_400_000);
  const { api } = await clusterOf({}, { clock });
  const Trigger = { Cron: "0 0 * * *", CatchUp: 1 };
  await api.submit(wasmJob(HELLO, [], { ...ONCE, Name: "nightly", Trigger, task: WAITS }));
  const backup = await backupOf(api);
  clock.skip(3 * 86_400_000);
  await restore(api, backup);
  expect((await api.get("jobs")).Items.map(({ Name }) => Name)).toEqual(["nightly"]);
});
