import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { hasDocker } from "../support/docker.ts";
import { scratch } from "../support/environment.ts";
import { environmentOf, runExample, useTwoHosts } from "../support/frameworks.ts";

/** Which rank is on which host is the scheduler's choice. */
function reductionsIn(log) {
  const lines = [...log.matchAll(/rank (\d+) of (\d+) on (\w+) has (\d+)/g)];
  const column = (index) => [...new Set(lines.map((line) => line[index]))].sort().join();
  return { ranks: column(1), size: column(2), nodes: column(3), sum: column(4) };
}

describe.skipIf(!hasDocker())("Across two hosts", () => {
  const startFleet = useTwoHosts();

  test("PyTorch reduces over two processes on each", async () => {
    const log = await runExample(await startFleet(), "pytorch/job.yaml");
    const expected = { ranks: "0,1,2,3", size: "4", nodes: "east,west", sum: "10" };
    expect(reductionsIn(log), log).toEqual(expected);
  });

  test("elastic PyTorch reduces over the two of its four members that fit", async () => {
    const log = await runExample(await startFleet(), "pytorch/elastic.yaml");
    const expected = { ranks: "0,1", size: "2", nodes: "east,west", sum: "3" };
    expect(reductionsIn(log), log).toEqual(expected);
  });

  test("Ray runs a task on the worker", async () => {
    expect(await runExample(await startFleet(), "ray/job.yaml")).toMatch(
      /the head on (east|west) got 144 from the worker on (?!\1)(east|west)/,
    );
  });

  test("MPI passes a message round a ring", async () => {
    const api = await startFleet();
    const key = join(scratch(), "key");
    const keygen = join(environmentOf("mpi"), "bin/ssh-keygen");
    execFileSync(keygen, ["-q", "-t", "ed25519", "-N", "", "-f", key]);
    await api.ok("PUT", "secrets/mpi-key", readFileSync(key, "utf8"));
    expect(await runExample(api, "mpi/job.yaml")).toMatch(
      /the ring went through (east, west|west, east)\n/,
    );
  });
});
