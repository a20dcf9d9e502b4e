import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { clusterOf, useCluster } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { inline, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";
import { passOnly, tapOn } from "../support/servers.ts";

const cluster = useCluster();

/** Passes connections on to a port, and cuts each one once it has carried so many bytes. */
async function badLink(port, bytesPerConnection) {
  const link = { cuts: 0, bytes: 0 };
  const server = createServer((near) => {
    const far = connect(port, "127.0.0.1");
    let carried = 0;
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from
        .on("error", () => {})
        .on("close", () => to.end())
        .pipe(to);
      from.on("data", ({ length }) => {
        link.bytes += length;
        carried += length;
        if (carried < bytesPerConnection) return;
        link.cuts++;
        near.destroy();
        far.end();
        far.unpipe().removeAllListeners("data").resume();
      });
    }
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close());
  return Object.assign(link, { url: `https://127.0.0.1:${server.address().port}` });
}

test("a download and an upload both finish over a link that cuts every request before its first MiB", async () => {
  const { httpsUrl, brokerUrl } = cluster.server.loopback;
  const link = await badLink(new URL(httpsUrl).port, 600_000);
  await cluster.addAgent({ addresses: { httpsUrls: [link.url], brokerUrl } });

  const data = randomBytes(4_000_000);
  const job = (command) =>
    wasmJob(SHELL, [command], {
      task: { InputSources: [{ Source: inline(data), Target: "/data" }] },
    });
  const { JobID, Executions } = await cluster.api.run(job("cat data"));
  expect(Executions.Items).toMatchObject([{ Run: 1, ComputeState: { Name: "Completed" } }]);
  expect(
    Buffer.from(await (await cluster.api.fetch(`jobs/${JobID}/logs`)).arrayBuffer()).equals(data),
  ).toBe(true);
  expect(link.cuts).toBeGreaterThanOrEqual(4);

  const before = link.bytes;
  expect((await cluster.api.run(job("hold data"))).Job.State.StateType).toBe("Completed");
  expect(link.bytes - before).toBeLessThan(10_000);
});

test("`job get` resumes a result that is cut more often than it has tries", async () => {
  const { api } = await clusterOf({ pi: {} });
  const data = randomBytes(1_000_000);
  const task = {
    InputSources: [{ Source: inline(data), Target: "/data" }],
    ResultPaths: [{ Name: "out", Path: "/out" }],
  };
  const { JobID } = await api.run(wasmJob(SHELL, ["cat data", "write out/a b"], { task }));
  const tap = await tapOn(api.url);
  const isResult = ({ url }) => url.includes(".tar.gz");
  tap.relay = (request, reply, response) =>
    isResult(request) && passOnly(100_000, reply, response, () => response.destroy());

  const directory = scratch();
  const env = { DUNLIN_API: tap.url };
  const { code, stderr } = await dunlin(["job", "get", JobID, "--output-dir", directory], { env })
    .done;
  expect(code, stderr).toBe(0);
  expect(readFileSync(join(directory, "stdout")).equals(data)).toBe(true);
  expect(tap.seen.filter(isResult).length).toBeGreaterThan(10);
});
