import { expect, test } from "vitest";
import { SimulatedFleet, sleepJob } from "../../test/simulation/fleet.ts";
import { keys } from "../state/layout.ts";
import { Remover } from "./remover.ts";

test("an ended version stays if an earlier step of the same commit makes it the one to revert to", async () => {
  const fleet = await SimulatedFleet.start(1, 0);
  const { writer, records, jobs } = fleet.orchestrator;
  const service = { Name: "web", Type: "service" };
  const jobId = await fleet.submit(service);
  void jobs.stop(jobId, "");
  await fleet.time.advance(1000);
  const [key] = fleet.hub.disk.keys(keys.ended());
  const remover = new Remover({ writer, records, undownloaded: { hasAny: () => false } });

  // The submission and the removal both queue behind this slow commit, and so share the next one.
  fleet.hub.disk.latencyMs = () => 100;
  void writer.write((transaction) => transaction.put(keys.formerName("pi"), true));
  await fleet.time.advance(1);
  fleet.hub.disk.latencyMs = () => 0;
  void jobs.submit(sleepJob(service));
  const pruned = remover.prune({ key, value: fleet.hub.disk.read(key) });
  await fleet.time.advance(1000);

  expect(await pruned).toBeUndefined();
  expect(fleet.hub.disk.read(keys.supersededJob(jobId, 1)).version).toBe(1);
});
