import { execFileSync } from "node:child_process";
import { chownSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { afterEach, describe, expect, onTestFinished, test } from "vitest";
import { DockerEngine } from "../../agent/engines/docker/docker-engine.ts";
import { PortPool } from "../../agent/engines/ports.ts";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { needsOf, whyUnfit } from "../../core/model/fit.ts";
import { failureOf, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { dockerJob, hasDocker, useDocker } from "../support/docker.ts";
import { platform, scratch } from "../support/environment.ts";
import { runOn } from "../support/sandbox.ts";

const ONE_GPU = { task: { Resources: { GPU: 1 } } };
const NVIDIA = { "proc/driver/nvidia/gpus/0000:01:00.0/information": "Model: NVIDIA T4" };
const INTEL = { "sys/class/drm/renderD128/device/vendor": "0x8086" };

/** A system's root. A number stands for a device that only this group may open, and that reads as zeros. */
function systemWith(entries) {
  const root = scratch();
  for (const [name, content] of Object.entries(entries)) {
    const path = join(root, name);
    mkdirSync(dirname(path), { recursive: true });
    if (typeof content === "string") writeFileSync(path, content);
    else {
      execFileSync("mknod", ["-m", "660", path, "c", "1", "5"]);
      chownSync(path, 0, content);
    }
  }
  return root;
}

test.for(["0", "big", "257MiB"])("a ShmSize of %s is refused", (ShmSize) => {
  expect(() => readSubmission(dockerJob("", { params: { ShmSize } }))).toThrow(/ShmSize/);
});

test.for([
  [{ params: { ShmSize: "1MiB" } }, "would ignore ShmSize (its agent needs an upgrade)"],
  [{ GracePeriod: "15s" }, "would ignore GracePeriod (its agent needs an upgrade)"],
  [{ GracePeriod: "15s", Preemptible: true }, undefined],
])("a job with %j gets %j from an older agent's node", ([more, reason]) => {
  const { spec } = readSubmission(dockerJob("", more));
  const info = {
    labels: {},
    engines: ["docker"],
    sources: [],
    publishers: [spec.Tasks[0].Publisher.Type],
    network: "none",
    capacity: { CPU: 1, Memory: 2 ** 30, Disk: 2 ** 40, GPU: 0 },
  };
  expect(whyUnfit(needsOf(spec, spec.Tasks[0]), info)).toBe(reason);
});

describe.skipIf(!hasDocker())("What a container gets of its host", () => {
  const docker = useDocker("access");
  afterEach(() => expect.poll(docker.containers).toEqual([]));

  async function engineOn(entries, socket = docker.socket, settings = {}) {
    const engine = new DockerEngine({
      ...settings,
      ...platform,
      directory: scratch(),
      dockerSockets: [socket],
      ports: new PortPool(),
      systemRoot: systemWith(entries),
    });
    onTestFinished(() => engine.close());
    await engine.isUsable();
    return engine;
  }

  /** Docker under Podman's name. It refuses each container as Podman does without a CDI file, and notes what was asked. */
  function asPodman(Version, asked = []) {
    const Components = [{ Name: "Podman Engine" }];
    return docker.front({
      "/version": async (response, ask) =>
        response.end(JSON.stringify({ ...(await json(await ask())), Version, Components })),
      async "/containers/create"(response) {
        asked.push(await json(response.req));
        response.writeHead(500).end('{"message":"unresolvable CDI devices nvidia.com/gpu=0"}');
      },
    });
  }

  test("/dev/shm has half of its memory or its ShmSize, and counts as memory", async () => {
    const { api } = await clusterOf({
      pi: { dockerSockets: [docker.socket], memoryBytes: 2 ** 31 },
    });
    const run = (script, Memory, ShmSize) =>
      api.run(
        dockerJob(script, { params: { ShmSize }, task: { Resources: { CPU: 0.5, Memory } } }),
      );
    const size = "df -m /dev/shm | awk 'END { print $2 }'";
    const [byDefault, set, filled] = await Promise.all([
      run(size, "512MiB"),
      run(size, "512MiB", "400MiB"),
      run("exec head -c 40000000 /dev/zero > /dev/shm/f", "16MiB"),
    ]);
    expect([byDefault, set].map(stdoutOf)).toEqual(["256\n", "400\n"]);
    expect(failureOf(filled).ErrorCode).toBe("MemoryLimit");
  });

  test("host.docker.internal is the host on the networks that reach it, and nothing on the others", async () => {
    const host = await docker.listen(8099);
    const systemRoot = systemWith({ "etc/hosts": "127.0.0.1 localhost\n127.0.0.1 sensor-hub" });
    const { api } = await clusterOf({
      pi: { dockerSockets: [docker.socket], network: "all", systemRoot, memoryBytes: 2 ** 30 },
    });
    const fetchFrom = async (name, Network) =>
      stdoutOf(
        await api.run(dockerJob(`wget -qO- http://${name}:8099 2>&1; true`, { task: { Network } })),
      );
    const name = "host.docker.internal";
    const closed = [{ Type: "None" }, { Type: "HTTP", Domains: ["a.invalid"] }];
    expect(await Promise.all(closed.map((Network) => fetchFrom(name, Network)))).toEqual([
      expect.stringContaining("bad address"),
      expect.stringContaining("403"),
    ]);
    expect(host.stdout).toBe("listening\n");
    const reached = await Promise.all([
      fetchFrom(name, { Type: "Bridge" }),
      fetchFrom(name, { Type: "Host" }),
      fetchFrom("sensor-hub", { Type: "Full" }),
    ]);
    expect(reached).toEqual(["host", "host", "host"]);
  });

  test("an image's own user can open its GPU's render node", async () => {
    docker.importAs("box:user", "USER 1234");
    const engine = await engineOn({ ...INTEL, "dev/dri/renderD128": 109 });
    const script = "id -G; head -c 3 /dev/dri/renderD128 | wc -c";
    const job = dockerJob(script, { ...ONE_GPU, params: { Image: "box:user" } });
    expect(Buffer.from((await runOn(engine, job)).stdout).toString()).toBe("0 109\n3\n");
  });

  test("a task gets the GPU that it describes", async () => {
    const engine = await engineOn({ ...NVIDIA, ...INTEL, "dev/dri/renderD128": 109 });
    const job = dockerJob("ls /dev/dri", { task: { Resources: { GPUVendor: "intel" } } });
    expect(Buffer.from((await runOn(engine, job)).stdout).toString()).toBe("renderD128\n");
  });

  test("tasks that share a resource each get a device of their own, and no other", async () => {
    const root = systemWith({ apex_0: 0, apex_1: 0 });
    const paths = ["apex_0", "apex_1"].map((name) => join(root, name));
    const settings = { resources: new Map([["tpu", paths]]), allowedDevices: [root] };
    const { api } = await clusterOf({
      pi: { dockerSockets: [docker.socket], memoryBytes: 2 ** 30, ...settings },
    });
    const script = `echo $DUNLIN_RESOURCE_TPU $(ls ${root}) $(head -c 3 $DUNLIN_RESOURCE_TPU | wc -c); sleep 2`;
    const job = dockerJob(script, { task: { Resources: { Custom: { tpu: 1 } } } });
    const outputs = (await Promise.all([1, 2, 3].map(() => api.run(job)))).map(stdoutOf);
    expect(new Set(outputs)).toEqual(
      new Set(paths.map((path, index) => `${path} apex_${index} 3\n`)),
    );

    const engine = await engineOn({}, docker.socket, settings);
    const named = readSubmission(dockerJob("true", { task: { Devices: [paths[0]] } }));
    expect((await engine.whyNot(named.spec.Tasks[0])).reason).toContain("only as the resource tpu");
  });

  test.for([
    [{}, "has 0 free"],
    [INTEL, "no device at /dev/dri/renderD128"],
    [NVIDIA, "could not select device driver"],
  ])("a task does not start without its GPU, on a system with %j", async ([entries, message]) => {
    await expect(runOn(await engineOn(entries), dockerJob("true", ONE_GPU))).rejects.toThrow(
      message,
    );
  });

  test("Podman is asked for a GPU by CDI, and one too old for that declines", async () => {
    const job = dockerJob("true", ONE_GPU);
    const asked = [];
    const recent = await engineOn({ ...NVIDIA, "dev/nvidia0": 44 }, asPodman("5.4.0", asked));
    await expect(runOn(recent, job)).rejects.toMatchObject({
      failure: { hint: expect.stringContaining("nvidia-ctk cdi generate") },
    });
    expect(asked[0].HostConfig).toMatchObject({
      DeviceRequests: [{ Driver: "cdi", DeviceIDs: ["nvidia.com/gpu=0"] }],
      GroupAdd: ["44"],
    });
    const old = await engineOn(NVIDIA, asPodman("5.3.2"));
    expect(await old.whyNot(readSubmission(job).spec.Tasks[0])).toEqual({
      reason: expect.stringContaining("needs Podman 5.4"),
      temporary: false,
    });
  });
});
