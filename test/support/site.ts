import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { scratch } from "./environment.ts";
import { ip, newHost } from "./hosts.ts";
import { launch } from "./processes.ts";

export const LAPTOP_ADDRESS = "192.168.1.10";
const OWN_DIRECTORIES = ["/etc", "/opt", "/run", "/usr/local/bin", "/var/lib", "/var/log"];

/** Every command here is root's already. */
const SUDO = `#!/bin/sh
case $1 in
  -u) user=$2; shift 2; set -- setpriv --reuid "$user" --regid "$user" --clear-groups "$@" ;;
esac
exec "$@"
`;

/** A laptop and devices on one switch, each in a network namespace, with no way out. */
export function siteOf(names, laptopOptions) {
  const hub = newHost("laptop");
  ip(`-n ${hub} link add switch type bridge`);
  ip(`-n ${hub} address add ${LAPTOP_ADDRESS}/24 dev switch`);
  ip(`-n ${hub} link set switch up`);
  const devices = names.map((name, index) => {
    const host = newHost(name);
    ip(`-n ${hub} link add ${name} type veth peer name eth0 netns ${host}`);
    ip(`-n ${hub} link set ${name} master switch up`);
    ip(`-n ${host} address add 192.168.1.${21 + index}/24 dev eth0`);
    ip(`-n ${host} link set eth0 up`);
    const cable = (state) => () => ip(`-n ${hub} link set ${name} ${state}`);
    return { name, ...shellOn(host, laptopOptions), plug: cable("up"), unplug: cable("down") };
  });
  return { laptop: shellOn(hub, laptopOptions), devices };
}

function shellOn(host, usual) {
  const cutPower = () => {
    for (const pid of String(execFileSync("ip", ["netns", "pids", host])).match(/\d+/g) ?? [])
      execFileSync("sh", ["-c", `kill -KILL ${pid} 2>/dev/null || true`]);
  };
  return {
    cutPower,
    start(command, { prefix = [], ...options } = {}) {
      const program = launch(
        ["ip", "netns", "exec", host, ...prefix, "bash", "--norc", "-c", command],
        {
          ...usual,
          ...options,
        },
      );
      // Its children would hold its output open.
      onTestFinished(cutPower);
      return program;
    },
  };
}

/** Gives a device a system of its own, with no Node. No systemd runs, so `boot` starts the agent's unit. */
export function asPi(device) {
  const root = scratch();
  const write = (path, text, mode) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text, { mode });
  };
  for (const path of OWN_DIRECTORIES) mkdirSync(join(root, path), { recursive: true });
  chmodSync(root, 0o755);
  write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n");
  write("/etc/group", "root:x:0:\n");
  write("/etc/hosts", "127.0.0.1 localhost\n");
  write("/etc/mosquitto.conf", "user root\nlistener 1883 127.0.0.1\nallow_anonymous true\n");
  write("/usr/local/bin/sudo", SUDO, 0o755);

  const mounts = OWN_DIRECTORIES.map((path) => `mount --bind ${root}${path} ${path}`);
  const enter = [`hostname ${device.name}`, ...mounts, 'exec "$@"'].join(" && ");
  const PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/bin";
  const variables = [`PATH=${PATH}`, "DUNLIN_ON_POOR_HEALTH=bid"];
  const prefix = ["unshare", "--uts", "sh", "-c", enter, "-", "env", "-i", ...variables];
  const start = (command) => device.start(command, { prefix, cwd: "/" });
  async function boot() {
    await start("mosquitto -c /etc/mosquitto.conf").prints(/running/);
    const unit = readFileSync(join(root, "etc/systemd/system/dunlin-agent.service"), "utf8");
    const [user, environment, command] = ["User", "Environment", "ExecStart"].map(
      (key) => new RegExp(`^${key}=(.*)`, "m").exec(unit)[1],
    );
    start(`sudo -u ${user} env ${environment} ${command}`);
  }
  return { ...device, write, start, boot };
}
