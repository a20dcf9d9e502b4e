import { expect, test } from "vitest";
import { SimulatedFleet } from "../../test/simulation/fleet.ts";
import { keys } from "./layout.ts";

const SYNC_MS = 100;

/** A connected fleet of one node, whose orchestrator has a slow disk. */
async function slowFleet() {
  const fleet = await SimulatedFleet.start(1, 1);
  await fleet.time.advance(1000);
  fleet.hub.disk.latencyMs = () => SYNC_MS;
  return fleet;
}

test.for([
  ["is synced", undefined, 1],
  ["is refused", "before", 0],
])("readers see no change during a commit that %s", async ([, refusal, countAfter]) => {
  const fleet = await slowFleet();
  const { writer, queues } = fleet.orchestrator;
  const seen = () => ({
    jobs: writer.state.jobCount,
    executions: writer.state.usage(fleet.nodes[0].id).executions,
    queues: [...writer.state.queues()].length - 1,
  });
  fleet.hub.disk.refusal = () => refusal;
  const writes = Promise.allSettled([
    fleet.submit({ Type: "service" }),
    queues.change("team", (queue) => queue, "admin"),
  ]);

  await fleet.time.advance(SYNC_MS / 4);
  expect(seen()).toEqual({ jobs: 0, executions: 0, queues: 0 });

  await fleet.time.advance(SYNC_MS);
  await writes;
  expect(seen()).toEqual({ jobs: countAfter, executions: countAfter, queues: countAfter });
  expect(fleet.hub.disk.keys(keys.queue())).toHaveLength(countAfter);
});

test("a node loses access before its rejection is synced, and regains it only after its approval is", async () => {
  const fleet = await slowFleet();
  const { writer, nodeRegistry } = fleet.orchestrator;
  const [{ id, keyId }] = writer.state.nodes();
  const isMember = [];
  for (const change of ["reject", "approve"]) {
    void nodeRegistry[change](id, "admin");
    for (const ms of [SYNC_MS / 4, 10 * SYNC_MS]) {
      await fleet.time.advance(ms);
      isMember.push(writer.state.member(keyId) !== undefined);
    }
  }
  expect(isMember).toEqual([false, false, false, true]);
});

test("readers see an execution that a step changed outside a plan", async () => {
  const fleet = await slowFleet();
  const { writer } = fleet.orchestrator;
  fleet.hub.disk.latencyMs = () => 0;
  await fleet.submit({ Type: "service" });
  const [execution] = writer.state.executionsOn(fleet.nodes[0].id);
  await writer.write(({ state }) => state.putExecution({ ...execution, message: "changed" }));
  expect(writer.state.execution(execution.jobId, execution.id).message).toBe("changed");
});
