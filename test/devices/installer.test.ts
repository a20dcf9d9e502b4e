import { execFileSync } from "node:child_process";
import {
  appendFileSync,
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { runtimeIn } from "../../cli/bundles/runtime.ts";
import { VERSION } from "../../core/platform/package.ts";
import { stdoutOf } from "../support/api.ts";
import {
  addBundle,
  addHollowBundle,
  canBundle,
  HOLLOW_NODE,
  runInstaller,
} from "../support/bundles.ts";
import { Cluster, clusterOf } from "../support/cluster.ts";
import { commandOf } from "../support/components.ts";
import { available, fromRoot, outputOf, scratch } from "../support/environment.ts";
import { HELLO, onNode, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin, launch } from "../support/processes.ts";
import { webServer } from "../support/servers.ts";
import { asSudoer, hasSudo } from "../support/sudo.ts";

const ARM = [
  {
    platform: "linux-arm64",
    qemu: "qemu-aarch64-static",
    libraries: "/usr/aarch64-linux-gnu",
    label: "arm64",
  },
  {
    platform: "linux-armv7",
    qemu: "qemu-arm-static",
    libraries: "/usr/arm-linux-gnueabihf",
    label: "arm",
  },
];
const armNodeFor = (platform) => fromRoot(".ci/tools/arm", `${platform}.tgz`);
const hasSystemd = available(
  "root and systemd's tools",
  process.getuid?.() === 0 && outputOf("systemd-analyze", "--version"),
);

describe.runIf(canBundle())("installing a bundle", () => {
  let cluster: Cluster;
  let api: Cluster["api"];
  const cli = (...args) => dunlin(args, { env: { DUNLIN_API: api.url } }).done;
  beforeAll(async () => {
    cluster = await Cluster.start();
    api = cluster.api;
    await addBundle(api, "1.0.0", { withComponents: true });
  });
  afterAll(() => cluster.close());

  async function joined(command, name, env) {
    const flags = [
      "--data-dir",
      scratch(),
      "--join",
      await cluster.joinToken(),
      "--name",
      name,
      "--label",
      `name=${name}`,
    ];
    await launch([...command, "agent", ...flags], { env }).prints(/is connected/);
    return (await api.get(`nodes/${name}`)).Node.Info;
  }

  test("with no Node on the path, it runs modules, components, scripts and queries", async () => {
    const home = join(scratch(), "a place");
    expect(await runInstaller(api, ["--unpack-to", home], { version: "1.0.0" })).toMatchObject({
      code: 0,
    });
    const path = scratch();
    for (const name of ["dirname", "readlink", "df"])
      execFileSync("ln", ["-s", `/usr/bin/${name}`, path]);
    expect(await joined([join(home, "bin/dunlin")], "bare", { PATH: path })).toMatchObject({
      BacalhauVersion: { GitVersion: "v1.0.0" },
    });
    expect(stdoutOf(await api.run(wasmJob(HELLO, ["bundle"], onNode("bare"))))).toBe(
      "Hello, bundle!\n",
    );
    const component = await commandOf("i32.const 0");
    const { Job } = await api.run(wasmJob(component, [], onNode("bare")));
    expect(Job.State).toMatchObject({ StateType: "Completed" });
    const script = join(scratch(), "a.ts");
    writeFileSync(
      script,
      "import z from 'zlib'; console.log(String(z.unzipSync(z.gzipSync(<string>'hi'))))",
    );
    expect((await cli("run", script, "--node", "bare")).stdout).toContain("hi\n");
    const statement =
      "SELECT count(*) > 0 FROM node_labels, node_disks WHERE value REGEXP '^bare$'";
    expect((await cli("query", statement, "--node", "bare", "-o", "csv")).stdout).toContain(
      "bare,1",
    );
  });

  test.for(ARM)(
    "the bundle for $platform runs a job under emulation",
    async ({ platform, qemu, libraries, label }, { skip }) => {
      skip(
        !available(
          `qemu-user and Node for ${platform}`,
          outputOf(qemu, "--version") && existsSync(armNodeFor(platform)),
        ),
      );
      expect(await cli("bundle", "add", armNodeFor(platform), "--tag", "arm")).toMatchObject({
        code: 0,
      });
      const home = join(scratch(), "dunlin");
      const options = { env: { DUNLIN_PLATFORM: platform }, version: `${VERSION}+arm` };
      expect(await runInstaller(api, ["--unpack-to", home], options)).toMatchObject({ code: 0 });
      // Without a binfmt handler, which would be the whole machine's, the agent must start its runners through this.
      const node = join(scratch(), "node");
      writeFileSync(
        node,
        `#!/bin/sh\nexec ${outputOf("which", qemu)} -L ${libraries} ${home}/runtime/node "$@"\n`,
        { mode: 0o755 },
      );
      const command = [
        node,
        "--import",
        `data:text/javascript,process.execPath="${node}"`,
        join(home, "dist/bin/dunlin.js"),
      ];
      expect(await joined(command, platform)).toMatchObject({
        Platform: platform,
        Labels: { Architecture: label },
      });
      const job = wasmJob(SHELL, ["write out/a alpha", "cat out/a"], {
        task: { ResultPaths: [{ Name: "out", Path: "/out" }] },
        ...onNode(platform),
      });
      const reply = await api.run(job);
      expect([stdoutOf(reply), reply.Job.State.StateType]).toEqual(["alpha\n", "Completed"]);
    },
  );

  test("it installs nothing from another server, from a damaged download, or for a platform with no bundle", async () => {
    const parent = scratch();
    const unpack = (options) => runInstaller(api, ["--unpack-to", join(parent, "dunlin")], options);
    const { Program } = await addHollowBundle(api, "0.0.1");
    appendFileSync(join(cluster.directory, "blobs", Program.SHA256), "x");
    expect(await unpack({ version: "0.0.1" })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("does not have the digest"),
    });
    const other = await clusterOf({});
    const edit = (line) =>
      line.replace(cluster.server.loopback.httpsUrl, other.server.loopback.httpsUrl);
    expect(await unpack({ edit })).toMatchObject({ code: 90, stdout: "" });
    expect((await unpack({ env: { DUNLIN_PLATFORM: "linux-armv6" } })).stderr).toContain(
      "has no bundle for linux-armv6",
    );
    expect(readdirSync(parent)).toEqual([]);

    await api.run(wasmJob(SHELL, [], onNode("nobody")));
    for (const digest of readdirSync(join(cluster.directory, "blobs"))) {
      const isPart = JSON.stringify(await api.get("bundles")).includes(digest);
      const url = `${cluster.server.loopback.httpsUrl}/v1/bundles/${digest}`;
      const { stdout } = await launch(["curl", "-skI", url]).done;
      expect(stdout).toMatch(isPart ? /^\S+ 200/ : /^\S+ 404/);
    }
  });

  test.runIf(hasSystemd && hasSudo())(
    "through a real sudo, the proxy's password arrives, and is in no command line and no log",
    async () => {
      const password = `it's$${process.pid}`;
      const hubPort = Number(new URL(cluster.server.loopback.httpsUrl).port);
      const tunnels = [];
      const proxy = createServer().on("connect", ({ headers }, socket) => {
        tunnels.push([
          atob(headers["proxy-authorization"].slice(6)),
          outputOf("ps", "-eww", "-o", "args").includes(password),
        ]);
        socket.write("HTTP/1.1 200 OK\r\n\r\n");
        socket
          .pipe(connect(hubPort, "127.0.0.1").on("error", () => {}))
          .pipe(socket.on("error", () => {}));
      });
      await new Promise((resolve) => proxy.listen(0, "127.0.0.1", resolve));
      onTestFinished(() => void proxy.close());
      const root = scratch();
      chmodSync(root, 0o755);
      mkdirSync(join(root, "etc"));
      for (const name of ["passwd", "group"]) writeFileSync(join(root, "etc", name), "");
      const sudoer = asSudoer(root);
      const config = join(root, "etc/dunlin/agent.yaml");
      const env = {
        https_proxy: `http://me:${password}@127.0.0.1:${proxy.address().port}/`,
        NO_PROXY: "a.example.com, b.example.com",
        DUNLIN_MEMORY: "1GiB",
        DUNLIN_ROOT: "/mnt",
      };
      const { Command } = await api.get("installer?version=1.0.0");
      const install = "/mnt/opt/dunlin/bin/dunlin agent install --root /mnt";
      // Version 0.1.0 printed this line, and users have saved it. sudo-rs ignores its -E.
      const saved = process.env.SUDO_BIN ? Command : Command.replace("| sh", "| sudo -E sh");
      // A shell that was opened with `sudo -iu pi` has SUDO_USER set.
      for (const command of [saved, `SUDO_USER=admin ${install}`, Command]) {
        const result = await sudoer.run(`${command} --label 'a=b c'`, env);
        expect(result.code, result.stderr).toBe(0);
        expect(parse(readFileSync(config, "utf8"))).toMatchObject({
          proxy: env.https_proxy,
          "proxy-bypass": ["a.example.com", "b.example.com"],
          memory: "1GiB",
          label: "a=b c",
        });
        rmSync(config);
      }
      expect(tunnels).toEqual(Array(6).fill([`me:${password}`, false]));
      expect(sudoer.log()).not.toContain(password);
    },
  );

  test.runIf(hasSystemd)(
    "it sets up a hardened service that systemd accepts, once the allowed paths can be read",
    async () => {
      const root = scratch();
      const inside = (path) => join(root, path);
      chmodSync(root, 0o755);
      for (const path of ["etc", "var/log/my app", "srv/100%"])
        mkdirSync(inside(path), { recursive: true });
      writeFileSync(inside("etc/passwd"), "root:x:0:0::/root:/bin/sh\n");
      writeFileSync(inside("etc/group"), "root:x:0:\nadm:x:4:\n");
      chownSync(inside("var/log/my app"), 0, 4);
      chmodSync(inside("var/log/my app"), 0o750);
      chmodSync(inside("srv/100%"), 0o777);
      const token = await cluster.joinToken();
      const flags = [
        "--join",
        token,
        "--allow-path",
        "/var/log/my app",
        "--allow-path",
        "/srv/100%:rw",
        "--memory",
        "1GiB",
        "--allow-upgrade",
        "--name",
        "pi-{serial}",
      ];
      const env = {
        DUNLIN_ROOT: root,
        HTTPS_PROXY: "http://me:secret@proxy.example.com:3128",
        NO_PROXY: "127.0.0.1",
      };
      const refused = await runInstaller(api, flags, { env, version: "1.0.0" });
      expect(refused).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/could not read \/var\/log\/my app.*Add --group adm/s),
      });
      expect(readdirSync(inside("etc")).sort()).toEqual(["group", "passwd"]);

      expect(
        await runInstaller(api, [...flags, "--group", "adm"], { env, version: "1.0.0" }),
      ).toMatchObject({ code: 0, stderr: "" });
      const unitPath = inside("etc/systemd/system/dunlin-agent.service");
      const unit = readFileSync(unitPath, "utf8");
      for (const line of [
        "User=dunlin",
        "SupplementaryGroups=adm",
        "WatchdogSec=240",
        "ProtectHome=yes",
        "PrivateTmp=yes",
        "CapabilityBoundingSet=CAP_LEASE",
        "AmbientCapabilities=CAP_LEASE",
        "ReadWritePaths=/var/lib/dunlin -/srv/100%%",
      ])
        expect(unit.split("\n")).toContain(line);
      expect(unit).not.toMatch(/dunlin1|secret/);
      expect(readdirSync(inside("etc/systemd/system/multi-user.target.wants"))).toEqual([
        "dunlin-agent.service",
      ]);
      expect(parse(readFileSync(inside("etc/dunlin/agent.yaml"), "utf8"))).toEqual({
        "allow-path": ["/var/log/my app", "/srv/100%:rw"],
        "allow-upgrade": "fleet",
        "data-dir": "/var/lib/dunlin",
        memory: "1GiB",
        name: "pi-{serial}",
        "on-poor-health": "bid",
        proxy: `${env.HTTPS_PROXY}/`,
        "proxy-bypass": "127.0.0.1",
      });
      const uid = Number(/^dunlin:x:(\d+)/m.exec(readFileSync(inside("etc/passwd"), "utf8"))[1]);
      expect(statSync(inside("etc/dunlin/agent.yaml"))).toMatchObject({ uid: 0, mode: 0o100640 });
      expect(statSync(inside("var/lib/dunlin/join-token"))).toMatchObject({ uid, mode: 0o100600 });

      const again = [
        inside("opt/dunlin/bin/dunlin"),
        "agent",
        "install",
        "--root",
        root,
        "--memory",
        "2GiB",
      ];
      expect(await launch(again).done).toMatchObject({ code: 0 });
      expect(readFileSync(unitPath, "utf8")).toBe(unit);
      expect(readFileSync(inside("etc/dunlin/agent.yaml"), "utf8")).toMatch(
        /^(?=.*memory: 2GiB)(?=.*me:secret@)(?=.*allow-upgrade)/s,
      );

      const config = inside("etc/dunlin/agent.yaml");
      const utf16 = Buffer.from(`\ufeff${readFileSync(config, "utf8")}`, "utf16le");
      writeFileSync(config, utf16);
      expect(await launch([...again, "--allow-path", "/etc"]).done).toMatchObject({ code: 0 });
      expect(readFileSync(`${config}.before`)).toEqual(utf16);
      expect(parse(readFileSync(inside("etc/dunlin/agent.yaml"), "utf8"))["allow-path"]).toEqual([
        "/var/log/my app",
        "/srv/100%:rw",
        "/etc",
      ]);

      // The image has no shell and no targets of its own, and `verify` looks for both.
      for (const path of ["/bin/sh", "/lib/systemd/system/sysinit.target"]) {
        mkdirSync(inside(dirname(path)), { recursive: true });
        execFileSync("cp", [path, inside(path)]);
      }
      const verified = await launch([
        "systemd-analyze",
        "verify",
        `--root=${root}`,
        "--recursive-errors=yes",
        "dunlin-agent.service",
      ]).done;
      expect(verified).toEqual({ code: 0, stdout: "", stderr: "" });
      const rated = await launch([
        "systemd-analyze",
        "security",
        "--offline=true",
        "--threshold=25",
        unitPath,
      ]).done;
      expect(rated.code, rated.stdout).toBe(0);
    },
  );
});

test.runIf(hasSystemd)(
  "the service takes over only a data directory of its own, and follows no link in it",
  async () => {
    const root = scratch();
    const inside = (path) => join(root, path);
    for (const path of ["etc", "var/lib", "ssd/dunlin/agent", "home/pi/.ssh", "other"])
      mkdirSync(inside(path), { recursive: true });
    for (const path of ["etc/passwd", "etc/group", "other/current"])
      writeFileSync(inside(path), "");
    chmodSync(root, 0o755);
    chmodSync(inside("home/pi"), 0o700);
    symlinkSync("../../ssd/dunlin", inside("var/lib/dunlin"));
    symlinkSync("../../../other", inside("ssd/dunlin/agent/versions"));
    const install = (...flags) => dunlin(["agent", "install", "--root", root, ...flags]).done;

    expect((await install("--data-dir", "/home/pi")).stderr).toContain(
      "holds .ssh, which is not an agent's",
    );
    expect((await install("--data-dir", "/home/pi/dunlin")).stderr).toContain(
      "could not enter /home/pi",
    );
    expect((await install("--allow-path", "/var/log/*.log")).stderr).toContain("not a plain path");
    symlinkSync("unplugged", inside("ssd/usb"));
    const writable = ["/ssd/new/*", "/ssd/usb", "/ssd/no/parent"];
    expect(
      await install(...writable.flatMap((path) => ["--allow-path", `${path}:rw`])),
    ).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^Made the directory \/ssd\/new, [^\n]*\nThe agent is/),
      stderr: expect.stringMatching(/\/ssd\/usb does not exist.*\/ssd\/no\/parent does not exist/s),
    });
    const isRoots = (path) => statSync(inside(path)).uid === 0;
    expect([isRoots("ssd/new"), readdirSync(inside("ssd/new"))]).toEqual([false, []]);
    expect(["ssd/dunlin/agent", "other", "other/current"].map(isRoots)).toEqual([
      false,
      true,
      true,
    ]);
  },
);

test("a bundle is made from a URL, signed with an owner's key, and never changes", async () => {
  const { api } = await clusterOf({});
  const cwd = scratch();
  const cli = (words) => dunlin(words.split(" "), { cwd, env: { DUNLIN_API: api.url } }).done;
  const web = await webServer((_, response) => response.end(HOLLOW_NODE));
  const signer = (await cli("bundle key own.key")).stdout.trim();
  expect((await cli("bundle key own.key")).stderr).toContain("it exists");
  expect((await cli(`bundle add ${web.url}/node`)).stdout).toMatch(
    /^Added \S+ for linux-x64: .* Node 22.1.0/,
  );
  expect(await cli(`bundle add ${web.url}/node --sign-key own.key`)).toMatchObject({ code: 0 });
  expect((await api.get("bundles")).Items).toMatchObject([
    { Signers: [expect.any(String), signer] },
  ]);
  writeFileSync(join(cwd, "other"), Buffer.concat([HOLLOW_NODE, Buffer.from("x")]));
  expect((await cli("bundle add other")).stderr).toMatch(/There is another bundle .*--tag/s);
  for (const [bytes, said] of [
    [Buffer.from("#!/bin/sh"), "is not Node for Linux"],
    [Buffer.from([0x1f, 0x8b, 1, 2, 3]), "is not Node for Linux"],
    [HOLLOW_NODE.subarray(0, 80), "is not a self-contained Node"],
  ])
    await expect(runtimeIn(bytes, "it")).rejects.toThrow(said);
});

test("an agent keeps feeding the watchdog of its unit", async ({ skip }) => {
  skip(
    !available(
      "Python and systemd-notify",
      outputOf("python3", "-V") && outputOf("systemd-notify", "--version"),
    ),
  );
  const cluster = await clusterOf({});
  const NOTIFY_SOCKET = join(scratch(), "notify");
  const listen = `import socket,sys\ns=socket.socket(socket.AF_UNIX,socket.SOCK_DGRAM)\ns.bind(sys.argv[1])\nprint("up")\nwhile True: print(s.recv(99).decode())`;
  const systemd = launch(["python3", "-uc", listen, NOTIFY_SOCKET]);
  await systemd.prints(/up/);
  const agent = dunlin(["agent", "--data-dir", scratch(), "--join", await cluster.joinToken()], {
    env: { NOTIFY_SOCKET, WATCHDOG_USEC: "2000000" },
  });
  await systemd.prints(/(WATCHDOG=1.*){3}/s);
  expect(await agent.kill("SIGTERM")).toMatchObject({ code: 0 });
});
