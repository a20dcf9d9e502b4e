import { afterEach, describe, expect, test } from "vitest";
import { systemClock } from "../../core/platform/clock.ts";
import { failureOf, gate } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { dockerJob, hasDocker, useDocker } from "../support/docker.ts";
import { scratch } from "../support/environment.ts";
import { ANY_PORTS, serve } from "../support/processes.ts";

const HOUR = "3600";
const CHECK_MS = 1000;
const FLUSH =
  "touch /gate/told; until [ -e /gate/go ]; do sleep 0.05; done; echo flushed >> /gate/log; exit";
const SCRIPT = `trap '${FLUSH}' TERM; echo started >> /gate/log; sleep 999 & wait`;

const UNHEALTHY = {
  Network: { Type: "Host", Ports: [{ Name: "web" }] },
  HealthCheck: { Type: "TCP", Deadline: "2s" },
};

describe.skipIf(!hasDocker())("A container's GracePeriod", () => {
  const docker = useDocker("stopping");
  afterEach(() => expect.poll(docker.containers).toEqual([]));

  const jobAt = (door, { task, ...more } = {}) =>
    dockerJob(SCRIPT, { Name: "app", GracePeriod: "1h", ...more, task: { ...door.task, ...task } });

  /** Starts the job behind a socket that notes the seconds that each stop allows. */
  async function start(more) {
    const door = gate();
    const graces = [];
    const socket = docker.front({
      async "/stop"(response, ask) {
        graces.push(response.req.url.split("t=")[1]);
        response.writeHead((await ask()).statusCode).end();
      },
    });
    const allowedPaths = [`${door.directory}:rw`];
    const cluster = await clusterOf({
      pi: { dockerSockets: [socket], allowedPaths, network: "all" },
    });
    await cluster.api.submit(jobAt(door, more));
    await expect.poll(door.files).toHaveProperty("log");
    return { cluster, door, graces };
  }

  test.for([
    ["the job is stopped", { Type: "service" }, ({ api }) => api.ok("DELETE", "jobs/app")],
    ["the node is drained", { Type: "daemon" }, ({ api }) => api.ok("PUT", "nodes/pi/drain")],
    ["its time is up", { task: { Timeouts: { ExecutionTimeout: 1 } } }, () => {}],
    ["its health check fails", { Type: "service", task: UNHEALTHY }, () => {}],
    [
      "the agent shuts down during a trigger's run",
      { Type: "daemon", Trigger: { Cron: "* * * * * *" } },
      ({ nodes }) => void nodes.pi.close(),
    ],
  ])("holds when %s", async ([, more, stop]) => {
    const { cluster, door, graces } = await start(more);
    await stop(cluster);
    await expect.poll(door.files).toHaveProperty("told");
    expect(JSON.parse(docker.cli("inspect", ...docker.containers()))[0].Config.StopTimeout).toBe(
      3600,
    );
    await cluster.api.ok("DELETE", "jobs/app");
    door.open();
    await expect.poll(docker.containers).toEqual([]);
    expect([door.files().log, graces]).toEqual(["started\nflushed\n", [HOUR]]);
  });

  test("ends at once for a task that passes its disk limit meanwhile", async () => {
    const script = "trap 'head -c 3000000 /dev/zero > /tmp/f; sleep 999' TERM; sleep 999 & wait";
    const task = { Timeouts: { ExecutionTimeout: 1 }, Resources: { Disk: "1MiB" } };
    // The disk is measured at every fifth check.
    const after = (ms, ring) => systemClock.after(ms === CHECK_MS ? 200 : ms, ring);
    const clock = { ...systemClock, after };
    const { api } = await clusterOf({ pi: { dockerSockets: [docker.socket], clock } });
    const reply = await api.run(dockerJob(script, { GracePeriod: "1h", task }));
    expect(failureOf(reply).ErrorCode).toBe("ExecutionTimeout");
  });

  test("holds in a rollout although the agent is killed, and the new version waits for it", async () => {
    const door = gate();
    const flags = ["--data-dir", scratch(), ...ANY_PORTS, "--allow-path", `${door.directory}:rw`];
    const up = () => serve(["up", ...flags, "--docker-host", docker.socket]);
    const first = await up();
    await first.api.submit(jobAt(door, { Type: "service" }));
    await expect.poll(door.files).toHaveProperty("log");
    await first.api.submit(jobAt(door, { Type: "service", GracePeriod: "30m" }));
    await expect.poll(door.files).toHaveProperty("told");
    const old = docker.containers();
    await first.kill();

    const { api } = await up();
    expect([docker.containers(), door.files().log]).toEqual([old, "started\n"]);
    door.open();
    await expect.poll(() => door.files().log).toBe("started\nflushed\nstarted\n");
    await api.ok("DELETE", "jobs/app");
    await expect.poll(docker.containers).toEqual([]);
  });
});
