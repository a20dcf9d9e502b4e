import { spawnSync } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { invalid } from "../../core/base/errors.ts";
import type { Settings } from "../../core/model/upgrade.ts";
import { PACKAGE_ROOT } from "../../core/platform/package.ts";
import { applyInstall } from "../install/apply.ts";
import { ownCommand, planInstall } from "../install/plan.ts";
import { TargetSystem } from "../install/target-system.ts";
import { CONFIG_PATH } from "../settings/settings-file.ts";
import { print, printStderr } from "../terminal/print.ts";

/** Returns the settings as they were typed, completed by those of an earlier install. */
type ReadSettings = (earlierFile: string | undefined) => Promise<Settings>;

/** Nothing is changed until every check has passed. */
export async function installAgent(
  { root, group }: { root: string; group: string[] },
  readSettings: ReadSettings,
): Promise<void> {
  if (process.platform !== "linux")
    throw invalid(
      "The agent can be installed as a service only on Linux",
      "On this system, run `dunlin agent` itself.",
    );
  if (process.getuid?.() !== 0) return runAgainAsRoot();
  if (!existsSync(root))
    throw invalid(`There is no ${root}`, "Give --root the directory where the image is mounted.");
  // The agent must be able to enter the directories made here, whatever the shell's umask is.
  process.umask(0o022);
  const system = new TargetSystem(realpathSync(root));
  const typed = await readSettings([system.outer(CONFIG_PATH)].find(existsSync));
  const plan = await planInstall(system, typed, group);
  await applyInstall(system, plan);

  const { awaitsBootFile, groups } = plan;
  printStderr(...plan.missing.map((path) => `Warning: ${path} does not exist yet.`));
  print(
    ...plan.newDirectories.map((path) => `Made the directory ${path}, for the agent to write to.`),
  );
  print(
    `The agent is installed, and ${system.isRunning ? "has been started" : "starts with the system"}. Its settings are in ${CONFIG_PATH}.`,
    "See its log with `journalctl -u dunlin-agent`.",
  );
  if (awaitsBootFile)
    printStderr(
      "It has no join token. Put `join: TOKEN` into dunlin.yaml on the boot partition, or run this again with --join.",
    );
  if (system.groupId("docker") !== undefined && !groups.includes("docker"))
    printStderr(
      "It can't use Docker. --group docker would let it, which amounts to root on this device.",
    );
}

/** Calls `sudo` itself, because a plain `sudo` drops the proxy variables that become settings. */
function runAgainAsRoot(): void {
  const script = join(PACKAGE_ROOT, "device", "as-root.sh");
  const { status } = spawnSync(
    "/bin/sh",
    ["-c", '. "$0" && as_root "$@"', script, ...ownCommand(), ...process.argv.slice(2)],
    { input: 'exec "$@" </dev/null\n', stdio: ["pipe", "inherit", "inherit"] },
  );
  process.exitCode = status ?? 1;
}
