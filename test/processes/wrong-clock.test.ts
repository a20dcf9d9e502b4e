import "reflect-metadata";
import { KeyObject } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import * as x509 from "@peculiar/x509";
import { describe, expect, onTestFinished, test } from "vitest";
import { Http } from "../../core/remote/http.ts";
import { S3Bucket } from "../../core/remote/s3/bucket.ts";
import { BucketSigner } from "../../core/remote/s3/signer.ts";
import { SigningClock } from "../../core/remote/s3/signing-clock.ts";
import { failureOf, gate, runOf, stdoutOf } from "../support/api.ts";
import { DAY_SECONDS, hasFaketime, toEpoch, wrongClock } from "../support/clocks.ts";
import { clusterOf } from "../support/cluster.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { publishingJob, readingJob, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin, up } from "../support/processes.ts";
import { tapOn } from "../support/servers.ts";
import { AWS_VARIABLES, hasMinio, useMinio } from "../support/services.ts";

const ONCE = { Disconnect: { ReplaceAfter: "never" } };
const HOUR_MS = 3_600_000;
const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const newKeys = () => crypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
const hoursFromNow = (hours) => new Date(Date.now() + hours * HOUR_MS);

/** A CA, whose sites have certificates with real dates, as public ones do. */
async function authority(name) {
  const keys = await newKeys();
  const ca = await x509.X509CertificateGenerator.createSelfSigned({
    name: `CN=${name}`,
    keys,
    signingAlgorithm: ALGORITHM,
    notBefore: hoursFromNow(-1000),
    notAfter: hoursFromNow(1000),
    extensions: [new x509.BasicConstraintsExtension(true, 0, true)],
  });
  const path = join(scratch(), "ca.pem");
  writeFileSync(path, ca.toString());

  async function site(fromHours, toHours) {
    const { publicKey, privateKey } = await newKeys();
    const certificate = await x509.X509CertificateGenerator.create({
      subject: "CN=site",
      issuer: ca.subject,
      publicKey,
      signingKey: keys.privateKey,
      signingAlgorithm: ALGORITHM,
      notBefore: hoursFromNow(fromHours),
      notAfter: hoursFromNow(toHours),
      extensions: [new x509.SubjectAlternativeNameExtension([{ type: "ip", value: "127.0.0.1" }])],
    });
    const key = KeyObject.from(privateKey).export({ type: "pkcs8", format: "pem" });
    const served = { requests: 0 };
    const server = createServer({ key, cert: certificate.toString() }, (_request, response) => {
      served.requests++;
      response.writeHead(200, { connection: "close" }).end("secure");
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    const URL = `https://127.0.0.1:${server.address().port}/f`;
    return Object.assign(served, { job: readingJob("urlDownload", { URL }, ["cat in/f"], ONCE) });
  }
  return { path, site };
}

/** An agent that enrols and runs by that clock, beside an orchestrator that has the right time. */
async function fleetBy(clock, { flags = [], env, runtime } = {}) {
  const { api, server } = await clusterOf({});
  const token = (await server.joinTokens.create({ by: "a test" })).text;
  const args = ["agent", "--join", token, "--data-dir", scratch(), "--name", "pi", ...flags];
  await dunlin(args, { runtime, env: { ...clock.env, ...env } }).prints(/is connected/);
  return api;
}

const historyOf = async (api, id) =>
  (await api.get(`jobs/${id}/history`)).Items.map(({ Event }) => Event.Message).join("\n");

describe.skipIf(!hasFaketime())("a wrong clock", () => {
  for (const runtime of runtimes()) {
    test.skipIf(!runtime.executable)(
      `on ${runtime.name} lets an agent join, and makes public TLS wait with its checks on`,
      async () => {
        const [trusted, stranger] = [await authority("trusted"), await authority("stranger")];
        const clock = wrongClock(toEpoch());
        const api = await fleetBy(clock, {
          runtime,
          flags: ["--allow-address", "127.0.0.1", "--stall-timeout", "500ms"],
          env: { NODE_EXTRA_CA_CERTS: trusted.path },
        });
        await expect
          .poll(async () => (await api.get("nodes/pi")).Node.Vitals?.ClockSkewMs / Date.now())
          .toBeCloseTo(-1, 5);

        const sites = [trusted.site(-1, 1), trusted.site(-2, -1), stranger.site(-1, 1)];
        const [good, expired, unknown] = await Promise.all(sites);
        const ids = [await api.submit(good.job), await api.submit(expired.job)];
        for (const id of ids)
          await expect
            .poll(() => historyOf(api, id))
            .toContain("TLS waits until the node's clock is set. It shows 1970-01-01");
        // This one begins later, and has run out of patience while the others still wait.
        const dead = readingJob(
          "urlDownload",
          { URL: `${api.url.replace("http", "https")}/f` },
          [],
          ONCE,
        );
        expect(failureOf(await api.run(dead)).ErrorCode).toMatch(/^Transfer/);
        expect([(await api.state(ids[0])).StateType, good.requests]).toEqual(["Running", 0]);

        clock.set(0);
        ids.push(await api.submit(unknown.job));
        const [fetched, ...refused] = await Promise.all(ids.map(api.wait));
        expect([stdoutOf(fetched), runOf(fetched).Run]).toEqual(["secure", 1]);
        for (const reply of refused)
          expect(failureOf(reply).Message).toMatch(/^The certificate of .* is not trusted/);
        expect([expired.requests, unknown.requests]).toEqual([0, 0]);
      },
    );
  }

  test("that jumps a day either way neither ends a task early nor lets it overstay", async () => {
    const [clock, door] = [wrongClock(0), gate()];
    const api = await fleetBy(clock, { flags: ["--allow-path", `${door.directory}:rw`] });
    const start = async (name, ExecutionTimeout) => {
      const task = { ...door.task, Timeouts: { ExecutionTimeout } };
      const id = await api.submit(
        wasmJob(SHELL, [`write gate/${name} up`, "await gate/go"], { task }),
      );
      await expect.poll(door.files).toHaveProperty(name);
      return id;
    };
    const patient = await start("patient", 3600);
    for (const days of [1, -1]) {
      const hasty = await start(`hasty${days}`, 2);
      clock.set(days * DAY_SECONDS);
      expect(failureOf(await api.wait(hasty)).ErrorCode).toBe("ExecutionTimeout");
    }
    door.open();
    const reply = await api.wait(patient);
    expect([reply.Job.State.StateType, reply.Executions.Items.length]).toEqual(["Completed", 1]);
  });

  describe.skipIf(!hasMinio())("with MinIO", () => {
    const minio = useMinio();
    const today = () => new Date().toISOString().slice(0, 10).replaceAll("-", "");

    test("in 1970, or a day off in mid-job, signs for S3 and dates its keys by the right time", async () => {
      const [clock, door] = [wrongClock(toEpoch()), gate()];
      const Bucket = await minio.bucket({ f: "found" });
      const api = await fleetBy(clock, {
        flags: ["--allow-path", `${door.directory}:rw`, "--s3-endpoint", minio.url],
        env: AWS_VARIABLES,
      });
      const input = { Target: "/in", Source: { Type: "s3", Params: { Bucket, Key: "f" } } };
      const task = { InputSources: [input, ...door.task.InputSources] };
      for (const [name, offset] of Object.entries({
        epoch: toEpoch(),
        ahead: DAY_SECONDS,
        behind: -DAY_SECONDS,
      })) {
        const firstDay = today();
        const commands = ["cat in/f", `write gate/${name} up`, `await gate/${name}-go`];
        const id = await api.submit(
          publishingJob("s3", { Bucket, Key: `${name}/{date}` }, commands, { ...ONCE, task }),
        );
        await expect.poll(door.files).toHaveProperty(name);
        clock.set(offset);
        door.open(`${name}-go`);
        const reply = await api.wait(id);
        expect([reply.Job.State.Message, stdoutOf(reply)]).toEqual(["Completed", "found"]);
        expect((await minio.keys(Bucket)).join()).toMatch(
          new RegExp(`${name}/(${firstDay}|${today()})`),
        );
      }
    });

    test("is corrected even if the first request is an upload that the server cuts short", async () => {
      const Bucket = await minio.bucket();
      const account = { ...minio.account(), clock: new SigningClock(() => 0) };
      const bucket = new S3Bucket(
        new Http({ stallMs: 30_000 }),
        new BucketSigner(account, { Bucket }),
      );
      const bytes = Buffer.alloc(8 * 2 ** 20);
      const body = { size: bytes.length, read: () => [bytes] };
      await bucket.put({ key: "large", body, signal: new AbortController().signal });
      expect(await minio.keys(Bucket)).toEqual(["large"]);
    });

    test("that the orchestrator shares is corrected by the S3 server, once", async () => {
      const [clock, Bucket, tap] = [
        wrongClock(-DAY_SECONDS),
        await minio.bucket(),
        await tapOn(minio.url),
      ];
      const statuses = [];
      tap.relay = (_request, reply) => void statuses.push(reply.statusCode);
      const { api } = await up(["--s3-endpoint", tap.url], {
        env: { ...clock.env, ...AWS_VARIABLES },
      });
      const wasRefused = [];
      for (const offset of [-DAY_SECONDS, DAY_SECONDS]) {
        clock.set(offset);
        const params = { Bucket, Key: "{jobID}", Encoding: "plain" };
        const reply = await api.run(publishingJob("s3", params, ["write out/f x"], ONCE));
        expect(reply.Job.State.Message).toBe("Completed");
        wasRefused.push(statuses.splice(0).includes(403));
      }
      expect(wasRefused).toEqual([true, false]);
    });
  });
});
