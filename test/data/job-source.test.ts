import { describe, expect, test } from "vitest";
import { clusterOf } from "../support/cluster.ts";
import { CREDENTIALS, hasKubo, hasMinio, useKubo, useMinio } from "../support/services.ts";
import { OUT, reader, script, WRITES, workflow } from "../support/workflows.ts";

async function expectReadBack({ api }, Publisher) {
  const write = script("write", WRITES, { Type: "ops", task: { ...OUT, Publisher } });
  const { Job } = await api.run(workflow([write, reader("read", { Job: "write" })]));
  expect([Job.State.Message, await api.logs("report", "?step=read")]).toEqual([
    "Completed",
    "/in/pi/out/a: wrote\n/in/pi/stdout: said\n",
  ]);
}

describe.skipIf(!hasMinio())("a job source reads results in S3", () => {
  const minio = useMinio();

  test.each(["gzip", "plain"])("that are encoded as %s", async (Encoding) => {
    const Params = { Bucket: await minio.bucket(), Key: "{jobID}/{nodeName}", Encoding };
    await expectReadBack(await clusterOf({ pi: { s3: minio.account() } }), { Type: "s3", Params });
  });

  test("unless several runs put their files under one key", async () => {
    const { api } = await clusterOf({ pi: { s3: minio.account() } });
    const Params = { Bucket: await minio.bucket(), Key: "all", Encoding: "plain" };
    await api.run(
      script("p", WRITES, { Count: 2, task: { ...OUT, Publisher: { Type: "s3", Params } } }),
    );
    const { body } = await api.call("POST", "jobs", reader("r", { Job: "p" }));
    expect(body.Message).toContain("put their files under one S3 key");
  });

  test("with the credentials that published them", async () => {
    const cluster = await clusterOf({ pi: { allowedAddresses: ["127.0.0.0/8"] } });
    await cluster.api.ok("PUT", "secrets/s3", CREDENTIALS.secretAccessKey);
    const Credentials = { AccessKeyID: CREDENTIALS.accessKeyId, SecretAccessKey: "secret:s3" };
    const Params = { Bucket: await minio.bucket(), Key: "a/", Endpoint: minio.url, Credentials };
    await expectReadBack(cluster, { Type: "s3", Params });
  });

  test("in the orchestrator's bucket", async () => {
    const resultsBucket = { Bucket: await minio.bucket(), Key: "" };
    const cluster = await clusterOf({ pi: {} }, { s3: minio.account(), resultsBucket });
    await expectReadBack(cluster, { Type: "s3managed" });
  });
});

describe.skipIf(!hasKubo())("a job source reads results in IPFS", () => {
  const kubo = useKubo();

  test("by their CID", async () => {
    await expectReadBack(await clusterOf({ pi: { ipfsApi: kubo.api } }), { Type: "ipfs" });
  });
});
