import { afterEach, describe, expect, test } from "vitest";
import { systemClock } from "../../core/platform/clock.ts";
import { download, failureOf, gate, runOf, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { dockerJob, hasDocker, REGISTRY, useDocker } from "../support/docker.ts";
import { scratch } from "../support/environment.ts";
import { ANY_PORTS, serve } from "../support/processes.ts";
import { endsOf, scriptTask, shellTask, taskNamed } from "../support/tasks.ts";

const CHECK_MS = 1000;

const containerTask = (Name, script, fields, params) =>
  taskNamed(Name, dockerJob(script, { params }).Tasks[0].Engine, fields);
const until = (path) => `until [ -e ${path} ]; do sleep 0.05; done`;

describe.skipIf(!hasDocker())("Containers among a job's several tasks", () => {
  const docker = useDocker("tasks", { hasRegistries: true });
  afterEach(() => expect.poll(docker.containers).toEqual([]));

  test("share files with Wasm and script tasks, and a sidecar is told to stop before poststop", async () => {
    const { api } = await clusterOf({ pi: { dockerSockets: [docker.socket] } });
    const sidecar = `trap 'echo flushed > /shared/flushed; echo bye; exit' TERM
      touch /shared/up; sleep 999 & wait`;
    const reply = await api.run({
      Type: "batch",
      Tasks: [
        shellTask("prestart", ["write shared/in hello"]),
        containerTask("main", `${until("/shared/up")}; tr a-z A-Z < /shared/in | tee /out/upper`, {
          ResultPaths: [{ Name: "out", Path: "/out" }],
        }),
        containerTask("sidecar", sidecar),
        scriptTask("poststop", `fs.copyFileSync("/shared/flushed", "/out/flushed")`),
      ],
    });
    expect(endsOf(reply)).toEqual({
      prestart: "Completed",
      main: "Completed",
      sidecar: "Stopped",
      poststop: "Completed",
    });
    expect(await download(runOf(reply).PublishedResult.Params.URL)).toMatchObject({
      "out/upper": "HELLO\n",
      "out/flushed": "flushed\n",
      stdout: "HELLO\n",
    });
    expect(await api.logs(reply.JobID, "?task=sidecar")).toBe("bye\n");
  });

  test("are held to their own disk limit, beyond what the other tasks may have written", async () => {
    // The disk is measured at every fifth check.
    const after = (ms, ring) => systemClock.after(ms === CHECK_MS ? 20 : ms, ring);
    const clock = { ...systemClock, after };
    const { api } = await clusterOf({ pi: { dockerSockets: [docker.socket], clock } });
    const script = "sleep 1; echo spared; head -c 3000000 /dev/zero > /shared/own; sleep 999";
    const reply = await api.run({
      Type: "batch",
      Tasks: [
        scriptTask("prestart", `fs.writeFileSync("/shared/big", Buffer.alloc(3e6))`, {
          Resources: { Disk: "4MiB" },
        }),
        containerTask("main", script, { Resources: { Disk: "1MiB" } }),
      ],
    });
    expect([failureOf(reply).ErrorCode, stdoutOf(reply)]).toEqual(["DiskLimit", "spared\n"]);
  });

  test("each run their own image, and after the agent is killed they are replaced together", async () => {
    const [one, two] = ["one", "two"].map((tag) => docker.publish(`${REGISTRY}/app:${tag}`));
    const door = gate();
    const flags = [
      ...["--data-dir", scratch(), ...ANY_PORTS, "--docker-host", docker.socket],
      ...["--allow-path", `${door.directory}:rw`, "--allow-address", "127.0.0.1"],
    ];
    const staying = (name) =>
      `trap 'echo stopped >> /gate/${name}; exit' TERM
      cat /name /shared/log >> /gate/${name}; sleep 999 & wait`;
    const first = await serve(["up", ...flags]);
    await first.api.submit({
      Name: "app",
      Type: "service",
      Tasks: [
        shellTask("prestart", ["append shared/log ,ready"]),
        containerTask("main", staying("main"), door.task, { Image: one }),
        containerTask("sidecar", staying("sidecar"), door.task, { Image: two }),
      ],
    });
    const started = { main: `${one},ready\n`, sidecar: `${two},ready\n` };
    await expect.poll(door.files).toEqual(started);
    await first.kill();

    const second = await serve(["up", ...flags]);
    await expect.poll(door.files).toEqual({
      main: `${started.main}stopped\n${started.main}`,
      sidecar: `${started.sidecar}stopped\n${started.sidecar}`,
    });
    expect(docker.containers()).toHaveLength(2);
    const described = (await second.cli(["job", "describe", "app"])).stdout;
    expect(described).toMatch(
      /prestart +prestart +wasm.*\n +main +main +docker.*\n +sidecar +sidecar/,
    );
    await second.api.ok("DELETE", "jobs/app");
    await expect.poll(docker.containers).toEqual([]);
  });
});
