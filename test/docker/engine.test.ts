import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { afterEach, describe, expect, onTestFinished, test } from "vitest";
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
import { outputOf, scratch } from "../support/environment.ts";
import { hostPath, inline, SHELL, wasmJob } from "../support/guests.ts";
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

describe.skipIf(!hasDocker())("Docker", () => {
  const docker = useDocker();
  const settings = (more) => ({ dockerSockets: [docker.socket], ...more });
  const fleet = (more) => clusterOf({ pi: settings(more) });
  const gated = (door) => ({ allowedPaths: [`${door.directory}:rw`] });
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
      { task: { Timeouts: { ExecutionTimeout: 1 } } },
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
    expect([
      runOf(first).Inputs.FetchedBytes > 0,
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
    // The real daemon, but for one fact that this kernel can't give.
    const socket = join(scratch(), "s");
    const front = createServer((incoming, response) => {
      const { method, url: path, headers } = incoming;
      const relay = async (reply) => {
        response.statusCode = reply.statusCode;
        if (path.endsWith("/info"))
          response.end(JSON.stringify({ ...(await json(reply)), MemoryLimit: false }));
        else reply.pipe(response);
      };
      incoming.pipe(request({ socketPath: docker.socket, method, path, headers }, relay));
    }).listen(socket);
    onTestFinished(() => void front.close());
    const { api } = await clusterOf({ pi: { dockerSockets: [socket] } });
    const [caveat] = (await api.get("nodes/pi")).Node.Info.ComputeNodeInfo.Caveats;
    expect(caveat).toMatch(/can't limit a container's memory.*cgroup_enable=memory/);
    expect(await historyOf(api, (await api.run(dockerJob("true"))).JobID)).toEqual(
      expect.arrayContaining([caveat, "Completed"]),
    );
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

  test("a restarted agent removes its orphans, and nobody else's container", async () => {
    const cluster = await fleet();
    const id = await cluster.api.submit(dockerJob("echo up; exec sleep 600", { task: OUT }));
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
