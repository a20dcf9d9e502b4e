import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { hasDocker } from "../support/docker.ts";
import { scratch } from "../support/environment.ts";
import {
  environmentOf,
  logAtEnd,
  runExample,
  submitExample,
  useTwoHosts,
} from "../support/frameworks.ts";

/** Which rank is on which host is the scheduler's choice. */
function resultsIn(log) {
  const lines = [...log.matchAll(/rank (\d+) of (\d+) on (\w+) has ([\d. ]+)/g)];
  const column = (index) => [...new Set(lines.map((line) => line[index]))].sort().join();
  return { ranks: column(1), size: column(2), nodes: column(3), result: column(4) };
}

/** Every rank has the same result, and both hosts took part. */
function expectOnAll(log, size, result) {
  const ranks = [...Array(size).keys()].join();
  expect(resultsIn(log), log).toEqual({ ranks, size: `${size}`, nodes: "east,west", result });
}

describe.skipIf(!hasDocker())("Across two hosts", () => {
  const { hosts, startFleet } = useTwoHosts();

  test("PyTorch reduces over two processes on each", async () => {
    expectOnAll(await runExample(await startFleet(), "pytorch/job.yaml"), 4, "10");
  });

  test("elastic PyTorch reduces over the two of its four members that fit", async () => {
    expectOnAll(await runExample(await startFleet(), "pytorch/elastic.yaml"), 2, "3");
  });

  test("elastic PyTorch keeps its sum while a member joins, crashes, returns and leaves", async () => {
    const api = await startFleet();
    await api.ok("PUT", "nodes/west/cordon");
    const id = await submitExample(api, "pytorch/resize.yaml");
    const roundsIn = (log) => [...log.matchAll(/(\d) members went on from (\d+)/g)];
    const reaches = (sizes) =>
      vi.waitFor(
        async () => {
          const log = await api.logs(id);
          expect(
            roundsIn(log)
              .map(([, size]) => size)
              .join(""),
            log,
          ).toMatch(sizes);
        },
        { timeout: 150_000, interval: 500 },
      );
    await reaches(/^2$/);
    await api.ok("PUT", "nodes/west/uncordon");
    await reaches(/^23$/);
    hosts.west.cli("kill", hosts.west.cli("ps", "--quiet"));
    // The other two go on alone if the member is slow to return.
    await reaches(/^232?3$/);
    await api.ok("PUT", "nodes/west/drain", { Deadline: "1s" });
    await reaches(/^232?32$/);
    hosts.east.cli("exec", hosts.east.cli("ps", "--quiet", "--latest"), "touch", "/tmp/stop");

    const log = await logAtEnd(api, id);
    const [, count, total] = /numbers to (\d+) add up to (\d+)/.exec(log).map(Number);
    expect(total).toBe((count * (count + 1)) / 2);
    const counts = [...roundsIn(log).map((round) => Number(round[2])), count];
    expect(counts, "no round lost the progress").toEqual(
      [...new Set(counts)].sort((a, b) => a - b),
    );
    const stayed = (await api.executions(id)).filter(({ NodeID }) => NodeID === "east");
    expect(stayed, "the other two members never restarted").toHaveLength(2);
  }, 600_000);

  test.for(["Full", "Bridge"])("TensorFlow learns a mean on the network %s", async (type) => {
    const edit = (text) => text.replaceAll("Type: Full", `Type: ${type}`);
    expectOnAll(await runExample(await startFleet(), "tensorflow/job.yaml", edit), 2, "15.0");
  });

  test("TensorFlow adds up numbers on a parameter server", async () => {
    expect(await runExample(await startFleet(), "tensorflow/parameter-server.yaml")).toMatch(
      /read 5050 from \/job:ps/,
    );
  });

  test.for(["xgboost", "lightgbm"])("%s learns from four members' rows", async (name) => {
    expectOnAll(await runExample(await startFleet(), `${name}/job.yaml`), 4, "10.0 20.0 30.0 40.0");
  });

  test("lightgbm learns through Kubeflow's variables, with a worker on each host", async () => {
    const log = await runExample(await startFleet(), "lightgbm/kubeflow.yaml");
    expectOnAll(log, 3, "10.0 20.0 30.0");
  });

  test("lightgbm fails through Kubeflow's variables, and does not hang, with two workers on a host", async () => {
    const api = await startFleet();
    const edit = (text) => text.replace("Count: 2", "Count: 3");
    const id = await submitExample(api, "lightgbm/kubeflow.yaml", edit);
    expect(await logAtEnd(api, id, "Failed")).toContain("KeyError: 'WORKER_ADDRS'");
    expect(JSON.stringify(await api.get(`jobs/${id}/history`))).toContain("shares the host");
  });

  test("Paddle learns a mean, with two members on each", async () => {
    expectOnAll(await runExample(await startFleet(), "paddle/job.yaml"), 4, "25.0");
  });

  test("MXNet learns a mean on a parameter server", async () => {
    expectOnAll(await runExample(await startFleet(), "mxnet/job.yaml"), 2, "15.0");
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
