import { expect, test } from "vitest";
import { clusterOf } from "../support/cluster.ts";

test("a gang that is fetched and posted back has not changed", async () => {
  const { api } = await clusterOf({});
  const role = (Name, Count) => ({
    Name,
    Count,
    Engine: { Type: "docker", Params: { Image: "box" } },
    Network: { Type: "Full" },
    Timeouts: { QueueTimeout: "1h" },
  });
  const id = await api.submit({
    Name: "train",
    Type: "batch",
    Gang: { Framework: "pytorch", Elastic: true, MinAvailable: 2, Within: "site" },
    Tasks: [role("Master"), role("Worker", 3)],
  });
  const { Job } = await api.get(`jobs/${id}`);
  expect(Job).toMatchObject({ Count: 4, Gang: { Success: "master" }, Tasks: [{}, { Count: 3 }] });
  expect(await api.submit(Job)).toBe(id);
  expect((await api.get(`jobs/${id}`)).Job.Version).toBe(Job.Version);
});
