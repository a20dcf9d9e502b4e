import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { clusterOf, useCluster } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { inline, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";
import { passOnly, tapOn } from "../support/servers.ts";
import { AWS_VARIABLES, hasMinio, useMinio } from "../support/services.ts";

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

const DATA = randomBytes(350_000);

/** Runs a job whose result is larger than the tries could fetch without resuming, and gets it through the tap. */
async function expectResumed(api, tap, { Publisher, env, isResult }) {
  const task = {
    InputSources: [{ Source: inline(DATA), Target: "/data" }],
    ResultPaths: [{ Name: "out", Path: "/out" }],
    Publisher,
  };
  const { JobID } = await api.run(wasmJob(SHELL, ["cat data", "write out/a b"], { task }));
  const ranges = [];
  tap.relay = (request, reply, response) => {
    if (request.method !== "GET" || !isResult.test(request.url)) return false;
    ranges.push(request.headers.range);
    return passOnly(60_000, reply, response, () => response.destroy());
  };
  const directory = scratch();
  const { code, stderr } = await dunlin(["job", "get", JobID, "--output-dir", directory], { env })
    .done;
  expect(code, stderr).toBe(0);
  expect(readFileSync(join(directory, "stdout")).equals(DATA)).toBe(true);
  expect(ranges.filter(Boolean).length).toBeGreaterThan(4);
}

test("`job get` resumes a result that is cut more often than it has tries", async () => {
  const { api } = await clusterOf({ pi: {} });
  const tap = await tapOn(api.url);
  await expectResumed(api, tap, { env: { DUNLIN_API: tap.url }, isResult: /\.tar\.gz/ });
});

describe.skipIf(!hasMinio())("`job get` resumes from S3", () => {
  const minio = useMinio();

  test.for([
    ["an archive by its presigned URL", "gzip", /\.tar\.gz/],
    ["plain files", "plain", /stdout/],
  ])("%s", async ([, Encoding, isResult]) => {
    const tap = await tapOn(minio.url);
    const s3 = minio.account(tap.url);
    const { api } = await clusterOf({ pi: { s3 } }, { s3 });
    const Publisher = { Type: "s3", Params: { Bucket: await minio.bucket(), Key: "a", Encoding } };
    const env = { ...AWS_VARIABLES, AWS_ENDPOINT_URL: tap.url, DUNLIN_API: api.url };
    await expectResumed(api, tap, { Publisher, env, isResult });
  });
});
