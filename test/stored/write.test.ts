import { cpSync, existsSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { addHollowBundle } from "../support/bundles.ts";
import { clusterOf } from "../support/cluster.ts";
import { fromRoot, scratch } from "../support/environment.ts";
import { webServer } from "../support/servers.ts";
import { addKeys, ENDED, LIVE, NODE, repliesOf, UNREPORTED } from "./fleet.ts";

const KEPT = ["orchestrator/store", "orchestrator/blobs", "agent/store", "agent/inputs"];
const name = process.env.WRITE_STORES;

test.runIf(name)("writes a new sample of both stores", async () => {
  const target = fromRoot("test/stored", name);
  expect(existsSync(target), "A sample is never written again").toBe(false);
  const directory = scratch();
  await addKeys(directory);
  const hook = await webServer((_, response) => response.end());
  const cluster = await clusterOf(
    {},
    { directory: join(directory, "orchestrator"), webhooks: { allowed: [hook.url] } },
  );
  const { api } = cluster;
  const device = await cluster.addAgent({ ...NODE, directory });
  for (const [other, Action] of [
    ["stolen", "revoke"],
    ["retired", "forget"],
  ]) {
    await (await cluster.addAgent({ name: other })).close();
    await expect.poll(() => api.nodeRegistry()).toMatchObject({ [other]: "DISCONNECTED" });
    await api.changeNode(other, Action);
  }
  await api.ok("PUT", "nodes/pi/labels", { Set: { ring: "1" } });
  await api.ok("POST", "tokens", { Name: "ci", Role: "read" });
  await api.ok("PUT", "secrets/token", "not a secret either");
  await api.ok("PUT", "queues/team", { Weight: 2, Quota: { CPU: 1 } });
  await api.ok("POST", "notifications/key", { Rotate: true });
  await addHollowBundle(api, "0.0.1");
  await api.ok("POST", "upgrades", { Settings: { cpu: 1 }, Nodes: ["pi"] });

  await api.run(ENDED.result);
  await api.fetch("jobs?wait=100s", {
    method: "POST",
    headers: { "Idempotency-Key": "second" },
    body: JSON.stringify({ ...ENDED.result, Priority: 1 }),
  });
  await api.run({ ...ENDED.failure, Notifications: [{ On: "Failed", URL: hook.url }] });
  for (const job of Object.values(LIVE)) await api.submit(job);
  await api.reaches("daemon", "Running");
  await expect
    .poll(async () => (await api.get("jobs/ticking/trigger")).Items[0]?.Runs)
    .toBeTruthy();
  await api.reaches(await api.submit(UNREPORTED), "Running");
  await cluster.server.close();
  await sleep(5000);
  await device.close();

  for (const path of KEPT)
    cpSync(join(directory, path), join(target, path), {
      recursive: true,
      filter: (source) => !/^(LOCK|LOG|LOG\.old)$/.test(basename(source)),
    });
  const reopened = await clusterOf({}, { directory: cluster.directory });
  writeFileSync(join(target, "replies.json"), JSON.stringify(await repliesOf(reopened.api)));
});
