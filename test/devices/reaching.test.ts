import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandToRun } from "../../core/platform/runtime.ts";
import { filesIn } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { available, outputOf, runtimes, scratch } from "../support/environment.ts";
import { canMakeHosts, twoHosts } from "../support/hosts.ts";
import { CLI, dunlin, launch } from "../support/processes.ts";
import { passOnly, tapOn } from "../support/servers.ts";
import { namingService } from "../support/tunnels.ts";

const SSHD = "/usr/sbin/sshd";
const hasTools = available("OpenSSH and curl", existsSync(SSHD) && outputOf("curl", "-V"));
const WEB_SERVER = `require("http").createServer((_, response) => response.end("the device's page")).listen(80, "127.0.0.1", () => console.log("up"))`;

/** Starts sshd on the device's loopback, and returns the options with which ssh logs in. */
async function sshdOn(device) {
  const inside = (name) => join(directory, name);
  const directory = scratch();
  for (const name of ["host", "user"])
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", inside(name)]);
  const settings = ["ListenAddress=127.0.0.1", "StrictModes=no", "PidFile=none", "UsePAM=yes"];
  settings.push(`AuthorizedKeysFile=${inside("user.pub")}`, `HostKey=${inside("host")}`);
  // sshd needs an empty directory under /run, which stays in its own mount namespace.
  const apart = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    'mount -t tmpfs none /run && mkdir /run/sshd && exec "$@"',
    "-",
  ];
  const flags = ["-D", "-e", "-f", "/dev/null", ...settings.flatMap((each) => ["-o", each])];
  await launch([...device, ...apart, SSHD, ...flags]).prints(/listening/);
  writeFileSync(inside("known"), `pi ${readFileSync(inside("host.pub"))}`);
  return ["-F", "/dev/null", "-i", inside("user"), "-o", `UserKnownHostsFile=${inside("known")}`];
}

test.runIf(canMakeHosts() && hasTools).for(runtimes())(
  "on $name, ssh, curl and cp reach a device that listens only on its own loopback",
  async (runtime, { skip }) => {
    if (!runtime.executable) skip();
    const [hub, device] = twoHosts();
    const [there, here] = [scratch(), scratch()];
    const start = (args, options) => dunlin(args, { prefix: hub, runtime, cwd: here, ...options });
    const cli = async (args, options) => {
      const { code, stdout, stderr } = await start(args, options).done;
      expect(code, stderr).toBe(0);
      return stdout;
    };
    await start(["orchestrator", "--data-dir", scratch(), "--advertise", "192.0.2.1"]).prints(
      /is up/,
    );
    const flags = ["--name", "pi", "--join", (await cli(["join-token"])).trim()];
    flags.push(
      "--allow-forward",
      "22",
      "--allow-forward",
      "localhost:80",
      "--allow-path",
      `${there}:rw`,
    );
    const [login] = await Promise.all([
      sshdOn(device),
      launch([...device, process.execPath, "-e", WEB_SERVER]).prints(/up/),
      start(["agent", "--data-dir", scratch(), ...flags], { prefix: device }).prints(
        /is connected/,
      ),
    ]);

    const proxy = [...commandToRun(runtime, CLI), "forward --stdio %h 127.0.0.1:22"].join(" ");
    const input = randomBytes(2_000_000).toString("hex");
    const ssh = ["ssh", ...login, "-o", `ProxyCommand=${proxy}`, "root@pi", "cat; exit 3"];
    const session = await launch([...hub, ...ssh], { input }).done;
    expect([session.code, session.stdout === input], session.stderr).toEqual([3, true]);

    await start(["forward", "pi", "8080:127.0.0.1:80"]).prints(/Forwarding 127.0.0.1:8080 to/);
    const page = await launch([...hub, "curl", "-sS", "http://127.0.0.1:8080/"]).done;
    expect(page.stdout, page.stderr).toBe("the device's page");
    expect(await start(["forward", "pi", "8081:81"]).done).toMatchObject({
      code: 77,
      stderr: expect.stringContaining("--allow-forward 127.0.0.1:81"),
    });

    await cli(["node", "cp", "-", `pi:${there}/a`], { input });
    await cli(["node", "cp", `pi:${there}/a`, "."]);
    await cli(["node", "cp", "a", `pi:${there}/b`]);
    expect((await cli(["node", "cp", `pi:${there}/b`, "-"])) === input).toBe(true);
    expect(await cli(["node", "ls", "pi", there])).toMatch(/ a\n.* b\n$/);
  },
);

test("a tree is copied there and back, with its modes and without its links", async () => {
  const [there, here, back] = [scratch(), scratch(), scratch()];
  const { api } = await clusterOf({ pi: { allowedPaths: [`${there}:rw`] } });
  const cp = (...args) => dunlin(["node", "cp", ...args, "--api", api.url]).done;
  mkdirSync(join(here, "site/bin"), { recursive: true });
  writeFileSync(join(here, "site/bin/run"), "run", { mode: 0o755 });
  writeFileSync(join(here, "site/a b:c.html"), "");
  symlinkSync("bin", join(here, "site/link"));
  expect((await cp(join(here, "site"), `pi:${there}`)).stderr).toContain("Add -r");
  expect(await cp("-r", join(here, "site"), `pi:${there}`)).toMatchObject({
    stdout: expect.stringContaining("Copied 2 files"),
    stderr: expect.stringContaining("site/link"),
  });
  await cp("-r", `pi:${there}/site`, back);
  expect(filesIn(back)).toEqual({ "site/a b:c.html": "", "site/bin/run": "run" });
  expect(statSync(join(back, "site/bin/run")).mode & 0o100).toBe(0o100);
});

test.for([false, true])(
  "a download that is cut goes on, or starts again if the file changed: %s",
  async (isChanged) => {
    const [there, here] = [scratch(), scratch()];
    const { api } = await clusterOf({ pi: { allowedPaths: [there] } });
    const path = join(there, "a");
    writeFileSync(path, randomBytes(1_000_000));
    const tap = await tapOn(api.url);
    const statuses = [];
    tap.relay = ({ url }, reply, response) => {
      if (!url.includes("/content") || statuses.push(reply.statusCode) > 1) return false;
      passOnly(400_000, reply, response, () => {
        if (isChanged) writeFileSync(path, randomBytes(300_000));
        response.destroy();
      });
      return true;
    };
    const { code, stderr } = await dunlin(["node", "cp", `pi:${path}`, here, "--api", tap.url])
      .done;
    expect([code, statuses], stderr).toEqual([0, [200, isChanged ? 200 : 206]]);
    expect(readFileSync(join(here, "a")).equals(readFileSync(path))).toBe(true);
  },
);

test("a download keeps a local file's mode, and goes through a link or into a pipe", async () => {
  const [there, here] = [scratch(), scratch()];
  const { api } = await clusterOf({ pi: { allowedPaths: [there] } });
  const cp = (...args) => dunlin(["node", "cp", ...args, "--api", api.url], { cwd: here }).done;
  writeFileSync(join(there, "a"), "new", { mode: 0o644 });
  writeFileSync(join(here, "private"), "old", { mode: 0o600 });
  symlinkSync("private", join(here, "link"));
  await cp(`pi:${there}/a`, "link");
  expect(readFileSync(join(here, "private"), "utf8")).toBe("new");
  expect(statSync(join(here, "private")).mode & 0o777).toBe(0o600);

  execFileSync("mkfifo", [join(here, "pipe")]);
  const [piped] = await Promise.all([
    readFile(join(here, "pipe"), "utf8"),
    cp(`pi:${there}/a`, "pipe"),
  ]);
  expect([piped, lstatSync(join(here, "pipe")).isFIFO()]).toEqual(["new", true]);

  mkdirSync(join(there, "below"));
  await cp("-r", `pi:${there}/below/..`, "tree/");
  expect(filesIn(join(here, "tree"))).toEqual({ a: "new" });
});

test("an interrupted download leaves nothing behind", async () => {
  const [there, here] = [scratch(), scratch()];
  const { api } = await clusterOf({ pi: { allowedPaths: [there] } });
  writeFileSync(join(there, "a"), "a");
  const tap = await tapOn(api.url);
  tap.relay = ({ url }) => url.includes("/content");
  const copying = dunlin(["node", "cp", `pi:${there}/a`, here, "--api", tap.url]);
  await expect.poll(() => readdirSync(here)).toHaveLength(1);
  process.kill(copying.pid, "SIGINT");
  expect([(await copying.done).code, readdirSync(here)]).toEqual([130, []]);
});

test("forward --job follows a service to another node", async () => {
  const cluster = await clusterOf({ a: { network: "all" } });
  const { api } = cluster;
  await api.submit(namingService());
  await expect.poll(async () => (await api.call("GET", "jobs/web/forward")).status).toBe(200);
  const forwarding = dunlin(["forward", "--job", "web", "--api", api.url]);
  const [, address] = await forwarding.prints(/Forwarding (\S+) to the job web, now on a/);
  const page = async () =>
    (await fetch(`http://${address}/`, { headers: { Connection: "close" } })).text();
  expect(await page()).toBe("a");
  await cluster.addAgent({ name: "b", network: "all" });
  await api.ok("PUT", "nodes/a/drain");
  await expect.poll(page).toBe("b");
});
