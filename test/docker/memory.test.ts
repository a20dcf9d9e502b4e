import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { failureOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { dockerJob, hasDocker, useDocker } from "../support/docker.ts";
import { scratch } from "../support/environment.ts";

describe.skipIf(!hasDocker())("on a host that has no memory cgroup", () => {
  const docker = useDocker();

  test("a container over its limit is ended once the device is short of memory, and others go on", async () => {
    const systemRoot = scratch();
    mkdirSync(join(systemRoot, "proc"));
    const leaveMiB = (available) =>
      writeFileSync(
        join(systemRoot, "proc/meminfo"),
        `MemTotal: ${4096 * 1024} kB\nMemAvailable: ${available * 1024} kB\n`,
      );
    leaveMiB(3000);
    const socket = docker.front({
      "/info": async (response, ask) =>
        response.end(JSON.stringify({ ...(await json(await ask())), MemoryLimit: false })),
    });
    const { api } = await clusterOf({ pi: { dockerSockets: [socket], systemRoot } });
    const task = { Resources: { Memory: "12MiB", CPU: 1 } };
    const modest = await api.submit(dockerJob("echo ready; sleep 600", { task }));
    const script = "data=$(yes aaaaaaaaaaaaaaa | head -c 16000000); echo ready; sleep 600; true";
    const greedy = await api.submit(dockerJob(script, { task }));
    for (const id of [modest, greedy]) await expect.poll(() => api.logs(id)).toContain("ready");

    leaveMiB(100);
    expect(failureOf(await api.wait(greedy))).toMatchObject({ ErrorCode: "MemoryLimit" });
    expect((await api.state(modest)).StateType).toBe("Running");
  });
});
