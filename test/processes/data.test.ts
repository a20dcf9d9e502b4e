import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { failureOf, filesIn, runOf } from "../support/api.ts";
import { runtimes, runtimesLike, scratch } from "../support/environment.ts";
import { HELLO_PATH, publishingJob, readingJob, SHELL, wasmJob } from "../support/guests.ts";
import { ANY_PORTS, dunlin, serve, up } from "../support/processes.ts";
import { tapOn, webServer } from "../support/servers.ts";
import { AWS_VARIABLES, hasKubo, hasMinio, useKubo, useMinio } from "../support/services.ts";

describe.skipIf(!hasMinio() || !hasKubo())("with MinIO and Kubo", () => {
  const [minio, kubo] = [useMinio(), useKubo()];

  for (const runtime of runtimes()) {
    test.skipIf(!runtime.executable)(
      `on ${runtime.name}, data comes from every source and \`job get\` brings it back from every publisher`,
      async () => {
        const content = randomBytes(10 * 2 ** 20);
        const bucket = await minio.bucket({ "in/f": content });
        const directory = scratch();
        writeFileSync(join(directory, "f"), content);
        const env = { ...AWS_VARIABLES, AWS_ENDPOINT_URL: minio.url, DUNLIN_IPFS_API: kubo.api };
        const flags = [
          "--allow-address",
          "127.0.0.1",
          "--results-bucket",
          `s3://${bucket}/managed`,
        ];
        const { cli } = await up(flags, { runtime, env });

        for (const [input, publisher] of [
          [`s3://${bucket}/in/`, `s3://${bucket}/out/{jobID}`],
          [await minio.presign(`${bucket}/in/f`), "s3managed"],
          [`ipfs://${kubo.add(directory)}`, "keep"],
          [`s3://${bucket}/in/f`, "ipfs"],
        ]) {
          const ran = await cli([
            "run",
            "copy",
            "-i",
            `${input}:/in`,
            "-r",
            "/out",
            "-p",
            publisher,
            "--name",
            "copy",
          ]);
          expect(ran, publisher).toMatchObject({ code: 0 });
          const target = scratch();
          // The client has no credentials: the orchestrator signs for it.
          const got = await cli([
            "job",
            "get",
            "copy",
            "--output-dir",
            target,
            "--ipfs-gateway",
            kubo.gateway,
          ]);
          expect(got, publisher).toMatchObject({
            code: 0,
            stderr: expect.stringContaining("Downloaded 10 MiB."),
          });
          expect(readdirSync(target)).toEqual(["exitCode", "out", "stderr", "stdout"]);
          expect(readFileSync(join(target, "out/f")).equals(content)).toBe(true);
        }
      },
    );
  }

  test("a token's holder gets an archive from S3 by way of the orchestrator's link", async () => {
    const { api, cli } = await up(["--s3-endpoint", minio.url], { env: AWS_VARIABLES });
    const Params = { Bucket: await minio.bucket(), Key: "{executionID}" };
    const { JobID } = await api.run(publishingJob("s3", Params, ["echo hi"]));
    const { Token } = await api.ok("POST", "tokens", { Name: "reader", Role: "read" });
    const target = scratch();
    const env = { DUNLIN_API: api.url, DUNLIN_TOKEN: Token };
    expect(await cli(["job", "get", JobID, "--output-dir", target], { env })).toMatchObject({
      code: 0,
    });
    expect(filesIn(target).stdout).toBe("hi\n");
  });

  test("an archive that another job has overwritten is not saved as this job's", async () => {
    const { api, cli } = await up(["--s3-endpoint", minio.url], { env: AWS_VARIABLES });
    const Params = { Bucket: await minio.bucket(), Key: "same" };
    const { JobID } = await api.run(publishingJob("s3", Params, ["echo first"]));
    await api.run(publishingJob("s3", Params, ["echo second"]));
    const target = scratch();
    expect(await cli(["job", "get", JobID, "--output-dir", target])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("has been overwritten"),
    });
    expect(readdirSync(target)).toEqual([]);
  });

  test("plain results need the client's own credentials, show progress, and get a directory each", async () => {
    const tap = await tapOn(minio.url);
    const { api, cli } = await up(["--name", "pi", "--s3-endpoint", tap.url], {
      env: AWS_VARIABLES,
    });
    const Params = { Bucket: await minio.bucket(), Key: "{partitionIndex}", Encoding: "plain" };
    const { JobID } = await api.run(
      publishingJob("s3", Params, ["env DUNLIN_PARTITION_INDEX"], { Count: 2 }),
    );
    const target = scratch();
    const args = ["job", "get", JobID, "--output-dir", target];
    expect(await cli(args)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/For s3:\/\/bucket-.*403 AccessDenied.*--s3-endpoint/s),
    });

    tap.relay = ({ url }) => url.includes("/1/stdout");
    const getting = dunlin([...args, "--api", api.url, "--s3-endpoint", tap.url], {
      env: AWS_VARIABLES,
    });
    await getting.prints(/Downloaded 4 B of 6 B, 1 of 2 results\n/);
    await getting.kill("SIGINT");

    // The same command gets only what is missing, and outlasts a cut.
    let cuts = 1;
    Object.assign(tap, {
      relay: undefined,
      fault: ({ url }, response) => url.includes("/1/stdout") && cuts-- > 0 && response.destroy(),
    });
    tap.seen.length = 0;
    expect(
      (
        await dunlin([...args, "--api", api.url, "--s3-endpoint", tap.url], { env: AWS_VARIABLES })
          .done
      ).code,
    ).toBe(0);
    expect(tap.seen.filter(({ url }) => url.includes("/0/"))).toEqual([]);
    expect(readdirSync(target)).toEqual(["0-pi", "1-pi"]);
    expect(filesIn(target)).toMatchObject({ "0-pi/stdout": "0\n", "1-pi/stdout": "1\n" });
  });
});

for (const runtime of runtimesLike("deno")) {
  test.skipIf(!runtime.executable)(
    `on ${runtime.name}, a download goes on after SIGKILL, and a stall and a refused address are named`,
    async () => {
      let sent = 0;
      let isDripping = true;
      const site = await webServer(({ method, url, headers }, response) => {
        if (url === "/stuck") return response.writeHead(200, { "Content-Length": 9 }).write("part");
        const start = Number(/\d+/.exec(headers.range)?.[0] ?? 0);
        const range = start > 0 && { "Content-Range": `bytes ${start}-99999/100000` };
        response.writeHead(range ? 206 : 200, {
          ETag: '"1"',
          "Content-Length": 100_000 - start,
          ...range,
        });
        if (method === "HEAD" || !isDripping) return response.end("x".repeat(100_000 - start));
        const drip = setInterval(() => response.write("x", () => sent++), 20);
        return response.on("close", () => clearInterval(drip));
      });
      const data = scratch();
      const args = [
        "up",
        "--data-dir",
        data,
        ...ANY_PORTS,
        "--allow-address",
        "127.0.0.1",
        "--stall-timeout",
        "2s",
      ];
      const first = await serve(args, { runtime });
      const id = await first.api.submit(readingJob("urlDownload", { URL: `${site.url}/f` }, []));
      const cache = join(data, "agent", "cache");
      await expect.poll(() => readdirSync(cache).some((name) => name.endsWith(".json"))).toBe(true);
      await first.kill();

      isDripping = false;
      const { api } = await serve(args, { runtime });
      const { FetchedBytes, LocalBytes } = runOf(await api.wait(id)).Inputs;
      expect([LocalBytes > 0, LocalBytes <= sent, FetchedBytes + LocalBytes]).toEqual([
        true,
        true,
        100_000 + SHELL.length,
      ]);
      expect(site.seen.at(-1).headers.range).toBe(`bytes=${LocalBytes}-`);

      const failure = async (URL) =>
        failureOf(
          await api.run(
            readingJob("urlDownload", { URL }, [], { Disconnect: { ReplaceAfter: "never" } }),
          ),
        );
      expect((await failure(`${site.url}/stuck`)).ErrorCode).toBe("TransferStalled");
      const other = await webServer((_request, response) => response.end(), "127.0.0.2");
      expect((await failure(other.url)).Message).toContain("does not allow the address 127.0.0.2");
    },
  );
}

test("a job is planned, held, approved and rejected from the command line", async () => {
  const config = join(scratch(), "dunlin.yaml");
  writeFileSync(config, "hold-bids: all\nallow-network: yes\nprobe-exec: test 1 = 1\n");
  const { api, cli } = await up(["--name", "pi", "--config", config]);
  expect((await cli(["job", "plan", "wasm-examples/hello/job.yaml"])).stdout).toMatch(
    /^It would run on 1 of 1 node, once approved\.\n\nNODE .*\npi +needs approval +0 +[\d.]+ KiB +would hold its bid/,
  );
  expect((await cli(["run", HELLO_PATH, "--dry-run", "-s", "site=oslo"])).stdout).toMatch(
    /No node can run it.*does not match site=oslo/s,
  );

  for (const [action, state] of [
    ["approve", "Completed"],
    ["reject", "Failed"],
  ]) {
    const running = dunlin(["run", HELLO_PATH, "--name", action, "--api", api.url]);
    await running.prints(/Waiting for approval/);
    expect((await cli(["job", "held"])).stdout).toContain("its owner wants to approve all jobs");
    expect((await cli(["job", action, action, "--reason", "checked"])).stdout).toMatch(
      /ed 1 bid, from pi\.\n$/,
    );
    await running.done;
    expect((await api.state(action)).StateType).toBe(state);
  }
});

for (const runtime of runtimesLike("bun")) {
  test.skipIf(!runtime.executable)(
    `on ${runtime.name}, both probes are asked, and the callback approves`,
    async () => {
      const questions = [];
      const probe = await webServer(async (request, response) =>
        response.end(String(questions.push(await json(request)))),
      );
      const wait = `grep -q '"job_id"' && echo '{"shouldWait": true}' && echo 'ask Ops' > /dev/stderr`;
      const { api } = await up(["--probe-exec", wait, "--probe-http", probe.url], { runtime });
      const id = await api.submit(wasmJob(SHELL));
      await expect
        .poll(async () => (await api.state(id)).Message)
        .toContain("holds its bid: ask Ops");
      await fetch(questions[0].callback, { method: "POST", body: '{"shouldBid": true}' });
      expect((await api.wait(id)).Job.State.StateType).toBe("Completed");
    },
  );
}
