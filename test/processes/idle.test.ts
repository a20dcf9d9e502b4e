import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startDevice } from "../../agent/device.ts";
import { systemClock } from "../../core/platform/clock.ts";
import { HEARTBEAT_INTERVAL_MS } from "../../core/protocol/messages.ts";
import { platform, scratch } from "../support/environment.ts";
import { publishingJob } from "../support/guests.ts";
import { ANY_PORTS, serve } from "../support/processes.ts";
import { runnerCommand } from "../support/sandbox.ts";

/** The system's clock, which can also be moved on, firing every timer that this makes due. */
function skippingClock() {
  const timers = new Set();
  const clock = {
    skippedMs: 0,
    wallMs: () => systemClock.wallMs() + clock.skippedMs,
    monotonicMs: () => systemClock.monotonicMs() + clock.skippedMs,
    after(delayMs, callback) {
      const cancel = () => timers.delete(timer) && stop();
      const fire = () => {
        cancel();
        callback();
      };
      const timer = { dueMs: clock.monotonicMs() + delayMs, fire };
      const stop = systemClock.after(delayMs, fire);
      timers.add(timer);
      return cancel;
    },
    skip(ms) {
      clock.skippedMs += ms;
      for (const timer of [...timers])
        if (timers.has(timer) && timer.dueMs <= clock.monotonicMs()) timer.fire();
    },
  };
  return clock;
}

/** A directory's change time also shows a file that came and went. */
function tracesIn(directory) {
  const files = ["", ...readdirSync(directory, { recursive: true })].map((name) => {
    const { size, ctimeNs } = statSync(join(directory, name), { bigint: true });
    return `${name} ${size} ${ctimeNs}`;
  });
  return { files, writtenBytes: writtenByOwnThreads() };
}

/** The process's own count would include each child that ends, such as one from an earlier test. */
function writtenByOwnThreads() {
  const threads = existsSync("/proc/self/io") ? readdirSync("/proc/self/task") : [];
  return threads
    .map((thread) => readFileSync(`/proc/self/task/${thread}/io`, "utf8"))
    .reduce((sum, io) => sum + Number(/^write_bytes: (\d+)/m.exec(io)[1]), 0);
}

test("an idle agent writes nothing over 100 heartbeats", async () => {
  const { api, cli } = await serve([
    "orchestrator",
    "--data-dir",
    scratch(),
    "--advertise",
    "127.0.0.1",
    ...ANY_PORTS,
  ]);
  const [clock, directory] = [skippingClock(), scratch()];
  const device = await startDevice({
    ...platform,
    clock,
    directory,
    secretsDirectory: directory,
    name: "pi",
    labels: {},
    allowedPaths: [],
    ignoreHealth: true,
    joinToken: async () => (await cli(["join-token"])).stdout.trim(),
    signal: new AbortController().signal,
    runnerCommand: await runnerCommand(),
  });
  onTestFinished(() => device.close());
  await device.connected;
  // Each heartbeat shows at the orchestrator as one more minute of skew.
  const beat = async (count) => {
    for (let beats = 0; beats < count; beats++) {
      clock.skip(HEARTBEAT_INTERVAL_MS);
      await expect
        .poll(async () => (await api.get("nodes/pi")).Node.Vitals?.ClockSkewMs, { interval: 2 })
        .toBeGreaterThan(clock.skippedMs - HEARTBEAT_INTERVAL_MS / 2);
    }
  };

  const fresh = tracesIn(directory);
  const reply = await api.run(publishingJob("local", {}, ["write out/f x"]));
  expect(reply.Job.State.StateType).toBe("Completed");
  await expect.poll(() => readdirSync(join(directory, "work"))).toEqual([]);
  await beat(3);
  const idle = tracesIn(directory);
  expect(idle.files).not.toEqual(fresh.files);

  await beat(100);
  expect(tracesIn(directory)).toEqual(idle);
});
