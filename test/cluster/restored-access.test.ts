import { expect, test } from "vitest";
import { clusterOf } from "../support/cluster.ts";
import { HELLO, onNode, SHELL, wasmJob } from "../support/guests.ts";

/** Makes a backup, and gives a function that restores it and waits for the orchestrator. */
async function backUp(api) {
  const backup = Buffer.from(await (await api.fetch("backup", { method: "POST" })).arrayBuffer());
  return async () => {
    await api.ok("POST", "restore", backup);
    await expect.poll(async () => JSON.stringify(await api.get("audit"))).toContain("Restored");
  };
}

test("a restore does not admit a rejected node again, and its work is given up on", async () => {
  const { api } = await clusterOf({ pi: {}, other: {} });
  const fields = { ...onNode("pi"), Disconnect: { ReplaceAfter: "never" } };
  const id = await api.submit(wasmJob(SHELL, ["sleep 999999"], fields));
  await api.reaches(id, "Running");
  const restore = await backUp(api);
  await api.changeNode("pi", "reject");
  await restore();
  await expect.poll(() => api.nodeRegistry()).toEqual({ pi: "REJECTED", other: "CONNECTED" });
  expect(await api.state(id)).toMatchObject({ Details: { ErrorCode: "NodeLost" } });
});

test("a restore brings back neither a used join token nor an old key for webhooks", async () => {
  const cluster = await clusterOf({});
  const { api } = cluster;
  const token = await cluster.joinToken();
  const restore = await backUp(api);
  await cluster.addAgent({ name: "first", joinToken: () => token });
  const key = await api.ok("POST", "notifications/key", { Rotate: true });
  await restore();
  await expect(cluster.addAgent({ name: "second", joinToken: () => token })).rejects.toThrow(
    "has been used",
  );
  expect(await api.ok("POST", "notifications/key", {})).toEqual(key);
});

test("a restore remembers which nodes were given a secret", async () => {
  const { api } = await clusterOf({ early: {}, late: {} });
  await api.ok("PUT", "secrets/token", "a value");
  const restore = await backUp(api);
  for (const name of ["early", "late"])
    await api.run(wasmJob(HELLO, [], { ...onNode(name), task: { Env: { T: "secret:token" } } }));
  await api.changeNode("early", "revoke");
  await restore();
  await api.changeNode("late", "revoke");
  expect((await api.get("secrets")).Items).toMatchObject([{ ExposedTo: ["early", "late"] }]);
});
