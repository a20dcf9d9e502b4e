import { once } from "node:events";
import { copyFileSync, mkdirSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "vitest";
import { WebSocket } from "ws";
import { DunlinClient } from "../../cli/client/client.ts";
import { Api, download, gate, runOf } from "../support/api.ts";
import { runtimesLike, scratch } from "../support/environment.ts";
import { HELLO, publishingJob, SHELL, wasmJob } from "../support/guests.ts";
import { hasMosquitto, mosquittoFor } from "../support/mosquitto.ts";
import { hasPgBouncer, hasPostgres, usePostgres } from "../support/postgres.ts";
import { dunlin, fixedPorts, serve } from "../support/processes.ts";
import { hollowInterpreter, pythonJob } from "../support/python.ts";
import { AWS_VARIABLES, hasMinio, useMinio } from "../support/services.ts";
import { echoServer } from "../support/tunnels.ts";

const saving = (text, job) => publishingJob("local", {}, [`write out/a ${text}`], job);
const savedBy = async (api, id) =>
  (await download(runOf(await api.wait(id)).PublishedResult.Params.URL))["out/a"];

describe.runIf(hasPostgres() && hasPgBouncer() && hasMosquitto() && hasMinio())(
  "with PostgreSQL, PgBouncer, Mosquitto and MinIO",
  () => {
    const [postgres, minio] = [usePostgres(), useMinio()];

    let pooled: (url: string) => string;
    beforeAll(async () => {
      // Each transaction gets another session, and each session forgets its state after one.
      pooled = await postgres.startPooler({ server_round_robin: 1, server_reset_query_always: 1 });
    });

    async function newHome(route = (url) => url) {
      const [store, bucket] = [await postgres.database(), await minio.bucket()];
      return {
        store,
        bucket,
        flags: [
          "--store",
          route(store),
          "--blobs",
          `s3://${bucket}/dunlin`,
          "--s3-endpoint",
          minio.url,
        ],
      };
    }

    /** The same command starts it again. */
    async function orchestratorIn(dataDir, runtime) {
      const flags = [
        "orchestrator",
        "--data-dir",
        dataDir,
        "--advertise",
        "127.0.0.1",
        ...(await fixedPorts()),
      ];
      const options = { runtime, env: AWS_VARIABLES };
      return {
        start: (more, env) =>
          serve([...flags, ...more], { runtime, env: { ...AWS_VARIABLES, ...env } }),
        fail: (more) => dunlin([...flags, ...more], options).done,
      };
    }

    function withKeysOf(dataDir) {
      const copy = scratch();
      mkdirSync(join(copy, "orchestrator"));
      copyFileSync(join(dataDir, "orchestrator/keys.json"), join(copy, "orchestrator/keys.json"));
      return copy;
    }

    async function joinAgent(hub, flags = []) {
      const dataDir = scratch();
      const agent = dunlin([
        "agent",
        "--join",
        await hub.joinToken(),
        "--data-dir",
        dataDir,
        "--name",
        "pi",
        "--cpu",
        "2",
        ...flags,
      ]);
      await agent.prints(/is connected/);
      return () => JSON.parse(readFileSync(join(dataDir, "agent/membership.json")));
    }

    async function pair(runtime, route) {
      const [home, dataDir] = [await newHome(route), scratch()];
      const flags = [...home.flags, "--broker", (await mosquittoFor(dataDir)).url];
      const leader = await (await orchestratorIn(dataDir, runtime)).start(flags);
      const standby = await (await orchestratorIn(withKeysOf(dataDir), runtime)).start(flags);
      expect(standby.stdout).toContain("as a standby");
      return { ...home, leader, standby };
    }

    test.for(["SIGKILL", "SIGSTOP"])(
      "after a %s of the leader under load, nothing is lost or run twice",
      async (signal) => {
        const { leader, standby, store } = await pair(
          undefined,
          signal === "SIGSTOP" ? pooled : undefined,
        );
        const door = gate();
        const membership = await joinAgent(standby, ["--allow-path", `${door.directory}:rw`]);
        const service = await standby.api.submit(
          wasmJob(SHELL, ["sleep 999999"], { Type: "service" }),
        );
        await standby.api.reaches(service, "Running");

        const ids = [];
        let [next, isOver] = [0, false];
        const keepSubmitting = async () => {
          while (!isOver) {
            const n = next++;
            const job = publishingJob("local", {}, [`append gate/runs ${n}`, `write out/a ${n}`], {
              task: door.task,
            });
            const request = {
              method: "POST",
              body: JSON.stringify(job),
              headers: { "Idempotency-Key": `job-${n}` },
            };
            while (!ids[n]) {
              const reply = await fetch(`${standby.api.url}/api/v1/orchestrator/jobs`, request)
                .then((each) => each.json())
                .catch(() => ({ Retryable: true }));
              expect(reply.JobID ?? reply.Retryable, JSON.stringify(reply)).toBeTruthy();
              ids[n] = reply.JobID;
              await sleep(200);
            }
          }
        };
        const load = Promise.all([keepSubmitting(), keepSubmitting(), keepSubmitting()]);
        await expect.poll(() => next).toBeGreaterThan(20);
        process.kill(leader.pid, signal);
        await standby.prints(/Leading/);
        const before = next;
        await expect.poll(() => next).toBeGreaterThan(before + 10);

        const others = [service];
        if (signal === "SIGSTOP") {
          const late = leader.api.submit(wasmJob(HELLO)).catch(() => undefined);
          process.kill(leader.pid, "SIGCONT");
          // It is refused, unless it comes late enough to be passed on.
          others.push(await late);
          await leader.prints(/Standing by/);
        }
        isOver = true;
        await load;

        const { api } = signal === "SIGSTOP" ? leader : standby;
        for (const [n, id] of ids.entries()) expect(await savedBy(api, id)).toBe(`${n}\n`);
        expect(
          door
            .files()
            .runs.trim()
            .split("\n")
            .map(Number)
            .sort((a, b) => a - b),
        ).toEqual([...ids.keys()]);
        expect(
          await postgres.query(store, "SELECT FROM dunlin_entries WHERE key LIKE 'job/%'"),
        ).toHaveLength(ids.length + others.filter(Boolean).length);
        expect(await api.executions(service)).toMatchObject([
          { Run: 1, ComputeState: { Name: "Running" } },
        ]);
        expect(new Set([membership().httpsUrl, ...membership().standbyUrls]).size).toBe(2);
      },
    );

    test.for(runtimesLike("bun"))(
      "on $name, a standby passes on tokens, streams and websockets, and takes over from a leader that leaves",
      async (runtime, { skip }) => {
        if (!runtime.executable) skip();
        const { leader, standby } = await pair(runtime);
        const { address: to } = await echoServer();
        await joinAgent(leader, ["--allow-forward", to]);
        const { api } = standby;
        const tunnel = await new DunlinClient(api.url).forward({ node: "pi", to });
        expect(await text(tunnel.end("echo"))).toBe("echo");
        const id = await api.submit(wasmJob(SHELL, ["echo hello", "sleep 999999"]));
        const reader = (await api.fetch(`jobs/${id}/logs?follow=true`)).body.getReader();
        expect(Buffer.from((await reader.read()).value).toString()).toBe("hello\n");
        await reader.cancel();
        const socket = new WebSocket(
          `${api.url.replace("http", "ws")}/api/v1/orchestrator/jobs/${id}/logs?follow=true`,
        );
        expect(
          String(
            await new Promise((resolve, reject) =>
              socket.on("message", resolve).on("error", reject),
            ),
          ),
        ).toContain("hello");
        socket.terminate();

        const afar = { "X-Forwarded-For": "192.0.2.1", "dunlin-address": "127.0.0.1" };
        const { Token } = await api.ok("POST", "tokens", { Name: "ro", Role: "read" });
        expect((await new Api(api.url, afar).call("GET", "jobs")).status).toBe(401);
        expect((await api.with(Token).call("DELETE", `jobs/${id}`)).status).toBe(403);

        expect((await leader.kill("SIGTERM")).code).toBe(0);
        await standby.prints(/Leading/);
        expect(await savedBy(api, await api.submit(saving("later")))).toBe("later\n");
      },
    );

    test("a fleet moves from Level to PostgreSQL, outlasts the database's crash, is restored behind PgBouncer, and moves back", async () => {
      const [home, dataDir, file] = [await newHome(), scratch(), join(scratch(), "backup.tar.gz")];
      const { start, fail } = await orchestratorIn(dataDir);
      let hub = await start([]);
      await joinAgent(hub);
      const ids = [await hub.api.submit(saving("level"))];
      const allSaved = async () =>
        (await Promise.all(ids.map((id) => savedBy(hub.api, id)))).join("");
      expect(await allSaved()).toBe("level\n");
      await hub.api.ok("PUT", "interpreters/python", hollowInterpreter());
      await hub.kill("SIGTERM");

      hub = await start(home.flags);
      await postgres.crash();
      expect((await hub.api.call("POST", "jobs", wasmJob(HELLO))).status).toBe(503);
      await postgres.start();
      await expect.poll(async () => (await hub.api.call("POST", "join-tokens")).status).toBe(200);
      ids.push(await hub.api.submit(saving("postgres")));
      expect(await allSaved()).toBe("level\npostgres\n");
      await hub.kill("SIGTERM");

      hub = await start(home.flags.map(pooled));
      await hub.api.ok("POST", "jobs/validate", pythonJob("pass"));
      expect((await hub.cli(["backup", `${file}.first`])).code).toBe(0);
      expect((await hub.cli(["backup", file])).code).toBe(0);
      const undone = (await hub.api.run(wasmJob(HELLO))).JobID;
      expect((await hub.cli(["restore", file])).code).toBe(0);
      expect((await hub.api.call("GET", `jobs/${undone}`)).status).toBe(404);
      expect(await allSaved()).toBe("level\npostgres\n");
      await hub.kill("SIGTERM");

      expect((await fail([])).stderr).toContain("fleet is in PostgreSQL");
      expect((await dunlin(["restore", file, "--data-dir", dataDir]).done).code).toBe(0);
      expect((await fail(home.flags)).stderr).toContain("hold a fleet");
      hub = await start([]);
      ids.push(await hub.api.submit(saving("back")));
      expect(await allSaved()).toBe("level\npostgres\nback\n");
      await hub.api.ok("POST", "jobs/validate", pythonJob("pass"));
    });

    test("an orchestrator with other keys, another bucket or no database says so", async () => {
      const [{ flags, store }, dataDir] = [await newHome(), scratch()];
      const own = await orchestratorIn(dataDir);
      const swapped = (from, to) => flags.map((flag) => flag.replace(from, to));
      expect((await own.fail(swapped("s3://", "s3://no-"))).stderr).toContain("does not exist");
      const first = await own.start(flags);
      expect((await (await orchestratorIn(scratch())).fail(flags)).stderr).toContain(
        "Copy keys.json",
      );
      const { start, fail } = await orchestratorIn(withKeysOf(dataDir));
      expect((await fail(swapped(/dunlin$/, "other"))).stderr).toContain("blobs are in s3://");
      expect((await fail(["--store", store])).stderr).toContain("needs --blobs");
      const { stderr } = await fail(swapped(/dunlin@(.*)fleet/, "dunlin:hunter2@$1none"));
      expect([stderr.includes("does not exist"), stderr.includes("hunter2")]).toEqual([
        true,
        false,
      ]);
      expect(stderr).toContain("Create the database");
      const noRoot = ["--store", `${store}?sslrootcert=${join(dataDir, "none")}`];
      expect((await fail([...flags, ...noRoot])).stderr).toContain("Hint: Check the files");
      const standby = await start(flags, { AWS_SECRET_ACCESS_KEY: "wrong" });
      await standby.prints(/Check AWS_ACCESS_KEY_ID.*Could not use the bucket/);
      expect(first.stderr).not.toContain("Could not use the bucket");
    });

    test("an orchestrator that finds its own address in the lease passes nothing to itself", async () => {
      const { flags, store } = await newHome();
      const { start } = await orchestratorIn(scratch());
      await (await start(flags)).kill();
      const [{ url }] = await postgres.query(
        store,
        "UPDATE dunlin_lease SET expires_at = 'infinity' RETURNING url",
      );
      const { api } = await start(flags);
      const socket = connect(Number(new URL(url).port), "127.0.0.1").resume();
      // A loop would hold it until the process runs out of descriptors.
      await once(socket, "close", { signal: AbortSignal.timeout(1000) });
      expect((await api.call("GET", "jobs")).status).toBe(503);
    });

    test("without --broker, a leader that is cut off from the database lets its nodes go", async () => {
      const [{ flags, store }, dataDir] = [await newHome(), scratch()];
      await postgres.query(store, "CREATE ROLE cut LOGIN SUPERUSER");
      const asCut = flags.map((flag) => flag.replace("dunlin@", "cut@"));
      const leader = await (await orchestratorIn(dataDir)).start(asCut);
      const membership = await joinAgent(leader);
      // The node is idle by now, and must be told all the same.
      const standby = await (await orchestratorIn(withKeysOf(dataDir))).start(flags);
      await expect.poll(() => membership().standbyUrls).toHaveLength(1);
      await postgres.query(store, "ALTER ROLE cut NOLOGIN");
      await postgres.query(
        store,
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'cut'",
      );
      await Promise.all([standby.prints(/Leading/), leader.prints(/Standing by/)]);
      expect((await leader.api.call("GET", "jobs")).status).toBe(503);
      await postgres.query(store, "ALTER ROLE cut LOGIN");
      const id = await standby.api.submit(saving("moved"));
      expect(await savedBy(standby.api, id)).toBe("moved\n");
      await expect.poll(async () => (await leader.api.call("GET", "jobs")).status).toBe(200);
    });
  },
);
