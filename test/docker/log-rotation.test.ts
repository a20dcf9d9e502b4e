import { execFileSync } from "node:child_process";
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { gate } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { MiB } from "../support/disks.ts";
import { dockerJob, hasDocker, useDocker } from "../support/docker.ts";
import { mebibytesIn, outline, upTo, whenReceived, writeLines } from "../support/logs.ts";

describe.skipIf(!hasDocker())("a container's rotated log", () => {
  const docker = useDocker();
  const dockerLogs = () => join(dirname(docker.socket), "data/containers");

  /** A service that prints each of the files when it is told to. */
  async function printing(files) {
    const door = gate();
    for (const [name, range] of Object.entries(files)) writeLines(door.directory, name, ...range);
    const settings = { dockerSockets: [docker.socket], allowedPaths: [`${door.directory}:rw`] };
    const cluster = await clusterOf({ pi: settings });
    const { api } = cluster;
    const script = `cd /gate; touch up; for name in ${Object.keys(files).join(" ")}; do
      until [ -e go-$name ]; do sleep 0.05; done; cat $name; touch printed-$name
    done; trap exit TERM; sleep 600 & wait`;
    const id = await api.submit(dockerJob(script, { Type: "service", task: door.task }));
    const has = (name) => expect.poll(() => readdirSync(door.directory)).toContain(name);
    await has("up");
    return {
      print(name) {
        door.open(`go-${name}`);
        return has(`printed-${name}`);
      },
      printBlocking(name) {
        door.open(`go-${name}`);
        const wait = 'until [ -e "$0" ]; do sleep 0.05; done';
        execFileSync("sh", ["-c", wait, join(door.directory, `printed-${name}`)], {
          timeout: 60_000,
        });
      },
      received: (name) => whenReceived(cluster, `${files[name][1]} x`),
      async withoutAgent(meanwhile) {
        await cluster.nodes.pi.close();
        await meanwhile();
        cluster.nodes.pi = await cluster.restart(cluster.nodes.pi, settings);
      },
      /** The log must be the same before and after the stop, and all from one run. */
      async stop() {
        const live = outline(await api.logs(id));
        await api.ok("DELETE", `jobs/${id}`);
        await expect
          .poll(() => api.executions(id))
          .toMatchObject([{ Run: 1, RunOutput: expect.anything() }]);
        expect(outline(await api.logs(id))).toEqual(live);
        await expect.poll(docker.containers).toEqual([]);
        return live;
      },
    };
  }

  test("goes on through a takeover, with a gap only where Docker has dropped output", async () => {
    const service = await printing({
      a: [1, 2500],
      b: [2501, 4000],
      c: [4001, 56_000],
      d: [56_001, 56_010],
    });
    await service.print("a");
    await service.received("a");
    await service.withoutAgent(() => service.print("b"));
    await service.received("b");
    await service.withoutAgent(() => service.print("c"));
    expect(mebibytesIn(dockerLogs())).toBeLessThan(48);
    await service.received("c");
    // The place where the agent goes on is now in a log whose start is gone.
    await service.withoutAgent(() => service.print("d"));
    await service.received("d");
    expect(await service.stop()).toEqual(["1-4000", "gap", upTo(56_010)]);
  });

  test("begins with a gap if Docker dropped the first output while the agent was away", async () => {
    const service = await printing({ a: [1, 52_000] });
    await service.withoutAgent(() => service.print("a"));
    await service.received("a");
    expect(await service.stop()).toEqual(["gap", upTo(52_000)]);
  });

  test("goes on after Docker's own disk was full, behind a marked gap", async () => {
    execFileSync("mount", ["-t", "tmpfs", "-o", "size=4m", "tmpfs", dockerLogs()]);
    onTestFinished(() => void execFileSync("umount", ["--lazy", dockerLogs()]));
    const service = await printing({ a: [1, 10], b: [11, 2000], c: [2001, 2010], d: [2011, 2020] });
    await service.print("a");
    await service.received("a");
    const filler = join(dockerLogs(), "filler");
    expect(() => writeFileSync(filler, Buffer.alloc(4 * MiB))).toThrow("ENOSPC");
    // This is more than a pipe holds, so Docker has met the full disk by the time that it is printed.
    await service.print("b");
    rmSync(filler);
    for (const name of ["c", "d"]) {
      await service.print(name);
      await service.received(name);
    }
    const log = await service.stop();
    expect([log[0], ...log.slice(-2)]).toEqual([expect.stringMatching(/^1-/), "gap", upTo(2020)]);
    expect(Number.parseInt(log.at(-1), 10)).toBeLessThanOrEqual(2001);
  });

  test("has no unmarked gap when the container prints faster than the agent reads", async () => {
    const service = await printing({ a: [1, 10], b: [11, 100_000] });
    await service.print("a");
    await service.received("a");
    // This blocks the agent, which runs in this process, while Docker goes through several files.
    service.printBlocking("b");
    await service.received("b");
    const log = await service.stop();
    expect(log.join(" ")).toMatch(/^(1-\d+ )?(gap \d+-\d+ ?)+$/);
    expect(log.at(-1)).toEqual(upTo(100_000));
  });
});
