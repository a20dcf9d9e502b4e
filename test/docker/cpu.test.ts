import { availableParallelism, cpus, getPriority } from "node:os";
import { describe, expect, test } from "vitest";
import { gate } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { dockerJob, hasDocker, useDocker } from "../support/docker.ts";
import { SPINNER, wasmJob } from "../support/guests.ts";
import { schedulingOf } from "../support/process-stat.ts";
import { runnersOf } from "../support/processes.ts";

const CORES = availableParallelism();

describe.skipIf(!hasDocker())("A container's CPU", () => {
  const docker = useDocker();

  async function startContainer(CPU) {
    const door = gate();
    const { api } = await clusterOf({
      pi: {
        dockerSockets: [docker.socket],
        allowedPaths: [`${door.directory}:rw`],
        cpu: 3 * CORES,
      },
    });
    const script = "touch /gate/ready; until [ -e /gate/go ]; do sleep 0.1; done";
    const id = await api.submit(dockerJob(script, { task: { ...door.task, Resources: { CPU } } }));
    await expect.poll(door.files).toHaveProperty("ready");
    async function end() {
      door.open();
      await api.wait(id);
      await expect.poll(docker.containers).toEqual([]);
    }
    return { api, end };
  }

  test("has a weight that follows its reservation", async () => {
    const { end } = await startContainer("500m");
    const format = "{{.HostConfig.CpuShares}}";
    expect(docker.cli("inspect", "--format", format, ...docker.containers())).toBe("2048");
    await end();
  });

  // The Wasm tasks must be able to fill the machine.
  test.skipIf(CORES < cpus().length || CORES > 16)(
    "is kept from Wasm tasks that use more than they reserved, until the container ends",
    async () => {
      const { api, end } = await startContainer(CORES);
      for (const CPU of ["1", ...Array(CORES).fill("20m")]) {
        const id = await api.submit(wasmJob(SPINNER, [], { task: { Resources: { CPU } } }));
        await expect.poll(() => api.logs(id)).toContain("spinning");
      }
      const runners = runnersOf(process);
      const large = runners.find((pid) => schedulingOf(pid).nice === getPriority());
      const seenPaused = new Set();
      let looksSincePause = 0;
      const look = () => {
        const paused = runners.filter((pid) => isPaused(pid));
        for (const pid of paused) seenPaused.add(pid);
        looksSincePause = paused.length > 0 ? 0 : looksSincePause + 1;
        return { paused: seenPaused.size, looksSincePause };
      };
      await expect.poll(() => look().paused).toBeGreaterThan(0);

      await end();
      await expect.poll(() => look().looksSincePause).toBeGreaterThan(50);
      expect(large).toBeDefined();
      expect(seenPaused).not.toContain(large);
    },
  );
});

/** An idle runner may have left meanwhile. */
function isPaused(pid) {
  try {
    return schedulingOf(pid).isPaused;
  } catch {
    return false;
  }
}
