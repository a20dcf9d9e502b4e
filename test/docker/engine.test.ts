import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { AddressPolicy } from "../../agent/egress/address-policy.ts";
import { DockerApi, DockerRefusal } from "../../agent/engines/docker/api.ts";
import { describeDaemon } from "../../agent/engines/docker/daemon.ts";
import { DockerEngine } from "../../agent/engines/docker/docker-engine.ts";
import { whyForeign } from "../../agent/engines/docker/platforms.ts";
import { pull } from "../../agent/engines/docker/pull.ts";
import { pullFailure, startFailure } from "../../agent/engines/docker/refusals.ts";
import { loginFor } from "../../agent/engines/docker/registry-logins.ts";
import { PortPool } from "../../agent/engines/ports.ts";
import { dockerParams } from "../../core/jobfile/schema/docker-schema.ts";
import { deferred } from "../../core/platform/promises.ts";
import { download, failureOf, gate, runOf, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import {
  dockerJob,
  hasDocker,
  LOGIN,
  PRIVATE_REGISTRY,
  REGISTRY,
  useDocker,
} from "../support/docker.ts";
import { outputOf, platform, scratch } from "../support/environment.ts";
import { hostPath, inline, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";
import { runOn } from "../support/sandbox.ts";
import { webServer } from "../support/servers.ts";

const OUT = { ResultPaths: [{ Name: "out", Path: "/out" }] };
const ONCE = { Disconnect: { ReplaceAfter: "never" } };
const UNTIL_GO = "until [ -e /gate/go ]; do sleep 0.05; done";
const historyOf = async (api, id) =>
  (await api.get(`jobs/${id}/history`)).Items.map(({ Event }) => Event.Message);

test("without Docker an agent does not advertise it", async () => {
  const { api } = await clusterOf({ pi: { dockerSockets: [join(scratch(), "absent.sock")] } });
  expect(failureOf(await api.run(dockerJob("true"))).Message).toContain(
    'pi has no engine "docker"',
  );
});

test.for([
  ["a__b/c--d.e:V_1", true],
  [`[::1]:5000/a:1@sha256:${"0".repeat(64)}`, true],
  [`r.example/${"a".repeat(255)}:1`, true],
  [`r.example/${"a".repeat(256)}:1`, false],
  ...["a..b", "a_-b", "a___b", "a.-b", "r-.example/a", "r..example/a"].map((name) => [name, false]),
])("the name of an image follows Docker's grammar (%#)", ([Image, isValid]) => {
  expect(dockerParams.safeParse({ Image }).success).toBe(isValid);
});

test.for([
  [200, "error from registry: requested access to the resource is denied", "AccessDenied"],
  [
    500,
    "unexpected status from HEAD request to https://r/v2/a/manifests/1: 403 Forbidden",
    "AccessDenied",
  ],
  [500, "unable to retrieve auth token: invalid username/password: unknown", "AccessDenied"],
  [403, "error from registry: no", "AccessDenied"],
  [500, "open /var/lib/docker/tmp/a: permission denied", "TransferFailed"],
  [500, "toomanyrequests: You have reached your pull rate limit", "TransferFailed"],
  [
    404,
    "no matching manifest for linux/arm64 in the manifest list entries: not found",
    "InputMissing",
  ],
  [200, 'image operating system "windows" cannot be used on this platform', "InputMissing"],
  [404, "repository name not known to registry", "NotFound"],
  [200, "Docker Image manifest version 2, schema 1 support has been removed.", "InvalidImage"],
  [200, "write /var/lib/docker/tmp/a: no space left on device", "DiskFull"],
  [200, "unexpected EOF", "TransferFailed"],
  [500, 'Get "https://a.example/v2/acme/denied-log/manifests/1": timeout', "TransferFailed"],
])("a pull that ends in %i %j fails as %s", ([status, said, code]) => {
  expect(pullFailure("a", new DockerRefusal(status, said)).failure.code).toBe(code);
});

test.for([
  ["mkdir /var/lib/docker/overlay2/a-init: read-only file system", "NodeError"],
  ['error mounting "/a" to rootfs at "/in/b": mkdir /in/b: read-only file system', "InvalidImage"],
  ["container init was OOM-killed (memory limit too low?)", "MemoryLimit"],
  ["unable to find group staff: no matching entries in group file", "InvalidImage"],
  ["failed to bind host port 0.0.0.0:80/tcp: address already in use", "PortInUse"],
  ["bind source path does not exist: /a", "InputMissing"],
  ["unable to setup user: stat /dev/null: no such file or directory", "InvalidImage"],
  ["create mountpoint for /in mount: no space left on device", "DiskFull"],
])("a start that ends in %j fails as %s", ([said, code]) => {
  expect(startFailure(new DockerRefusal(500, said)).failure.code).toBe(code);
});

test("an image is foreign only if all of its known platforms are", () => {
  const why = (...platforms) => whyForeign("a", platforms, "arm64");
  const fitting = ["", "aarch64", "armhf"].map((architecture) => why({ architecture }));
  expect(fitting).toEqual([undefined, undefined, undefined]);
  const listed = ["windows/arm64", "linux/amd64", "unknown/unknown"].map((each) => each.split("/"));
  expect(why(...listed.map(([os, architecture]) => ({ os, architecture })))).toBe(
    "is arm64, and a is built for windows/arm64, amd64",
  );
});

test("a stored login is found past an empty entry, in each of its forms", async () => {
  const directory = scratch();
  for (const login of [{ username: "a", password: "b" }, { registrytoken: "c" }]) {
    const auths = { "docker.io": {}, "https://index.docker.io/v1/": login };
    writeFileSync(join(directory, "config.json"), JSON.stringify({ auths }));
    const header = await loginFor("docker.io", directory);
    expect(JSON.parse(Buffer.from(header, "base64url"))).toMatchObject(login);
  }
});

describe.skipIf(!hasDocker())("Docker", () => {
  const docker = useDocker("docker", { hasRegistries: true });
  const settings = (more) => ({ dockerSockets: [docker.socket], ...more });
  const fleet = (more) => clusterOf({ pi: settings(more) });
  const gated = (door) => ({ allowedPaths: [`${door.directory}:rw`] });
  const changed = (fields) => async (response, ask) =>
    response.end(JSON.stringify({ ...(await json(await ask())), ...fields }));
  beforeAll(() => {
    docker.importAs("box:volume", "VOLUME /data");
    docker.importAs("box:user", "USER 1234");
  });
  afterEach(() => expect.poll(docker.containers).toEqual([]));

  test("runs an image with its entrypoint, variables, directory, inputs and results, as any user", async () => {
    const data = scratch();
    execFileSync("chmod", ["755", data]);
    writeFileSync(join(data, "a"), "from the node\n");
    const { api } = await fleet({ allowedPaths: [data] });
    const script =
      'echo "$0|$A|$B|$DUNLIN_NODE_ID|$PWD|$(id -u)"; cat /host/a /sent; echo no > /host/a; echo kept > /out/f; ln -s /etc/passwd /out/link';
    const reply = await api.run(
      dockerJob("", {
        params: {
          Image: "box:user",
          Entrypoint: ["sh", "-c"],
          Parameters: [script, "$(arg)"],
          EnvironmentVariables: ["B=x=y"],
          WorkingDirectory: "/bin",
        },
        task: {
          ...OUT,
          Env: { A: "a b", B: "lost" },
          InputSources: [hostPath(data, "/host"), { Source: inline("sent\n"), Target: "/sent" }],
        },
      }),
    );
    expect(await download(runOf(reply).PublishedResult.Params.URL)).toEqual({
      stdout: "$(arg)|a b|x=y|pi|/bin|1234\nfrom the node\nsent\n",
      stderr: expect.stringContaining("Read-only file system"),
      exitCode: "0",
      "out/f": "kept\n",
    });
  });

  test("a read-only path is read-only through what is mounted below it", async () => {
    const media = scratch();
    const stick = join(media, "usb stick");
    mkdirSync(stick);
    execFileSync("mount", ["-t", "tmpfs", "-o", "size=1m", "tmpfs", stick]);
    onTestFinished(() => void execFileSync("umount", [stick]));
    writeFileSync(join(stick, "a"), "seen\n");
    const { api } = await fleet({ allowedPaths: [media] });
    const task = { InputSources: [hostPath(media, "/in")] };
    const reply = await api.run(dockerJob("cd /in/usb*; cat a; touch b || echo refused", { task }));
    expect([stdoutOf(reply), readdirSync(stick)]).toEqual(["seen\nrefused\n", ["a"]]);
  });

  test("a job waits for a Docker that is away", async () => {
    const socket = join(scratch(), "s");
    symlinkSync(docker.socket, socket);
    const { api } = await fleet({ dockerSockets: [socket] });
    rmSync(socket);
    const id = await api.submit(dockerJob("echo ran", ONCE));
    await expect.poll(async () => (await api.state(id)).Message).toContain("does not answer");
    symlinkSync(docker.socket, socket);
    expect(stdoutOf(await api.wait(id))).toBe("ran\n");
  });

  test("keeps output byte for byte, however long its lines", async () => {
    const { api } = await fleet();
    const { JobID } = await api.run(
      dockerJob(
        "cat /bin/busybox; echo; for n in 16383 16384 32768 40000; do head -c $n /dev/zero; echo; done; printf end",
      ),
    );
    const log = Buffer.from(await (await api.fetch(`jobs/${JobID}/logs`)).arrayBuffer());
    const expected = Buffer.concat([
      readFileSync(outputOf("which", "busybox")),
      ...[0, 16_383, 16_384, 32_768, 40_000].map((n) => Buffer.from(`${"\0".repeat(n)}\n`)),
      Buffer.from("end"),
    ]);
    expect([log.length, log.equals(expected)]).toEqual([expected.length, true]);
  });

  test.for([
    ["exit 3", {}, "NonZeroExit", "exited with code 3"],
    ["", { params: { Parameters: ["absent"] } }, "InvalidImage", "executable file not found"],
    [
      "exec tail /dev/zero",
      { task: { Resources: { Memory: "16MiB" } } },
      "MemoryLimit",
      "with a limit of 16 MiB",
    ],
    [
      "sleep 600",
      { GracePeriod: "0s", task: { Timeouts: { ExecutionTimeout: 1 } } },
      "ExecutionTimeout",
      "time limit of 1s",
    ],
    [
      "head -c 3000000 /dev/zero > /tmp/f; sleep 600",
      { task: { Resources: { Disk: "1MiB" } } },
      "DiskLimit",
      "more than 1 MiB",
    ],
    [
      "seq 2100 | sed s,^,/out/, | xargs touch; mkdir /out/z; head -c 3000000 /dev/zero > /out/z/f; sleep 600",
      { task: { ...OUT, Resources: { CPU: 1, Disk: "1MiB" } } },
      "DiskLimit",
      "more than 1 MiB",
    ],
    [
      "head -c 3000000 /dev/zero > /data/f; sleep 600",
      { params: { Image: "box:volume" }, task: { Resources: { Disk: "1MiB" } } },
      "DiskLimit",
      "more than 1 MiB",
    ],
  ])("%j with %j fails as %s", async ([script, more, ErrorCode, message]) => {
    const { api } = await fleet();
    expect(failureOf(await api.run(dockerJob(script, more)))).toMatchObject({
      ErrorCode,
      Message: expect.stringContaining(message),
    });
  });

  test("has its limits and no added privileges, shows its output live, and is stopped gracefully", async () => {
    const { api } = await fleet();
    const script =
      "trap 'echo goodbye; exit' TERM; grep NoNewPrivs /proc/self/status; mknod /tmp/disk b 8 0 || echo refused; while :; do sleep 0.05; done";
    const id = await api.submit(
      dockerJob(script, { task: { Resources: { CPU: "0.5", Memory: "64MiB" } } }),
    );
    await expect.poll(() => api.logs(id, "?stream=stdout")).toBe("NoNewPrivs:\t1\nrefused\n");
    expect(JSON.parse(docker.cli("inspect", ...docker.containers()))[0].HostConfig).toMatchObject({
      NanoCpus: 5e8,
      Memory: 2 ** 26,
      PidsLimit: 1024,
      LogConfig: { Config: { "max-size": "640m" } },
      Privileged: false,
    });
    await api.ok("DELETE", `jobs/${id}`);
    await expect.poll(() => api.logs(id, "?stream=stdout")).toMatch(/goodbye\n$/);
  });

  test("pulls an image once, with the owner's login, and says what is wrong with one that it can't", async () => {
    const [open, closed] = [REGISTRY, PRIVATE_REGISTRY].map((host) =>
      docker.publish(`${host}/team/app:1`),
    );
    const image = (Image) => dockerJob("", { params: { Image, Parameters: [] } });
    const { api } = await fleet({ allowedAddresses: ["127.0.0.1"] });
    const [first, second] = [await api.run(image(open)), await api.run(image(open))];
    expect(stdoutOf(first)).toBe(open);
    expect(await historyOf(api, first.JobID)).toEqual(
      expect.arrayContaining([`Pulling ${open}`, `Pulled ${open}`]),
    );
    // The containerd store gives no size for so quick a layer.
    const isContainerd = () => docker.cli("info").includes("containerd.snapshotter");
    expect([
      runOf(first).Inputs.FetchedBytes > 0 || isContainerd(),
      runOf(second).Inputs.FetchedBytes,
      runOf(second).BidFetchBytes,
    ]).toEqual([true, 0, 0]);
    expect(failureOf(await api.run(image(`${REGISTRY}/team/absent`)))).toMatchObject({
      ErrorCode: "NotFound",
      Retryable: "false",
    });
    expect(failureOf(await api.run(image(closed)))).toMatchObject({
      ErrorCode: "AccessDenied",
      Hint: expect.stringContaining("docker login"),
    });

    const loggedIn = await fleet({ dockerConfig: docker.loggedIn });
    expect(stdoutOf(await loggedIn.api.run(image(closed)))).toBe(closed);
    expect(failureOf(await loggedIn.api.run(image(`${REGISTRY}/other`))).Message).toContain(
      "does not allow the address 127.0.0.1",
    );
  });

  test("pulls with a job's own login, and hides its secrets in the log", async () => {
    const { api } = await fleet({ allowedAddresses: ["127.0.0.1"] });
    await api.ok("PUT", "secrets/registry", LOGIN.password);
    const params = {
      Image: docker.publish(`${PRIVATE_REGISTRY}/own-login:1`),
      Credentials: { Username: LOGIN.user, Password: "secret:registry" },
      EnvironmentVariables: ["A=secret:registry"],
    };
    expect(
      stdoutOf(await api.run(dockerJob('echo "$A is $(printf %s "$A" | wc -c) long"', { params }))),
    ).toBe(`*** is ${LOGIN.password.length} long\n`);
  });

  test("runs a container for each slot of a trigger", async () => {
    const { api } = await fleet();
    const id = await api.submit(
      dockerJob("echo at $TRIGGER_TIME", { Type: "daemon", Trigger: { Cron: "* * * * * *" } }),
    );
    await expect
      .poll(async () => new Set((await api.logs(id)).match(/at 2\S+Z/g)).size)
      .toBeGreaterThan(1);
    await api.ok("DELETE", `jobs/${id}`);
  });

  test("runs a cached image whose registry is gone, and declines one for another architecture", async () => {
    const { api } = await fleet({ allowedAddresses: ["127.0.0.1"] });
    const run = (Image) => api.run(dockerJob("echo ran", { params: { Image } }));
    docker.load("127.0.0.1:9/gone:1");
    expect(stdoutOf(await run("127.0.0.1:9/gone:1"))).toBe("ran\n");
    docker.load("foreign:1", "s390x");
    for (const name of ["foreign:1", docker.publish(`${REGISTRY}/foreign:1`, "s390x")])
      expect(failureOf(await run(name))).toMatchObject({
        ErrorCode: "NoMatchingNode",
        Message: expect.stringContaining(`${name} is built for s390x`),
      });
  });

  test("says which limit the host can't enforce, and how to mend that", async () => {
    const socket = docker.front({ "/info": changed({ MemoryLimit: false }) });
    const { api } = await clusterOf({ pi: { dockerSockets: [socket] } });
    const [caveat] = (await api.get("nodes/pi")).Node.Info.ComputeNodeInfo.Caveats;
    expect(caveat).toMatch(/can't limit a container's memory.*cgroup_enable=memory/);
    expect(await historyOf(api, (await api.run(dockerJob("true"))).JobID)).toEqual(
      expect.arrayContaining([caveat, "Completed"]),
    );
  });

  describe("in its rarer answers", () => {
    const { signal } = new AbortController();
    const lines = (...steps) => steps.map((step) => JSON.stringify(step)).join("\r\n");
    const downloading = (current) => ({
      id: "a",
      status: "Downloading",
      progressDetail: { current, total: 9 },
    });

    async function engineBehind(faults) {
      const engine = new DockerEngine({
        ...platform,
        directory: scratch(),
        dockerSockets: [docker.front(faults)],
        ports: new PortPool(),
        withRetry: (_, attempt) => attempt(),
        addresses: new AddressPolicy(["127.0.0.1"]),
      });
      await engine.isUsable();
      return engine;
    }

    async function runBehind(faults) {
      const engine = await engineBehind(faults);
      return runOn(engine, dockerJob("true")).finally(() => engine.close());
    }

    function pullBehind(answer, more) {
      return pull("a", {
        ...platform,
        api: new DockerApi([docker.front({ "/images/create": answer })]),
        signal,
        traffic: { fetchedBytes: 0 },
        furthest: new Map(),
        notify() {},
        madeProgress() {},
        ...more,
      });
    }

    test.for([
      ["1.40", "1.12", "/v1.40/info"],
      ["1.51", "1.24", "/v1.41/info"],
      ["1.52", "1.44", "/v1.44/info"],
    ])(
      "a daemon of API %s that goes back to %s is asked for %s",
      async ([ApiVersion, MinAPIVersion, path]) => {
        const socket = docker.front({
          "/version": changed({ ApiVersion, MinAPIVersion }),
          [path]: (response) => response.end('{"OSType":"linux","Rootless":true}'),
        });
        expect(await describeDaemon(new DockerApi([socket]), signal)).toMatchObject({
          isRootless: true,
        });
      },
    );

    test("a wait that fails is no exit code", async () => {
      const faults = { "/wait": changed({ StatusCode: 0, Error: { Message: "lost track" } }) };
      await expect(runBehind(faults)).rejects.toThrow("Docker answered: lost track");
    });

    test("a log that Docker can't read is not taken for a short one", async () => {
      const frame = Buffer.from("\x03\0\0\0\0\0\0\x19Error grabbing logs: EOF\n");
      const faults = { "/logs": (response) => response.end(frame) };
      await expect(runBehind(faults)).rejects.toThrow("Error grabbing logs: EOF");
    });

    test("an exit that Docker's own restart may have caused is no result", async () => {
      const gone = deferred();
      const faults = {
        "/events": (response) => response.end(gone.resolve),
        "/wait": (response, ask) => gone.promise.then(() => changed({})(response, ask)),
      };
      await expect(runBehind(faults)).rejects.toThrow("Docker was restarted");
    });

    test("a registry is asked once about an image that fits, and anew about one that does not", async () => {
      const answers = [[{ architecture: "s390x" }], null, [{ architecture: "s390x" }]];
      const engine = await engineBehind({
        [`/distribution/${REGISTRY}/a/json`]: (response) =>
          response.end(JSON.stringify({ Platforms: answers.shift() })),
      });
      const task = { Engine: { Params: { Image: `${REGISTRY}/a` } } };
      const isRefused = async () => "refusal" in (await engine.estimateCost(task, signal));
      expect([await isRefused(), await isRefused(), await isRefused()]).toEqual([
        true,
        false,
        false,
      ]);
    });

    test.for(["127.0.0.1:99999/a", "a..b"])("%s is not tried on other nodes", async (Image) => {
      const engine = await engineBehind({});
      const spec = dockerJob("", { params: { Image } });
      await expect(
        engine.prepare(spec.Tasks[0], { signal, notify() {}, assignment: { spec } }),
      ).rejects.toMatchObject({ failure: { code: "InvalidImage" } });
    });

    test("a pull fails with an error on its last line, and makes progress only by getting further", async () => {
      const furthest = new Map();
      const progressOf = async (...steps) => {
        let count = 0;
        const answer = (response) =>
          response.end(lines(...steps, { errorDetail: { message: "unexpected EOF" } }));
        await expect(
          pullBehind(answer, { furthest, madeProgress: () => count++ }),
        ).rejects.toMatchObject({ failure: { code: "TransferFailed" } });
        return count;
      };
      const whole = { id: "a", status: "Download complete" };
      const counts = [];
      for (const step of [downloading(2), downloading(2), downloading(3), whole, whole])
        counts.push(await progressOf(step));
      expect(counts).toEqual([1, 0, 1, 1, 0]);
    });

    test("a pull stalls if Docker says nothing, or only the same again", async () => {
      const alarms = [];
      const clock = {
        after(ms, ring) {
          if (ms === 300_000) alarms.push(ring);
          return () => {};
        },
      };
      await expect(pullBehind(() => alarms.pop()(), { clock })).rejects.toMatchObject({
        failure: { code: "TransferStalled" },
      });
      const same = lines(downloading(1), downloading(1), downloading(1));
      await pullBehind((response) => response.end(same), { clock });
      // One for its start, and one for the first byte.
      expect(alarms).toHaveLength(2);
    });
  });

  test("gives a container an allowed device by its stable name, and again after a replug", async () => {
    const dev = scratch();
    const byId = join(dev, "by-id", "usb-sensor");
    mkdirSync(join(dev, "by-id"));
    const plug = (name, minor) => {
      execFileSync("mknod", [join(dev, name), "c", "1", minor]);
      symlinkSync(`../${name}`, byId);
    };
    const { api } = await fleet({ allowedDevices: [join(dev, "by-id")] });
    expect(
      failureOf(await api.run(dockerJob("true", { task: { Devices: [join(dev, "other")] } })))
        .Message,
    ).toContain("--allow-device");

    // The kernel's zero device, and then its null device.
    plug("tty0", "5");
    const id = await api.submit(
      dockerJob(`head -c 4 ${byId} | wc -c; exec sleep 600`, {
        Type: "service",
        GracePeriod: "0s",
        task: { Devices: [byId] },
      }),
    );
    await expect.poll(() => api.logs(id)).toBe("pi: 4\n");
    for (const path of [byId, join(dev, "tty0")]) rmSync(path);
    await expect
      .poll(async () => (await api.state(id)).Message)
      .toContain(`pi has no device at ${byId}`);
    plug("tty1", "3");
    await expect.poll(() => api.logs(id)).toBe("pi: 0\n");
    expect(await historyOf(api, id)).toContain(`The device ${byId} was unplugged`);
    await api.ok("DELETE", `jobs/${id}`);
  });

  test("mounts no path that another task could swap for a link", async () => {
    const door = gate();
    mkdirSync(join(door.directory, "inner"));
    const { api } = await fleet(gated(door));
    const writer = await api.submit(
      wasmJob(SHELL, ["echo up", "await gate/go"], { task: door.task }),
    );
    await expect.poll(() => api.logs(writer)).toBe("up\n");
    const below = dockerJob("echo ran", {
      ...ONCE,
      task: { InputSources: [hostPath(join(door.directory, "inner"), "/in")] },
    });
    expect(failureOf(await api.run(below)).Message).toContain(
      "while another task may write to a directory above it",
    );
    expect(stdoutOf(await api.run(dockerJob("echo ran", { task: door.task })))).toBe("ran\n");
    door.open();
    await api.wait(writer);
    expect(stdoutOf(await api.run(below))).toBe("ran\n");
  });

  test.for(["still running", "over"])(
    "a restarted agent takes over a container that is %s, with its whole log and its proxy",
    async (state) => {
      const door = gate();
      const site = await webServer((_request, response) => response.end("fetched\n"));
      const more = { ...gated(door), network: "http", allowedAddresses: ["127.0.0.1"] };
      const cluster = await fleet(more);
      const { api } = cluster;
      const task = {
        ...door.task,
        ...OUT,
        Network: { Type: "HTTP", Domains: [new URL(site.url).host] },
      };
      const last = state === "over" ? "echo fetched" : `wget -qO- ${site.url}`;
      const id = await api.submit(
        dockerJob(`echo once >> /out/runs; echo before; ${UNTIL_GO}; ${last}`, { ...ONCE, task }),
      );
      await expect.poll(() => api.logs(id)).toBe("before\n");

      await cluster.nodes.pi.close();
      if (state === "over") {
        door.open();
        await expect
          .poll(() => docker.cli("ps", "--quiet", "--filter", "status=exited"))
          .not.toBe("");
      }
      await cluster.restart(cluster.nodes.pi, settings(more));
      door.open();
      const run = runOf(await api.wait(id));
      expect(run.Run).toBe(1);
      expect(await download(run.PublishedResult.Params.URL)).toMatchObject({
        stdout: "before\nfetched\n",
        "out/runs": "once\n",
      });
    },
  );

  test("a container reads what is piped to `dunlin run`", async () => {
    const { api } = await fleet();
    const options = { env: { DUNLIN_API: api.url }, input: Buffer.alloc(3_000_000) };
    const { stdout } = await dunlin(["run", "box:1", "--", "wc", "-c"], options).done;
    expect(stdout).toBe("3000000\n");
  });

  test("a restarted agent stops its orphans gracefully, and nobody else's container", async () => {
    const door = gate();
    const cluster = await fleet(gated(door));
    const script = "trap 'sleep 0.3; touch /gate/flushed; exit' TERM; echo up; sleep 600 & wait";
    const id = await cluster.api.submit(dockerJob(script, { task: { ...door.task, ...OUT } }));
    await expect.poll(() => cluster.api.logs(id)).toBe("up\n");
    await cluster.nodes.pi.close();
    const stranger = docker
      .cli("run", "--detach", "--network", "none", "box:1", "sleep", "600")
      .slice(0, 12);
    await fleet();
    expect(docker.containers()).toHaveLength(2);

    await cluster.api.ok("DELETE", `jobs/${id}`);
    rmSync(join(cluster.nodes.pi.directory, "agent", "store"), { recursive: true });
    await cluster.restart(cluster.nodes.pi, settings());
    expect([
      docker.containers(),
      readdirSync(join(cluster.nodes.pi.directory, "agent", "work")),
    ]).toEqual([[stranger], []]);
    expect(door.files()).toHaveProperty("flushed");
    docker.cli("rm", "--force", stranger);
  });

  test("in HTTP mode a container reaches the listed hosts through its proxy, and nothing else", async () => {
    const [allowed, other] = [
      await webServer((_request, response) => response.end("allowed\n")),
      await webServer(() => {}),
    ];
    const host = await docker.listen(8099);
    const bridge = docker
      .cli("network", "inspect", "bridge", "--format", "{{(index .IPAM.Config 0).Subnet}}")
      .replace(/0\/\d+$/, "1");
    const { api } = await fleet({ network: "all", allowedAddresses: ["127.0.0.1"] });
    const direct = ["127.0.0.1", bridge]
      .map(
        (address) => `nc -w 1 ${address} 8099 < /dev/null; timeout 1 nslookup a.invalid ${address}`,
      )
      .join("; ");
    const script = `ls /sys/class/net; wget -qO- ${allowed.url}; wget -qO- ${other.url} || echo denied; (${direct}) > /dev/null 2>&1; true`;
    const run = async (Network) => runOf(await api.run(dockerJob(script, { task: { Network } })));

    const filtered = await run({ Type: "HTTP", Domains: [new URL(allowed.url).host] });
    expect(filtered.RunOutput.Stdout).toBe("lo\nallowed\ndenied\n");
    expect(filtered.Egress.Hosts).toMatchObject([
      { Connections: 1, Denials: 0 },
      { Connections: 0, Denials: 1, Remedy: `add "${new URL(other.url).host}" to Network.Domains` },
    ]);
    expect((await run({ Type: "None" })).RunOutput.Stdout).toBe("lo\ndenied\n");
    expect([other.seen, allowed.seen.length, host.stdout]).toEqual([[], 1, "listening\n"]);

    // The same attempts do arrive where the type lets them.
    await api.run(
      dockerJob(`(${direct}) > /dev/null 2>&1; true`, { task: { Network: { Type: "Full" } } }),
    );
    await host.prints(/reached/);
  });

  test.for([
    ["Bridge", { Target: 80 }],
    ["Host", { Static: 19_876 }],
  ])("a service on %s gets a port, and shows where", async ([Type, port]) => {
    const { api } = await fleet({ network: "all" });
    const task = { Network: { Type, Ports: [{ Name: "web", HostNetwork: "127.0.0.1", ...port }] } };
    const script =
      "trap exit TERM; echo $DUNLIN_HOST_PORT_web > /tmp/index.html; httpd -p $BACALHAU_PORT_web -h /tmp; while :; do sleep 0.1; done";
    const id = await api.submit(dockerJob(script, { Type: "service", task }));
    await expect
      .poll(async () => (await api.executions(id))[0].Endpoints)
      .toMatchObject([{ Name: "web" }]);
    const [address] = (await api.executions(id))[0].Endpoints[0].Addresses;
    await expect
      .poll(() => outputOf(...docker.onHost, "busybox", "wget", "-qO-", `http://${address}`))
      .toBe(address.split(":")[1]);
    if (port.Static) {
      const second = await api.submit(dockerJob("true", { task }));
      await expect
        .poll(async () => (await api.state(second)).Message)
        .toContain("pi has port 19876 in use");
      await api.ok("DELETE", `jobs/${second}`);
    }
    await api.ok("DELETE", `jobs/${id}`);
  });

  test("an owner can allow HTTP and nothing more", async () => {
    const { api } = await fleet({ network: "http" });
    expect(
      failureOf(await api.run(dockerJob("true", { task: { Network: { Type: "Bridge" } } })))
        .Message,
    ).toContain("allows only HTTP");
  });
});
