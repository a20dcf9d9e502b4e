import { describe, expect, test } from "vitest";
import { KiB } from "../../core/base/units.ts";
import { filesIn, gate } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { canMount, smallDisk } from "../support/disks.ts";
import { dockerJob, hasDocker, useDocker } from "../support/docker.ts";
import { hostPath } from "../support/guests.ts";
import { fill, photos, spoolJob, uploadsOf } from "../support/spool.ts";

describe.skipIf(!hasDocker() || !canMount())("a spool and containers", () => {
  const docker = useDocker();

  test("a container drains another disk in parts, and another container's open log stays", async () => {
    const files = photos(4, 300 * KiB);
    const spool = fill(smallDisk(8).directory, files);
    const door = gate();
    const allowedPaths = [`${spool}:rw`, `${door.directory}:rw`];
    const { api } = await clusterOf({ pi: { dockerSockets: [docker.socket], allowedPaths } });
    const logging =
      "exec >> /in/app.log; echo 1; until [ -e /gate/go ]; do sleep 0.05; done; echo 2";
    const InputSources = [hostPath(spool, "/in", true), ...door.task.InputSources];
    const logger = await api.submit(dockerJob(logging, { task: { InputSources } }));
    await expect.poll(() => filesIn(spool)["app.log"]).toBe("1\n");

    const [{ Engine }] = dockerJob("cp -r /in/. /out").Tasks;
    const job = spoolJob(spool, {
      Type: "batch",
      Trigger: undefined,
      task: { Engine, Resources: { Disk: "1MiB" } },
    });
    const uploads = [];
    for (const Name of ["first", "second"])
      uploads.push(...(await uploadsOf(api, (await api.run({ ...job, Name })).JobID)));
    expect(Object.assign({}, ...uploads)).toEqual({ ...files, "app.log": "1\n" });
    door.open();
    await api.wait(logger);
    expect(filesIn(spool)).toEqual({ "app.log": "1\n2\n" });
  });
});
