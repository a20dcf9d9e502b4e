import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { available, outputOf, scratch } from "./environment.ts";
import { launch } from "./processes.ts";

/** `SUDO_BIN` may name another, such as sudo-rs. */
const SUDO = process.env.SUDO_BIN ?? "/usr/bin/sudo";

export const hasSudo = () =>
  available("sudo, ps and mount namespaces", existsSync(SUDO) && outputOf("unshare", "-m", "ps"));

/** A user who may use a real sudo, in a mount namespace with its own /etc, where `shared` is at /mnt. */
export function asSudoer(shared) {
  const [etc, logs] = [join(scratch(), "etc"), scratch()];
  mkdirSync(join(etc, "pam.d"), { recursive: true, mode: 0o755 });
  // sudo-rs has no such setting, and logs only to syslog.
  const logging = process.env.SUDO_BIN
    ? ""
    : `Defaults logfile=${logs}/log, loglinelen=0, !syslog\n`;
  const files = {
    passwd: "root:x:0:0::/root:/bin/sh\npi:x:1000:1000::/:/bin/sh\n",
    group: "root:x:0:\npi:x:1000:\n",
    hosts: "127.0.0.1 localhost\n",
    "pam.d/sudo": ["auth", "account", "session"]
      .map((kind) => `${kind} required pam_permit.so\n`)
      .join(""),
    sudoers: `${logging}pi ALL=(ALL:ALL) NOPASSWD: ALL\n`,
  };
  for (const [name, text] of Object.entries(files))
    writeFileSync(join(etc, name), text, { mode: 0o644 });
  const enter = [
    "hostname localhost",
    "mount -t tmpfs -o mode=755 none /run",
    `install -D -m 4755 ${SUDO} /run/bin/sudo`,
    `mount --bind ${shared} /mnt`,
    `mount --bind ${etc} /etc`,
    'PATH=/run/bin:/usr/sbin:/usr/bin:/bin exec setpriv --reuid 1000 --regid 1000 --clear-groups sh -c "$0"',
  ].join(" && ");
  return {
    run: (command, env) =>
      launch(["unshare", "--mount", "--uts", "sh", "-c", enter, command], {
        env,
        cwd: "/",
      }).done,
    log: () => (logging ? readFileSync(join(logs, "log"), "utf8") : ""),
  };
}
