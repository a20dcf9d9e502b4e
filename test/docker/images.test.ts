import { appendFileSync, rmSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test } from "vitest";
import { systemClock } from "../../core/platform/clock.ts";
import { stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { MiB } from "../support/disks.ts";
import { dockerJob, hasDocker, REGISTRY, useDocker } from "../support/docker.ts";

const CHECK_INTERVAL_MS = 60_000;
const HOUR_MS = 3_600_000;

/** The agent checks Docker's disk only when the test says so. */
function clockWithChecks() {
  let aheadMs = 0;
  const due = new Set();
  return {
    wallMs: systemClock.wallMs,
    monotonicMs: () => systemClock.monotonicMs() + aheadMs,
    after(delayMs, callback) {
      if (delayMs !== CHECK_INTERVAL_MS) return systemClock.after(delayMs, callback);
      due.add(callback);
      return () => due.delete(callback);
    },
    skip(ms) {
      aheadMs += ms;
    },
    check() {
      const callbacks = [...due];
      due.clear();
      for (const callback of callbacks) callback();
    },
  };
}

describe.skipIf(!hasDocker())("When Docker's own disk runs low", () => {
  const docker = useDocker("images", { hasRegistries: true, diskMiB: 192 });
  const nameOf = (name) => `${REGISTRY}/${name}:1`;
  const present = () =>
    [...docker.cli("images", "--format", "{{.Repository}}").matchAll(/:5000\/(\S+)/g)]
      .map(([, name]) => name)
      .sort();
  const filler = () => join(docker.dataRoot, "filler");

  function fill(leftMiB) {
    const { bavail, bsize } = statfsSync(docker.dataRoot);
    appendFileSync(filler(), Buffer.alloc(bavail * bsize - leftMiB * MiB));
  }

  async function start(images, socket = docker.socket) {
    for (const name of images) docker.publish(nameOf(name));
    const clock = clockWithChecks();
    const settings = { clock, dockerSockets: [socket], allowedAddresses: ["127.0.0.1"] };
    const cluster = await clusterOf({ pi: settings });
    const jobWith = (name, script, more) =>
      dockerJob(script, { params: { Image: nameOf(name) }, ...more });
    return {
      api: cluster.api,
      clock,
      jobWith,
      restart: () => cluster.restart(cluster.nodes.pi, settings),
      async use(name) {
        expect(stdoutOf(await cluster.api.run(jobWith(name, "cat /name")))).toBe(nameOf(name));
      },
      /**
       * Lets hours pass, with a check in each, until exactly these images are left. The least recently
       * used go first, so once the one that a test used last is gone, all others have been passed over.
       */
      leaves: (...names) =>
        expect
          .poll(
            () => {
              clock.skip(HOUR_MS);
              clock.check();
              return present();
            },
            { interval: 100 },
          )
          .toEqual(names),
    };
  }

  afterEach(() => {
    rmSync(filler(), { force: true });
    if (docker.containers().length > 0) docker.cli("rm", "--force", ...docker.containers());
    docker.cli("image", "prune", "--all", "--force");
  });

  test("the agent removes what it pulled, even before a restart, and nothing that is the owner's", async () => {
    const owners = ["before", "container", "pulled-again", "tagged"];
    const { use, restart, leaves } = await start([...owners, "unused"]);
    docker.cli("pull", nameOf("before"));
    for (const name of [...owners, "unused"]) await use(name);
    docker.cli("create", nameOf("container"));
    docker.cli("pull", nameOf("pulled-again"));
    docker.cli("tag", nameOf("tagged"), "mine:1");
    await restart();
    fill(64);
    await leaves(...owners);
    expect(docker.cli("images", "--quiet", "--filter", "dangling=true")).toBe("");
  });

  test("it removes both images of a tag that has moved, however often it has asked for that tag", async () => {
    const { api, jobWith, use, leaves } = await start(["moved"]);
    await use("moved");
    const newer = docker.publish(`${REGISTRY}/moved:2`);
    docker.moveTag("moved", "1", "2");
    for (const _ of [1, 2])
      expect(stdoutOf(await api.run(jobWith("moved", "cat /name")))).toBe(newer);
    expect(present()).toEqual(["moved", "moved"]);
    fill(64);
    await leaves();
  });

  test("it keeps a service's image and those that a revert needs, until the service stops", async () => {
    const versions = ["v1", "v2", "v3", "v4"];
    const { api, jobWith, use, leaves } = await start([...versions, "last"]);
    const app = { Name: "app", Type: "daemon", Update: { HealthyAfter: "10ms" } };
    for (const name of versions) {
      await api.submit(jobWith(name, "trap exit TERM; cat /name; echo; sleep 999 & wait", app));
      await expect.poll(() => api.logs("app")).toContain(nameOf(name));
    }
    await use("last");
    fill(64);
    await leaves("v2", "v3", "v4");
    await api.ok("DELETE", "jobs/app");
    await leaves();
  });

  test("it keeps the image of a trigger that has no container just now", async () => {
    const { api, jobWith, use, leaves } = await start(["yearly", "once"]);
    const Trigger = { Cron: "0 0 29 2 *" };
    await api.submit(jobWith("yearly", "true", { Type: "daemon", Trigger }));
    await expect.poll(present).toEqual(["yearly"]);
    await use("once");
    fill(64);
    await leaves("yearly");
  });

  test("a pull makes room for itself, but removes nothing while there is enough", async () => {
    const { use, clock } = await start(["first", "second", "third"]);
    await use("first");
    clock.skip(HOUR_MS);
    await use("second");
    expect(present()).toEqual(["first", "second"]);
    await expect.poll(docker.containers).toEqual([]);
    clock.skip(HOUR_MS);
    fill(1);
    await use("third");
    expect(present()).not.toContain("first");
  });

  test("a pull that fills the disk all the same is tried again, once unneeded images have gone", async () => {
    let isTight = false;
    const socket = docker.front({
      async "/images/create"(response, ask) {
        if (!isTight || !present().includes("old")) return (await ask()).pipe(response);
        response.end(JSON.stringify({ error: "write /layer: no space left on device" }));
      },
    });
    const { use, clock } = await start(["old", "large"], socket);
    await use("old");
    await expect.poll(docker.containers).toEqual([]);
    clock.skip(HOUR_MS);
    isTight = true;
    await use("large");
    expect(present()).toEqual(["large"]);
  });
});
