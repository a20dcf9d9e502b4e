import { chmodSync, chownSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { planInstall } from "../../cli/install/plan.ts";
import { TargetSystem } from "../../cli/install/target-system.ts";
import { available, outputOf, scratch } from "../support/environment.ts";

const AGENT_UID = 990;
const HOME = "var/lib/dunlin";

/** An image on which the agent has joined. A value that starts with `->` makes a link. */
function imageWith(files = {}) {
  const root = scratch();
  chmodSync(root, 0o755);
  const all = {
    "etc/passwd": `dunlin:x:${AGENT_UID}:${AGENT_UID}::/${HOME}:/bin/false\n`,
    "etc/group": "docker:x:900:\n",
    [`${HOME}/agent/membership.json`]: "",
    ...files,
  };
  for (const [path, text] of Object.entries(all).filter(([, each]) => each !== undefined)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    if (String(text).startsWith("->")) symlinkSync(text.slice(2), join(root, path));
    else writeFileSync(join(root, path), text);
  }
  // Wherever the tests' own Node and Dunlin are, the image has them in /opt.
  const system = Object.assign(new TargetSystem(root), {
    inner: (path) => (path.startsWith(root) ? path.slice(root.length) || "/" : `/opt${path}`),
  });
  return {
    inside: (path) => join(root, path),
    plan: (settings = {}, groups = []) => planInstall(system, settings, groups),
  };
}

describe.runIf(
  available("root and setpriv", process.getuid?.() === 0 && outputOf("setpriv", "-V")),
)("planning an install", () => {
  const DOT_FILES = [
    ".docker/config.json",
    ".aws/credentials",
    ".bash_history",
    ".cache/a",
    "snap/docker/a",
  ];

  test("the agent's home may hold what tools leave there, and nobody else's directory is taken", async () => {
    const { inside, plan } = imageWith(
      Object.fromEntries(DOT_FILES.map((name) => [`${HOME}/${name}`, ""])),
    );
    for (const uid of [0, 1000]) {
      chownSync(inside(HOME), uid, uid);
      await expect(plan()).rejects.toThrow("which is not an agent's");
    }
    chownSync(inside(HOME), AGENT_UID, AGENT_UID);
    expect((await plan()).realDataDirectory).toBe(`/${HOME}`);
    mkdirSync(inside(`${HOME}/orchestrator`));
    await expect(plan()).rejects.toThrow("holds orchestrator");
  });

  test.for([
    ["yes", {}, {}],
    [
      "yes",
      {
        "docker-host": ["unix:///var/run/docker.sock"],
        "allow-setting": ["cpu", "allow-path=/var/log/*"],
      },
      {},
    ],
    [
      "yes",
      { "probe-exec": ["curl http://127.0.0.1/home"] },
      { "etc/dunlin/agent.env": "# A=/home/a\nB=https://example.com/root" },
    ],
    ["read-only", { "docker-host": ["unix:///run/user/990/docker.sock"] }, {}],
    [
      "read-only",
      { "docker-host": ["/var/run/user/990/podman/podman.sock"] },
      { "var/run": "->/run" },
    ],
    [
      "read-only",
      { "docker-host": ["/run/docker.sock"] },
      { "run/docker.sock": "->user/990/docker.sock" },
    ],
    ["read-only", { "allow-path": ["/data/in"] }, { data: "->/home/pi/data" }],
    ["read-only", { "extra-ca": ["/root/ca.pem"] }, {}],
    ["read-only", { "probe-exec": ["python3 '/home/pi/my probe.py'"] }, {}],
    ["read-only", { "boot-file": ["/home/pi/dunlin.yaml"] }, {}],
    ["read-only", { "allow-setting": ["docker-host=unix:///run/user/*"] }, {}],
    ["read-only", { "allow-setting": ["allow-path"] }, {}],
    ["read-only", {}, { "etc/dunlin/agent.env": "DOCKER_HOST=unix:///run/user/990/docker.sock\n" }],
    ["read-only", {}, { "etc/dunlin/agent.env": 'DOCKER_CONFIG="/home/pi/.docker"\n' }],
    [
      "read-only",
      {},
      { "boot/dunlin.txt": Buffer.from("\ufeffallow-path: [/home/pi/data]", "utf16le") },
    ],
    ["read-only", {}, { [`${HOME}/agent/membership.json`]: undefined }],
  ])("ProtectHome is %s with %j and the files %j", async ([expected, settings, files]) => {
    expect((await imageWith(files).plan(settings)).unit).toContain(`\nProtectHome=${expected}\n`);
  });

  test("a file of variables that is not UTF-8 is refused, since its paths can't be read", async () => {
    const files = { "etc/dunlin/agent.env": Buffer.from("DOCKER_CONFIG=/home/søren", "latin1") };
    await expect(imageWith(files).plan({})).rejects.toThrow("/etc/dunlin/agent.env is not UTF-8");
  });

  test("a socket in /tmp is not hidden either, nor made a directory", async () => {
    const plan = await imageWith({ "tmp/a": "" }).plan({ "docker-host": ["/tmp/docker.sock"] });
    expect([plan.unit.includes("\nPrivateTmp=no\n"), plan.newDirectories]).toEqual([true, []]);
  });

  test("a named socket that the agent's user could not use is refused, with the group that helps", async () => {
    const { inside, plan } = imageWith({ "run/docker.sock": "" });
    chownSync(inside("run/docker.sock"), 0, 900);
    chmodSync(inside("run/docker.sock"), 0o660);
    const settings = { "docker-host": ["unix:///run/docker.sock"] };
    await expect(plan(settings)).rejects.toMatchObject({
      message: expect.stringContaining("could not connect to /run/docker.sock"),
      hint: expect.stringContaining("--group docker"),
    });
    expect((await plan(settings, ["docker"])).groups).toEqual(["docker"]);
  });
});
