import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { Http } from "../../core/remote/http.ts";
import { S3Bucket } from "../../core/remote/s3/bucket.ts";
import { listAll } from "../../core/remote/s3/listing.ts";
import { BucketSigner } from "../../core/remote/s3/signer.ts";
import { S3Backend } from "../../orchestrator/blobs/s3-backend.ts";
import { failureOf, runOf, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { readingJob, SHELL } from "../support/guests.ts";
import { passOnly, tapOn } from "../support/servers.ts";
import { CREDENTIALS, hasMinio, useMinio } from "../support/services.ts";

const VERSIONING = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";

describe.skipIf(!hasMinio())("the s3 source", () => {
  const minio = useMinio();
  const fleet = (more) => clusterOf({ pi: { s3: minio.account(), ...more } });
  const s3 = (Params, commands = [], more) => readingJob("s3", Params, commands, more);
  const ONCE = { Disconnect: { ReplaceAfter: "never" } };

  test("gives a directory, with paths from the key's last slash on", async () => {
    const { api } = await fleet();
    const odd = "a b+c&<d>%2e(é)*'.txt";
    const Bucket = await minio.bucket({
      "logs/app-1.log": "one",
      "logs/app-2.csv": "two",
      "logs/old/app-0.log": "zero",
      "logs/empty/": "",
      [`odd one/${odd}`]: "odd",
      top: "",
    });
    const shown = async (params, ...commands) =>
      stdoutOf(await api.run(s3({ Bucket, ...params }, commands)));
    expect(await shown({ Key: "logs/app-1.log" }, "ls in", "cat in/app-1.log")).toBe(
      "app-1.log\none",
    );
    expect(await shown({ Key: "logs/" }, "ls in", "cat in/old/app-0.log")).toBe(
      "app-1.log app-2.csv empty old\nzero",
    );
    expect(await shown({ Key: "logs/app-*" }, "ls in")).toBe("app-1.log app-2.csv\n");
    expect(await shown({ Key: "logs/", Filter: "^app.*\\.log$" }, "ls in")).toBe("app-1.log\n");
    expect(await shown({ Key: "logs/", Filter: "nothing" }, "ls in")).toBe("\n");
    expect(await shown({ Key: "odd one/" }, "ls in")).toBe(`${odd}\n`);
    expect(await shown({ Key: `odd one/${odd}` }, "ls in")).toBe(`${odd}\n`);
    expect(await shown({}, "ls in")).toBe("logs odd one top\n");
  });

  test("reads past the first thousand keys, splits them between partitions, and a second run fetches nothing", async () => {
    const tap = await tapOn(minio.url);
    const { api } = await fleet({ s3: minio.account(tap.url) });
    const names = Array.from({ length: 1050 }, (_, index) => String(index));
    const Bucket = await minio.bucket(
      Object.fromEntries(names.map((name) => [`p/${name}`, "12345"])),
    );
    const split = await api.run(
      s3({ Bucket, Key: "p/", Partition: { Type: "object" } }, ["ls in"], { Count: 3 }),
    );
    const shares = split.Executions.Items.filter(({ Run }) => Run).map(({ RunOutput }) =>
      RunOutput.Stdout.trim().split(" "),
    );
    expect(shares.flat().sort()).toEqual(names.sort());
    expect(Math.min(...shares.map(({ length }) => length))).toBeGreaterThan(300);

    tap.seen.length = 0;
    const whole = await api.run(s3({ Bucket, Key: "p/" }));
    expect(runOf(whole).Inputs).toMatchObject({ FetchedBytes: 0, LocalBytes: 5250 + SHELL.length });
    expect(tap.seen.filter(({ url }) => !url.includes("list-type"))).toEqual([]);
    await minio.put(Bucket, "p/7", "changed");
    const changed = await api.run(s3({ Bucket, Key: "p/" }, ["cat in/7"]));
    expect([stdoutOf(changed), runOf(changed).Inputs.FetchedBytes]).toEqual(["changed", 7]);
  });

  test("a prefix that is larger than the cache keeps what is cached, and needs no Resources.Disk", async () => {
    const { api } = await fleet({ cacheBytes: 3.5 * 2 ** 20 });
    const Bucket = await minio.bucket(
      Object.fromEntries([..."abcdefghij"].map((name) => [name, Buffer.alloc(2 ** 20)])),
    );
    const job = s3({ Bucket }, [], { task: { Resources: { Disk: "1MiB" } } });
    await api.run(job);
    const { ComputeState, Inputs } = runOf(await api.run(job));
    expect([ComputeState.Name, Inputs.LocalBytes > 2 ** 20]).toEqual(["Completed", true]);
  });

  test("reads a version, and checks a checksum in either spelling", async () => {
    const { api } = await fleet();
    const Bucket = await minio.bucket();
    await minio.call("PUT", `${Bucket}?versioning`, VERSIONING);
    const VersionID = (await minio.put(Bucket, "f", "old")).headers.get("x-amz-version-id");
    await minio.put(Bucket, "f", "new");
    const run = (params) => api.run(s3({ Bucket, Key: "f", ...params }, ["cat in/f"]));
    const digest = (text, encoding) => createHash("sha256").update(text).digest(encoding);
    expect(stdoutOf(await run({ VersionID, ChecksumSHA256: digest("old", "base64") }))).toBe("old");
    expect(stdoutOf(await run({ ChecksumSHA256: digest("new", "hex") }))).toBe("new");
    expect(failureOf(await run({ ChecksumSHA256: digest("old", "hex") }))).toMatchObject({
      ErrorCode: "ChecksumMismatch",
      Message: `s3://${Bucket}/f has the SHA-256 checksum ${digest("new", "hex")}, not ${digest("old", "hex")}`,
      Retryable: "false",
    });
  });

  test("says which of the bucket, the key and the credentials is wrong", async () => {
    const { api } = await fleet();
    const Bucket = await minio.bucket({ f: "x" });
    for (const [params, Message] of [
      [{ Bucket: "absent", Key: "f" }, "The bucket absent does not exist (NoSuchBucket)"],
      [{ Bucket: "absent" }, "The bucket absent does not exist (NoSuchBucket)"],
      [{ Bucket, Key: "g" }, `The key s3://${Bucket}/g does not exist (NoSuchKey)`],
      [{ Bucket, Key: "g/" }, `No key matches s3://${Bucket}/g/`],
    ])
      expect(failureOf(await api.run(s3(params)))).toMatchObject({
        ErrorCode: "NotFound",
        Message,
        Retryable: "false",
      });

    const wrong = await fleet({
      s3: { endpoint: minio.url, credentials: { ...CREDENTIALS, secretAccessKey: "wrong" } },
    });
    expect(failureOf(await wrong.api.run(s3({ Bucket, Key: "f" })))).toMatchObject({
      ErrorCode: "AccessDenied",
      Message: expect.stringContaining("403 SignatureDoesNotMatch"),
      Hint: expect.stringContaining("AWS_SECRET_ACCESS_KEY"),
      Retryable: "false",
    });
  });

  test("a node without the credentials leaves the job to one that has them, though that one is away", async () => {
    const cluster = await clusterOf({
      able: { s3: minio.account() },
      bare: { s3: { endpoint: minio.url } },
    });
    await cluster.nodes.able.close();
    const id = await cluster.api.submit(s3({ Bucket: await minio.bucket({ f: "x" }), Key: "f" }));
    await expect
      .poll(async () => (await cluster.api.state(id)).Message)
      .toContain("bare can't read an input");
    await cluster.restart(cluster.nodes.able, { s3: minio.account() });
    expect(runOf(await cluster.api.wait(id))).toMatchObject({
      NodeID: "able",
      ComputeState: { Name: "Completed" },
    });
  });

  test("sends the node's credentials to no endpoint of a job's choosing, nor to the server's own API", async () => {
    const chosen = await tapOn(minio.url);
    const { api } = await fleet({ allowedAddresses: ["127.0.0.0/8"] });
    const Bucket = await minio.bucket({ f: "public" });
    const job = s3({ Bucket, Key: "f", Endpoint: chosen.url }, ["cat in/f"]);
    expect(failureOf(await api.run(job))).toMatchObject({
      ErrorCode: "AccessDenied",
      Hint: expect.stringContaining(`--s3-endpoint ${chosen.url}`),
    });
    const Statement = [
      {
        Effect: "Allow",
        Principal: "*",
        Action: "s3:GetObject",
        Resource: `arn:aws:s3:::${Bucket}/*`,
      },
    ];
    await minio.call(
      "PUT",
      `${Bucket}?policy`,
      JSON.stringify({ Version: "2012-10-17", Statement }),
    );
    expect(stdoutOf(await api.run(job))).toBe("public");
    expect(JSON.stringify(chosen.seen)).not.toMatch(/authorization|x-amz|testkey/i);

    expect(
      stdoutOf(await api.run(s3({ Bucket, Key: "f", Endpoint: `${minio.url}/` }, ["cat in/f"]))),
    ).toBe("public");
    expect(
      failureOf(await api.run(s3({ Bucket: "minio", Key: "admin/v3/info" }))).Message,
    ).toContain("is reserved");
  });

  test("resumes a cut download, and names a stall as retryable", async () => {
    const tap = await tapOn(minio.url);
    const { api } = await fleet({ s3: minio.account(tap.url), stallMs: 1000 });
    const content = Buffer.from(Array.from({ length: 300_000 }, (_, index) => index % 251));
    const ChecksumSHA256 = createHash("sha256").update(content).digest("hex");
    const Bucket = await minio.bucket({ f: content, g: "stuck" });
    tap.relay = ({ method }, reply, response) =>
      method === "GET" && passOnly(120_000, reply, response, () => response.socket.end());
    expect(runOf(await api.run(s3({ Bucket, Key: "f", ChecksumSHA256 })))).toMatchObject({
      ComputeState: { Name: "Completed" },
      Inputs: { FetchedBytes: content.length + SHELL.length },
    });
    expect(tap.seen.at(-1).headers.range).toBe("bytes=240000-");

    tap.fault = ({ method }) => method === "GET";
    expect(failureOf(await api.run(s3({ Bucket, Key: "g" }, [], ONCE)))).toMatchObject({
      ErrorCode: "TransferStalled",
      Retryable: "true",
    });
  });

  test.for(["p/../../escaped", "p/a/../../../escaped", "p/twice"])(
    "lets no key such as %s out of its target",
    async (key) => {
      const tap = await tapOn(minio.url);
      const { api } = await fleet({ s3: minio.account(tap.url) });
      const Bucket = await minio.bucket({ "p/twice": "x" });
      // MinIO itself takes no such key, though Amazon does.
      const contents = ["p/twice", key].map(
        (each) => `<Contents><Key>${each}</Key><Size>1</Size></Contents>`,
      );
      tap.fault = ({ url }, response) =>
        url.includes("list-type") &&
        response.end(`<ListBucketResult>${contents.join("")}</ListBucketResult>`);
      expect(failureOf(await api.run(s3({ Bucket, Key: "p/" })))).toMatchObject({
        ErrorCode: "InvalidInput",
        Message: expect.stringContaining(key.slice(2)),
      });
    },
  );

  test("signs again for the region and the time that the server names", async () => {
    const tap = await tapOn(minio.url);
    const { api } = await fleet({ s3: { ...minio.account(tap.url), region: "wrong-region" } });
    const Bucket = await minio.bucket({ f: "found" });
    const serverMs = Date.now() + 600_000;
    tap.fault = ({ headers }, response) => {
      const signedMs = Date.parse(
        headers["x-amz-date"].replace(/(....)(..)(..)T(..)(..)/, "$1-$2-$3T$4:$5:"),
      );
      if (headers.authorization.includes("wrong-region"))
        return response
          .writeHead(400)
          .end(
            "<Error><Code>AuthorizationHeaderMalformed</Code><Region>us-east-1</Region></Error>",
          );
      const date = new Date(serverMs).toUTCString();
      return (
        serverMs - signedMs > 300_000 &&
        response.writeHead(403, { date }).end("<Error><Code>RequestTimeTooSkewed</Code></Error>")
      );
    };
    expect(stdoutOf(await api.run(s3({ Bucket, Key: "f" }, ["cat in/f"])))).toBe("found");
  });

  describe("its requests", () => {
    const { signal } = new AbortController();
    const errorOf = (code) => `<Error><Code>${code}</Code></Error>`;
    const failing = (request) => request.then(expect.fail, ({ failure }) => failure);
    async function tapped(objects, region) {
      const [tap, Bucket] = [await tapOn(minio.url), await minio.bucket(objects)];
      const signer = new BucketSigner({ ...minio.account(tap.url), region }, { Bucket });
      return { tap, Bucket, bucket: new S3Bucket(new Http({ stallMs: 30_000 }), signer) };
    }

    test.for([
      [301, "PermanentRedirect", "every refusal"],
      [400, "IllegalLocationConstraintException", "a HEAD of the bucket"],
    ])("all find the region after %i %s, if %s names it", async ([status, code, teller]) => {
      const { tap, bucket } = await tapped({ f: "x" }, "eu-west-1");
      tap.fault = ({ method, headers }, response) => {
        const tells = teller === "every refusal" || method === "HEAD";
        return (
          headers.authorization.includes("eu-west-1") &&
          response
            .writeHead(status, tells ? { "x-amz-bucket-region": "us-east-1" } : {})
            .end(errorOf(code))
        );
      };
      const pages = await Promise.all([1, 2, 3].map(() => bucket.list("", undefined, signal)));
      expect(pages.map(({ objects }) => objects.length)).toEqual([1, 1, 1]);
    });

    test.for([
      [400, errorOf("TokenRefreshRequired"), "AccessDenied"],
      [400, errorOf("ExpiredToken"), "AccessDenied"],
      [403, errorOf("InvalidObjectState"), "RequestRefused"],
      [400, errorOf("RequestTimeout"), "TransferFailed"],
      [400, errorOf("KMS.ThrottlingException"), "TransferFailed"],
      [409, errorOf("OperationAborted"), "TransferFailed"],
      [307, errorOf("TemporaryRedirect"), "TransferFailed"],
      [503, errorOf("SlowDown"), "TransferFailed"],
      [200, `<?xml version="1.0"?>\n  ${errorOf("SlowDown")}`, "TransferFailed"],
      [200, errorOf("NoSuchUpload"), "NotFound"],
      [200, errorOf("InvalidPart"), "RequestRefused"],
      [200, '<?xml version="1.0"?>\n  ', "TransferFailed"],
      [200, "<ListBucketResult><Contents><Key>f</Key></Contents>", "TransferFailed"],
      [200, "<html>Log in</html>", "RequestRefused"],
    ])("take %i %j for %s", async ([status, text, code]) => {
      const { tap, bucket } = await tapped();
      tap.fault = (_request, response) => response.writeHead(status).end(text);
      expect(await failing(bucket.list("", undefined, signal))).toMatchObject({ code });
    });

    test("list past an empty page, and read back keys that XML can't hold", async () => {
      const keys = ["a\u0001b", "a\nb", "a b+%2B", "a?b#c"];
      const { tap, bucket } = await tapped(Object.fromEntries(keys.map((key) => [key, ""])));
      const empty =
        "<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>";
      tap.fault = (_request, response) =>
        tap.seen.length === 1 && response.end(`<ListBucketResult>${empty}</ListBucketResult>`);
      // MinIO does not know the token that was slipped in.
      const { objects } = await listAll("", () => bucket.list("", undefined, signal));
      expect(objects.map(({ key }) => key)).toEqual(keys);
      for (const object of objects)
        expect(await bucket.stat(object.key, undefined, signal)).toEqual(object);
    });

    test("take a delete marker for a version that is not there", async () => {
      const { Bucket, bucket } = await tapped({ f: "x" });
      await minio.call("PUT", `${Bucket}?versioning`, VERSIONING);
      const marker = (await minio.call("DELETE", `${Bucket}/f`)).headers.get("x-amz-version-id");
      expect(await failing(bucket.stat("f", undefined, signal))).toMatchObject({
        code: "NotFound",
      });
      expect(await failing(bucket.stat("f", marker, signal))).toMatchObject({
        code: "NotFound",
        message: `Version ${marker} of s3://${Bucket}/f is a delete marker`,
      });
    });

    test("for the orchestrator's blobs outlast a SlowDown, but for a deletion", async () => {
      const { tap, Bucket } = await tapped();
      const [account, location] = [minio.account(tap.url), { Bucket, Key: "blobs/" }];
      const shelf = new S3Backend({ account, location, mayRemove: async () => {}, signal });
      tap.fault = (_request, response) =>
        tap.seen.length % 2 === 1 && response.writeHead(503).end(errorOf("SlowDown"));
      await shelf.put("digest", Buffer.from("kept"));
      await expect(shelf.remove("digest")).rejects.toThrow("503 SlowDown");
      expect(await minio.text(`${Bucket}/blobs/digest`)).toBe("kept");
    });
  });

  test("a presigned URL needs no credentials, and a new signature finds the old copy", async () => {
    const { api } = await clusterOf({ pi: { allowedAddresses: ["127.0.0.1"] } });
    const Bucket = await minio.bucket({ "a/f.txt": "signed" });
    const run = (PreSignedURL) =>
      api.run(readingJob("s3PreSigned", { PreSignedURL }, ["cat in/f.txt"]));
    expect(stdoutOf(await run(await minio.presign(`${Bucket}/a/f.txt`)))).toBe("signed");
    const again = await minio.presign(`${Bucket}/a/f.txt?X-Amz-Expires=600`);
    expect(runOf(await run(again))).toMatchObject({
      BidFetchBytes: 0,
      Inputs: { FetchedBytes: 0 },
    });
    expect(failureOf(await run(again.replace("Expires=600", "Expires=601"))).ErrorCode).toBe(
      "AccessDenied",
    );
  });
});
