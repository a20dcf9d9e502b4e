import { cpSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { expect } from "vitest";
import { packArchive } from "../../core/platform/archive.ts";
import { download, runOf } from "../support/api.ts";
import { fromRoot, scratch } from "../support/environment.ts";
import { hostPath, inline, wasmJob, wat } from "../support/guests.ts";

/**
 * Each conversation is what a user does, and what the user must then see. It runs once against a
 * real agent, to record the traffic, and from then on against that recording. So its requests must
 * never change: add a conversation instead.
 *
 * `user` is the API. `device(action)` acts on the real agent, and does nothing in a replay.
 * `start(action)` begins a request that the agent must answer. `replaysToAgent` marks the
 * conversations that an agent can follow with no help from `device`.
 */

/** Prints a line some number of times, sleeps, and exits. */
function guest({ lines = 1, seconds = 0, exitCode = 0 } = {}) {
  const call = (name, type) =>
    `(import "wasi_snapshot_preview1" "${name}" (func $${name} ${type}))`;
  return wat(`
    ${call("fd_write", "(param i32 i32 i32 i32) (result i32)")}
    ${call("poll_oneoff", "(param i32 i32 i32 i32) (result i32)")}
    ${call("proc_exit", "(param i32)")}
    (memory (export "memory") 1)
    (data (i32.const 0) "\\00\\01\\00\\00")
    (data (i32.const 256) "${"hello\\n".repeat(lines)}")
    (func (export "_start")
      (i32.store (i32.const 4) (i32.const ${6 * lines}))
      (drop (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32)))
      (i32.store (i32.const 80) (i32.const 1))
      (i64.store (i32.const 88) (i64.const ${seconds}000000000))
      (drop (call $poll_oneoff (i32.const 64) (i32.const 128) (i32.const 1) (i32.const 32)))
      (call $proc_exit (i32.const ${exitCode})))`);
}

const job = (Name, behaviour, fields) => wasmJob(guest(behaviour), [], { Name, ...fields });
const FOR_A_DAY = { seconds: 86_400 };
const ResultPaths = [{ Name: "out", Path: "/out" }];
const publishing = (Name, Publisher, behaviour) =>
  job(Name, behaviour, { task: { ResultPaths, Publisher } });

const statesOf = async (user, name) =>
  (await user.executions(name)).map(({ ComputeState }) => ComputeState.Name);
const resultUrlOf = async (user, name) => runOf(await user.wait(name)).PublishedResult.Params.URL;
const upgradeOf = async (user) => JSON.stringify(await user.get("upgrades/1"));
const checksIn = (standing) => (entry) => entry.response?.json?.standing === standing;
const hears = (type) => (entry) => entry.down?.type === type;

export const CONVERSATIONS = {
  result: {
    replaysToAgent: true,
    async run({ user }) {
      await user.ok("PUT", "secrets/token", "a public sample");
      const InputSources = [{ Source: inline("x".repeat(3000)), Target: "/in" }];
      const task = { InputSources, ResultPaths, Env: { TOKEN: "secret:token" } };
      await user.submit(job("result", { lines: 2800 }, { task }));
      const stdout = "hello\n".repeat(2800);
      expect(await download(await resultUrlOf(user, "result"))).toMatchObject({ stdout });
      expect(await user.logs("result")).toBe(stdout);
    },
  },

  failures: {
    replaysToAgent: true,
    async run({ user }) {
      await user.submit(job("exits", { exitCode: 3 }, { Type: "ops" }));
      expect(runOf(await user.wait("exits"))).toMatchObject({
        ComputeState: { Details: { ErrorCode: "NonZeroExit" } },
        RunOutput: { ExitCode: 3, Stdout: "hello\n" },
      });
      const InputSources = [hostPath("/srv/no-such-directory", "/in")];
      await user.submit(job("declined", {}, { task: { InputSources } }));
      expect((await user.wait("declined")).Job.State).toMatchObject({
        StateType: "Failed",
        Message: expect.stringContaining("/srv/no-such-directory"),
      });
    },
    agent: { allowedPaths: ["/srv"] },
  },

  approval: {
    replaysToAgent: true,
    agent: { holdBids: "all" },
    async run({ user }) {
      await user.submit(job("held"));
      await expect.poll(() => statesOf(user, "held")).toEqual(["BidHeld"]);
      await user.ok("PUT", "jobs/held/bids", { Action: "approve" });
      await user.reaches("held", "Completed");
    },
  },

  questions: {
    replaysToAgent: true,
    async run({ user }) {
      await user.ok("PUT", "nodes/pi/labels", { Set: { ring: "1" } });
      const plan = await user.ok("POST", "jobs/plan", job("planned"));
      expect(plan.Items).toMatchObject([{ NodeID: "pi", State: "Runs" }]);
      expect(JSON.stringify(await user.ok("GET", "nodes/pi/logs"))).toContain("A sample line");
      expect(JSON.stringify(await user.ok("GET", "nodes/pi/doctor"))).toContain('"Check"');
    },
  },

  rollout: {
    replaysToAgent: true,
    async run({ user }) {
      const version = (behaviour) =>
        job("app", behaviour, { Type: "daemon", Update: { HealthyAfter: "1s" } });
      const rollout = () => user.get("jobs/app/rollout");
      const settlesOn = (RunningVersion) =>
        expect
          .poll(async () => ({ Rollout: undefined, ...(await rollout()) }))
          .toMatchObject({ Items: [{ RunningVersion }], Rollout: undefined });
      await user.submit(version(FOR_A_DAY));
      await settlesOn(1);
      await user.submit(version({ ...FOR_A_DAY, lines: 2 }));
      await settlesOn(2);
      await user.submit(version({ exitCode: 1 }));
      await expect.poll(async () => (await rollout()).Reverted).toContain("code 1");
      await expect.poll(async () => (await user.get("jobs/app")).Job.Version).toBe(4);
      await expect.poll(() => statesOf(user, "app")).toContain("Running");
      await user.ok("DELETE", "jobs/app");
      await user.reaches("app", "Stopped");
    },
  },

  preemption: {
    replaysToAgent: true,
    async run({ user }) {
      await user.submit(job("victim", FOR_A_DAY, { Preemptible: true, GracePeriod: "1s" }));
      await expect.poll(() => statesOf(user, "victim")).toEqual(["Running"]);
      await user.ok("PUT", "jobs/victim/preempt", {});
      await expect.poll(() => statesOf(user, "victim")).toEqual(["Cancelled", "Running"]);
    },
  },

  cron: {
    async run({ user }) {
      const Trigger = { Cron: "* * * * * *", CatchUp: 0 };
      await user.submit(job("ticking", {}, { Type: "daemon", Trigger, task: { ResultPaths } }));
      await expect.poll(() => statesOf(user, "ticking")).toContain("Completed");
      await expect
        .poll(async () => (await user.get("jobs/ticking/trigger")).Totals.Runs)
        .toBeGreaterThan(0);
    },
  },

  network: {
    agent: { network: "all", allowedPaths: [fromRoot("test/guests")] },
    async run({ user, guests }) {
      const Network = { Ports: [{ Name: "web", HostNetwork: "127.0.0.1" }] };
      await user.submit(
        wasmJob("", [], {
          Name: "listens",
          task: {
            Network,
            Resources: { Memory: "256MiB" },
            InputSources: [hostPath(guests, "/guests")],
          },
          params: { EntryModule: "/guests/script.component.wasm" },
        }),
      );
      await expect
        .poll(async () => (await user.executions("listens"))[0]?.Endpoints)
        .toMatchObject([{ Name: "web" }]);

      const caller = wat(`
        (import "wasi:http/requests" "http_request"
          (func $request (param ${"i32 ".repeat(12)}) (result i32)))
        (memory (export "memory") 1)
        (data (i32.const 0) "http://denied.invalid/")
        (func (export "_start")
          (drop (call $request (i32.const 0) (i32.const 0) (i32.const 22)
            ${"(i32.const 0) ".repeat(4)} ${"(i32.const 64) ".repeat(5)})))`);
      const task = { Network: { Type: "HTTP", Domains: ["allowed.invalid"] } };
      await user.submit(wasmJob(caller, [], { Name: "calls", task }));
      expect(JSON.stringify(runOf(await user.wait("calls")).Egress)).toContain("denied.invalid");
      expect(JSON.stringify(await user.get("jobs/calls/history"))).toContain("denied.invalid");
    },
  },

  kept: {
    async run({ user, device, start }) {
      const Publisher = { Type: "local", Params: { Keep: true } };
      await user.submit(publishing("kept", Publisher));
      const url = await resultUrlOf(user, "kept");
      expect(await start(() => download(url))).toMatchObject({ stdout: "hello\n" });

      await user.submit(publishing("lost", Publisher, { lines: 2 }));
      const lostUrl = await resultUrlOf(user, "lost");
      await device(({ directory }) => rmSync(join(directory, "agent/kept"), { recursive: true }));
      expect((await start(() => fetch(lostUrl))).status).toBe(404);
    },
  },

  signing: {
    hasBucket: true,
    async run({ user }) {
      await user.submit(publishing("managed", { Type: "s3managed" }));
      await user.reaches("managed", "Completed");
      expect((await user.get("jobs/managed/results")).Items).toMatchObject([
        { Type: "s3PreSigned" },
      ]);
    },
  },

  offline: {
    async run({ user, device }) {
      await user.submit(job("service", { seconds: 2 }, { Type: "service" }));
      await expect.poll(() => statesOf(user, "service")).toEqual(["Running"]);
      await device((real) =>
        real.loseLinkUntil((entry) => /"restarted"/.test(JSON.stringify(entry))),
      );
      await expect
        .poll(async () => (await user.executions("service")).slice(0, 2))
        .toMatchObject([{ RunOutput: { ExitCode: 0, Stdout: "hello\n" } }, { Run: 1 }]);
    },
  },

  sessions: {
    async run({ user, device }) {
      await device(async (real) => {
        const store = join(real.directory, "agent/store");
        await real.restart();
        real.repeatFirst("heartbeat");
        await real.until(hears("resync"));
        real.repeatFirst("heartbeat", { v: 999 });
        await real.until(hears("dismissed"));
        await real.restart(() => renameSync(store, `${store}.old`));
        await real.restart(() => {
          rmSync(store, { recursive: true });
          renameSync(`${store}.old`, store);
        });
        await real.until(hears("superseded"));
      });
      await user.submit(job("after"));
      await user.reaches("after", "Completed");
      await device((real) => real.stop());
      await expect.poll(() => user.nodeRegistry()).toEqual({ pi: "DISCONNECTED" });
    },
  },

  membership: {
    async run({ user, device }) {
      await device(async (real) => {
        const copy = scratch();
        cpSync(real.directory, copy, { recursive: true });
        const twin = await real.startAnother(copy);
        await real.until(checksIn("PENDING"));
        await twin.close();
      });
      await expect
        .poll(async () => Object.values(await user.nodeRegistry()).sort())
        .toEqual(["CONNECTED", "PENDING"]);
      await user.changeNode("pi", "reject");
      await device((real) => real.until(checksIn("REJECTED")));
      await user.changeNode("pi", "revoke");
      await device((real) => real.until(checksIn("REVOKED")));
    },
  },

  bundle: {
    replaysToAgent: true,
    async run({ user, device }) {
      const content = { size: 1, read: () => [Buffer.from("#")] };
      const program = await buffer(packArchive([{ name: "bin/dunlin", content }]));
      const partOf = async (bytes) => {
        const { SHA256, Size } = await user.ok("POST", "bundle-parts", bytes);
        return { sha256: SHA256, size: Size };
      };
      const Manifest = JSON.stringify({
        version: "9.0.0",
        platform: "linux-x64",
        nodeVersion: "22.0.0",
        protocols: { min: 1, max: 1 },
        program: await partOf(program),
        runtime: await partOf(gzipSync("node")),
      });
      await user.ok("POST", "bundles", { Manifest });
      await user.ok("POST", "upgrades", { Nodes: ["pi"] });
      await device((real) => real.followUpgrade());
      await expect.poll(() => upgradeOf(user)).toMatch(/"Failed"/);
    },
  },

  settings: {
    async run({ user, device }) {
      await user.ok("POST", "upgrades", {
        Nodes: ["pi"],
        Settings: { cpu: 1 },
        HealthyAfter: "1s",
      });
      await device((real) => real.followUpgrade());
      await expect.poll(() => upgradeOf(user)).toMatch(/"Completed"/);
    },
  },
};
