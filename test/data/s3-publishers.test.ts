import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { download, failureOf, gate, runOf, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { onNode, publishingJob, readingJob } from "../support/guests.ts";
import { tapOn } from "../support/servers.ts";
import { CREDENTIALS, hasMinio, useMinio } from "../support/services.ts";

const WRITES = ["echo hi", "mkdir out/sub", "write out/sub/a.txt alpha"];
const FILES = { stdout: "hi\n", stderr: "", exitCode: "0", "out/sub/a.txt": "alpha\n" };
const BIG_BYTES = 20 * 2 ** 20;

describe.skipIf(!hasMinio())("publishing to S3", () => {
  const minio = useMinio();
  const resultOf = async (api, { JobID }) => (await api.get(`jobs/${JobID}/results`)).Items[0];
  const parts = ({ seen }) => seen.flatMap(({ url }) => /partNumber=(\d+)/.exec(url)?.[1] ?? []);

  test("the link that a token gets leads to S3 only for as long as the token lasts", async () => {
    const { api } = await clusterOf({ pi: { s3: minio.account() } }, { s3: minio.account() });
    const job = publishingJob("s3", { Bucket: await minio.bucket(), Key: "a" }, WRITES);
    const { Token, ID } = await api.ok("POST", "tokens", { Name: "ann", Role: "read" });
    const { PreSignedURL } = (await resultOf(api.with(Token), await api.run(job))).Params;
    expect(await download(PreSignedURL)).toEqual(FILES);
    await api.ok("DELETE", `tokens/${ID}`);
    expect((await fetch(PreSignedURL)).status).toBe(401);
  });

  test("an archive goes under its key with the placeholders filled in, and comes back by a presigned URL", async () => {
    const { api } = await clusterOf(
      { pi: { s3: minio.account(), labels: { site: "oslo øst" } } },
      { s3: minio.account() },
    );
    const Bucket = await minio.bucket();
    const Key = "{label:site}/{nodeID}/{date}/{time}-{jobID}-{executionID}-{partitionIndex}";
    const reply = await api.run(publishingJob("s3", { Bucket, Key }, WRITES));
    const [key] = await minio.keys(Bucket);
    expect(key).toMatch(
      new RegExp(`^oslo øst/pi/\\d{8}/\\d{6}-${reply.JobID}-${runOf(reply).ID}-0\\.tar\\.gz$`),
    );

    const { Type, Params } = await resultOf(api, reply);
    expect([Type, Params.SourceSpec]).toMatchObject(["s3PreSigned", { Bucket, Key: key }]);
    expect(await download(Params.PreSignedURL)).toEqual(FILES);
    expect(stdoutOf(await api.run(readingJob("s3", Params.SourceSpec, ["ls in"])))).toMatch(
      /-0\.tar\.gz\n$/,
    );
  });

  test("a job's own credentials read and publish where the nodes have none", async () => {
    const reach = { allowedAddresses: ["127.0.0.0/8"] };
    const { api } = await clusterOf({ a: reach, b: reach, strict: {} });
    const Bucket = await minio.bucket({ "in.txt": "private" });
    await api.ok("PUT", "secrets/s3", CREDENTIALS.secretAccessKey);
    await api.ok("PUT", "secrets/stale", "an old key");
    const at = (Key, secret = "s3") => ({
      Bucket,
      Key,
      Endpoint: minio.url,
      Credentials: { AccessKeyID: CREDENTIALS.accessKeyId, SecretAccessKey: `secret:${secret}` },
    });
    const copying = (secret, job) =>
      readingJob("s3", at("in.txt", secret), ["cat in/in.txt"], {
        ...job,
        task: { Publisher: { Type: "s3", Params: { ...at("{nodeName}"), Encoding: "plain" } } },
      });

    const reply = await api.run(copying("s3", { Type: "ops" }));
    expect([
      await minio.text(`${Bucket}/a/stdout`),
      await minio.text(`${Bucket}/b/stdout`),
    ]).toEqual(["private", "private"]);
    expect(
      JSON.stringify(reply.Executions.Items.find(({ NodeID }) => NodeID === "strict")),
    ).toContain("--allow-address");
    expect(JSON.stringify([reply, await api.get(`jobs/${reply.JobID}/results`)])).not.toContain(
      CREDENTIALS.secretAccessKey,
    );
    expect(failureOf(await api.run(copying("stale", onNode("a"))))).toMatchObject({
      ErrorCode: "AccessDenied",
    });
  });

  test("plain results are single objects, large ones in parts, with no checksum headers and no host file", async () => {
    const tap = await tapOn(minio.url);
    const { api } = await clusterOf({ pi: { s3: minio.account(tap.url) } });
    const Bucket = await minio.bucket();
    const secret = join(scratch(), "secret");
    writeFileSync(secret, "host");
    const links = [
      `symlink ${secret} out/absolute`,
      "symlink ../../../../node.key out/relative",
      "symlink sub out/inner",
      "mkdir out/empty",
    ];
    const reply = await api.run(
      publishingJob("s3", { Bucket, Key: "r", Encoding: "plain" }, [
        ...WRITES,
        `fill out/big ${BIG_BYTES}`,
        ...links,
      ]),
    );

    expect(await minio.keys(Bucket)).toEqual([
      "r/exitCode",
      "r/out/big",
      "r/out/sub/a.txt",
      "r/stderr",
      "r/stdout",
    ]);
    expect(runOf(reply).FileWarnings).toMatch(
      /outside their tree were left out: "out\/relative".* empty directories were left out.*"out\/empty".* symbolic links were left out.*"out\/inner"/,
    );
    expect((await minio.text(`${Bucket}/r/out/big`)) === "x".repeat(BIG_BYTES)).toBe(true);
    expect(parts(tap).sort()).toEqual(["1", "2", "3"]);
    expect(JSON.stringify(tap.seen)).not.toMatch(/checksum|content-md5|aws-chunked|trailer/i);
    expect(new Set(tap.seen.map(({ headers }) => `http://${headers.host}`))).toEqual(
      new Set([tap.url]),
    );
    expect(await resultOf(api, reply)).toMatchObject({
      Type: "s3",
      Params: { Bucket, Key: "r/", Endpoint: tap.url },
    });
  });

  test("a failed upload goes on from its last part, through a restart too, and the task runs once", async () => {
    const tap = await tapOn(minio.url);
    const runs = gate();
    const settings = { s3: minio.account(tap.url), allowedPaths: [`${runs.directory}:rw`] };
    const cluster = await clusterOf({ pi: settings });
    const Bucket = await minio.bucket();
    tap.fault = ({ url }, response) => /partNumber=[23]/.test(url) && response.writeHead(503).end();
    const commands = ["append gate/runs once", `fill out/big ${BIG_BYTES}`];
    const id = await cluster.api.submit(
      publishingJob("s3", { Bucket, Key: "{time}", Encoding: "plain" }, commands, {
        task: runs.task,
      }),
    );
    await expect
      .poll(async () => (await cluster.api.executions(id)).at(-1).ComputeState)
      .toMatchObject({ Name: "Publishing", Message: expect.stringMatching(/^Trying again: /) });

    await cluster.nodes.pi.close();
    tap.fault = undefined;
    await cluster.restart(cluster.nodes.pi, settings);
    expect((await cluster.api.wait(id)).Job.State.StateType).toBe("Completed");
    expect(runs.files()).toEqual({ runs: "once\n" });
    expect(parts(tap).filter((part) => part === "1")).toHaveLength(1);
    expect(await minio.keys(Bucket)).toHaveLength(4);
  });

  test("an upload that the server has dropped starts over, and an error inside a 200 is no success", async () => {
    const tap = await tapOn(minio.url);
    const { api } = await clusterOf({ pi: { s3: minio.account(tap.url) } });
    const Bucket = await minio.bucket();
    const faults = [
      [200, "InternalError"],
      [404, "NoSuchUpload"],
    ];
    tap.fault = ({ method, url }, response) => {
      const [status, code] =
        (method === "POST" && url.includes("uploadId") && faults.shift()) || [];
      return status && response.writeHead(status).end(`<Error><Code>${code}</Code></Error>`);
    };
    await api.run(
      publishingJob("s3", { Bucket, Key: "r", Encoding: "plain" }, [`fill out/big ${BIG_BYTES}`]),
    );
    expect((await minio.text(`${Bucket}/r/out/big`)).length).toBe(BIG_BYTES);
    expect(parts(tap)).toHaveLength(6);
  });

  test("a bucket with Object Lock gets the signed Content-MD5 that Amazon demands there", async () => {
    const tap = await tapOn(minio.url);
    const { api } = await clusterOf({ pi: { s3: minio.account(tap.url) } });
    const Bucket = await minio.bucket();
    const message =
      "Content-MD5 OR x-amz-checksum- HTTP header is required for Put Part requests with Object Lock parameters";
    // MinIO checks the digest, but does not ask for it.
    tap.fault = ({ method, headers }, response) =>
      method === "PUT" &&
      !headers.authorization.includes("content-md5") &&
      response
        .writeHead(400)
        .end(`<Error><Code>InvalidRequest</Code><Message>${message}</Message></Error>`);
    const commands = [`fill out/big ${8 * 2 ** 20 + 1}`];
    await api.run(publishingJob("s3", { Bucket, Key: "r", Encoding: "plain" }, commands));
    expect(await minio.keys(Bucket)).toEqual(["r/exitCode", "r/out/big", "r/stderr", "r/stdout"]);
  });

  test.for([
    ["a missing bucket", "gzip", "NotFound", "The bucket absent does not exist", "false"],
    ["bad credentials", "plain", "AccessDenied", "403 InvalidAccessKeyId", "false"],
    ["a stall", "gzip", "UploadFailed", "stalled: nothing moved", "true"],
  ])(
    "%s fails the job once, and its result waits on the node",
    async ([fault, Encoding, ErrorCode, message, Retryable]) => {
      const tap = await tapOn(minio.url);
      tap.fault = () => fault === "a stall";
      const credentials = {
        ...CREDENTIALS,
        ...(fault === "bad credentials" && { accessKeyId: "nobody" }),
      };
      const { api } = await clusterOf({
        pi: { s3: { endpoint: tap.url, credentials }, stallMs: 1000, uploadPatienceMs: 1500 },
      });
      const reply = await api.run(
        publishingJob("s3", { Bucket: "absent", Key: "r", Encoding }, WRITES),
      );
      expect(failureOf(reply)).toMatchObject({
        ErrorCode,
        Retryable,
        Message: expect.stringContaining(message),
        Hint: expect.stringContaining("waits on the node"),
      });
      expect(reply.Executions.Items).toHaveLength(1);
      expect(await download((await resultOf(api, reply)).Params.URL)).toEqual(FILES);
    },
  );

  test("a node declines before it runs if it could not publish", async () => {
    const { api } = await clusterOf({
      bare: {},
      pi: { s3: minio.account(), allowedAddresses: ["127.0.0.1"] },
    });
    const elsewhere = await tapOn(minio.url);
    const reason = async (params) =>
      failureOf(await api.run(publishingJob("s3", { Bucket: "any", Key: "k", ...params }, [])))
        .Message;
    expect(await reason({ Endpoint: elsewhere.url })).toContain(
      `pi has no credentials for ${elsewhere.url}`,
    );
    expect(await reason({ Key: "{label:site}" })).toMatch(
      /pi has no label site.*bare has no publisher "s3" \(its agent needs AWS_ACCESS_KEY_ID/,
    );
    expect(elsewhere.seen).toEqual([]);
  });

  test("s3managed uploads in parts from a node with no credentials", async () => {
    const tap = await tapOn(minio.url);
    const Bucket = await minio.bucket();
    const input = gate();
    writeFileSync(
      join(input.directory, "noise"),
      randomBytes(BIG_BYTES / 4)
        .toString("hex")
        .repeat(4),
    );
    const { api } = await clusterOf(
      { pi: { allowedPaths: [`${input.directory}:rw`] } },
      { s3: minio.account(tap.url), resultsBucket: { Bucket, Key: "results/" } },
    );
    const reply = await api.run(
      publishingJob("s3managed", {}, [...WRITES.slice(1), "cat gate/noise"], { task: input.task }),
    );
    expect(await minio.keys(Bucket)).toEqual([`results/${reply.JobID}/${runOf(reply).ID}.tar.gz`]);
    expect(parts(tap).length).toBeGreaterThan(1);
    const { Type, Params } = await resultOf(api, reply);
    expect([Type, Params.Managed]).toEqual(["s3PreSigned", true]);
    expect((await download(Params.PreSignedURL)).stdout === input.files().noise).toBe(true);
  });
});

test("s3managed is refused at once by an orchestrator that has no bucket", async () => {
  const { api } = await clusterOf({});
  expect(await api.call("POST", "jobs", publishingJob("s3managed", {}, []))).toMatchObject({
    status: 400,
    body: { Hint: expect.stringContaining("--results-bucket") },
  });
});
