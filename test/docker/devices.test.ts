import { describe, expect, test } from "vitest";
import { systemClock } from "../../core/platform/clock.ts";
import { failureOf, gate, runOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { canMount, smallDisk } from "../support/disks.ts";
import { dockerJob, hasDocker, useDocker } from "../support/docker.ts";

const ONCE = { Disconnect: { ReplaceAfter: "never" } };
const DAY_MS = 86_400_000;

describe.skipIf(!hasDocker() || !canMount())("a container", () => {
  const docker = useDocker();

  test("that fills the disk fails with DiskFull, whether it gives up or not", async () => {
    const disk = smallDisk(24);
    const { api } = await clusterOf({
      pi: { dockerSockets: [docker.socket], directory: disk.directory },
    });
    const task = { ResultPaths: [{ Name: "out", Path: "/out" }] };
    for (const script of ["cat /dev/zero > /out/f", "cat /dev/zero > /out/f; sleep 600"]) {
      const reply = await api.run(dockerJob(script, { ...ONCE, task }));
      expect(failureOf(reply).ErrorCode, script).toBe("DiskFull");
      await expect.poll(() => disk.freeMiB() + disk.reserveMiB()).toBeGreaterThan(22);
    }
  });

  test("that is taken over after the clock has jumped keeps the time that it had left", async () => {
    const door = gate();
    const settings = { dockerSockets: [docker.socket], allowedPaths: [`${door.directory}:rw`] };
    const cluster = await clusterOf({ pi: settings });
    const { api } = cluster;
    const script = "echo up > /gate/up; until [ -e /gate/go ]; do sleep 0.05; done";
    const task = { ...door.task, Timeouts: { ExecutionTimeout: 3600 } };
    const id = await api.submit(dockerJob(script, { ...ONCE, task }));
    await expect.poll(door.files).toHaveProperty("up");
    const clock = { ...systemClock, wallMs: () => Date.now() + DAY_MS };
    await cluster.restart(cluster.nodes.pi, { ...settings, clock });
    door.open();
    const reply = await api.wait(id);
    expect([reply.Job.State.StateType, runOf(reply).Run]).toEqual(["Completed", 1]);
  });
});
