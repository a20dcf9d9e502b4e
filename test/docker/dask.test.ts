import { describe, expect, test } from "vitest";
import { hasDocker } from "../support/docker.ts";
import { hasEnvironment, runExample, useTwoHosts } from "../support/frameworks.ts";

describe.skipIf(!hasDocker() || !hasEnvironment("dask"))("Dask", () => {
  const { startFleet } = useTwoHosts();

  test("the example adds up numbers on two hosts", async () => {
    const log = await runExample(await startFleet(), "dask/job.yaml");
    const [, total] = /got (\d+)/.exec(log) ?? [];
    expect(total, log).toBe("499999500000");
    // A host holds two members, so the runner and the two workers can't all be on one.
    expect(new Set(/^runner-0: \w+ got .*/m.exec(log)[0].match(/east|west/g)).size).toBe(2);
  });
});
