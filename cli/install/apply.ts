import { execFileSync } from "node:child_process";
import { chmod, lchown, mkdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { stringify } from "yaml";
import { VERSIONS_DIRECTORY } from "../../agent/store/layout.ts";
import { causeOf, invalid } from "../../core/base/errors.ts";
import type { Settings } from "../../core/model/upgrade.ts";
import { type Owner, unlessMissing } from "../../core/platform/files.ts";
import { saveToken } from "../daemons/first-boot.ts";
import { agentDirectoryOf } from "../settings/data-directory.ts";
import { CONFIG_PATH } from "../settings/settings-file.ts";
import { printStderr } from "../terminal/print.ts";
import type { InstallPlan } from "./plan.ts";
import type { TargetSystem } from "./target-system.ts";
import { DEFAULT_DATA_DIRECTORY, SERVICE_USER, UNIT_NAME, UNIT_PATH } from "./unit.ts";

const USERS_PATH = "/etc/sysusers.d/dunlin.conf";

export async function applyInstall(system: TargetSystem, plan: InstallPlan): Promise<void> {
  const { unit, settings, token, realDataDirectory } = plan;
  await system.write(
    USERS_PATH,
    `u ${SERVICE_USER} - "Dunlin agent" ${DEFAULT_DATA_DIRECTORY}\n`,
    0o644,
  );
  system.run("systemd-sysusers", "dunlin.conf");
  const user = system.user(SERVICE_USER);
  if (!user)
    throw invalid(
      `The user ${SERVICE_USER} is not in /etc/passwd`,
      "Make it with `useradd --system`.",
    );
  // Making a directory may fail, so it comes before the agent is stopped.
  for (const path of plan.newDirectories) {
    await mkdir(system.outer(path)).catch((error: unknown) => {
      throw invalid(
        `${path} can't be made (${causeOf(error)})`,
        "Make it yourself, or allow another path.",
      );
    });
    await lchown(system.outer(path), user.uid, user.gid);
  }
  if (system.isRunning && plan.replacesUnit) system.run("systemctl", "stop", UNIT_NAME);
  await prepareDataDirectory(system, realDataDirectory, user);
  if (token) await saveToken(system.outer(realDataDirectory), token);
  await writeSettings(system, settings, user);
  await system.write(UNIT_PATH, unit, 0o644);
  system.run("systemctl", "enable", UNIT_NAME);
  if (system.isRunning)
    for (const args of [["daemon-reload"], ["restart", UNIT_NAME]])
      system.run("systemctl", ...args);
}

/** Root must follow no link inside the directory, since the agent or a job may have made the link. */
async function prepareDataDirectory(
  system: TargetSystem,
  path: string,
  { uid, gid }: Owner,
): Promise<void> {
  const outer = system.outer(path);
  await mkdir(outer, { recursive: true });
  // The whole tree has another owner if the agent was first run by hand.
  if ((await stat(outer)).uid !== uid) execFileSync("chown", ["-hRP", `${uid}:${gid}`, outer]);
  await chmod(outer, 0o700);
  // The version being installed replaces any version that an upgrade brought.
  system.succeedsAs(
    SERVICE_USER,
    [],
    ["rm", "-f", `.${join(agentDirectoryOf({ dataDir: path }), VERSIONS_DIRECTORY, "current")}`],
  );
}

/** The settings may hold a proxy's password, so others can't read them. The old file is kept as a copy. */
async function writeSettings(
  system: TargetSystem,
  settings: Settings,
  { gid }: Owner,
): Promise<void> {
  const entries = Object.entries(settings).map(([name, values]) => [
    name,
    values.length === 1 ? values[0] : values,
  ]);
  const text = stringify(Object.fromEntries(entries), { lineWidth: 0 });
  const before = await unlessMissing(readFile(system.outer(CONFIG_PATH)));
  if (before && !before.equals(Buffer.from(text))) {
    await system.write(`${CONFIG_PATH}.before`, before, 0o600);
    printStderr(
      `Earlier settings are kept, and lists added to. The file as it was is ${CONFIG_PATH}.before.`,
    );
  }
  await system.write(CONFIG_PATH, text, 0o640, { uid: 0, gid });
}
