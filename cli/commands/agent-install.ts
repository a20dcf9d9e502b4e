import { execFileSync } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { chmod, mkdir, readdir, readFile, stat } from "node:fs/promises";
import { dirname, isAbsolute, join } from "node:path";
import { stringify } from "yaml";
import { MEMBERSHIP_FILE } from "../../agent/link/identity.ts";
import { VERSIONS_DIRECTORY } from "../../agent/upgrades/slots.ts";
import { invalid } from "../../core/model/errors.ts";
import { splitGrant } from "../../core/model/grant.ts";
import type { Settings } from "../../core/model/upgrade.ts";
import { quote } from "../../core/model/wording.ts";
import { type Owner, unlessMissing } from "../../core/platform/files.ts";
import { PACKAGE_ROOT } from "../../core/platform/package.ts";
import { commandToRun, currentRuntime } from "../../core/platform/runtime.ts";
import { parseJoinToken } from "../../core/protocol/enrolment.ts";
import { proxySettingsIn } from "../../core/remote/proxy-rules.ts";
import { leaveToken } from "../first-boot.ts";
import { type Access, TargetSystem } from "../install/target-system.ts";
import { CONFIG_PATH, groupsIn, SERVICE_USER, UNIT_NAME, unitFor } from "../install/unit.ts";
import { print, remark } from "../terminal/print.ts";

const USUAL_DATA_DIRECTORY = "/var/lib/dunlin";
const UNIT_PATH = `/etc/systemd/system/${UNIT_NAME}`;
const USERS_PATH = "/etc/sysusers.d/dunlin.conf";

interface InstallFlags {
  root: string;
  group: string[];
}

/** Gives the agent's settings as they were typed, with those of an earlier install for the rest. */
type ReadSettings = (earlierFile: string | undefined) => Promise<Settings>;

/** Nothing is changed until all has been checked. */
export async function installAgent(
  { root, group }: InstallFlags,
  readSettings: ReadSettings,
): Promise<void> {
  if (process.platform !== "linux" || process.getuid?.() !== 0)
    throw invalid(
      "Installing the agent takes root, on Linux",
      "Run it with sudo. Elsewhere, run `dunlin agent` itself.",
    );
  if (!existsSync(root))
    throw invalid(`There is no ${root}`, "Give --root the directory where the image is mounted.");
  // Whatever the shell's, the agent must get through the directories that are made here.
  process.umask(0o022);
  const system = new TargetSystem(realpathSync(root));
  const typed = await readSettings([system.outer(CONFIG_PATH)].find(existsSync));
  const earlierUnit = await unlessMissing(readFile(system.outer(UNIT_PATH), "utf8"));
  const groups = [...new Set([...groupsIn(earlierUnit ?? ""), ...group])];
  const {
    join: [token] = [],
    "data-dir": [dataDirectory = USUAL_DATA_DIRECTORY] = [],
    ...given
  } = typed;
  const settings = { ...inheritedProxy(), ...given };
  if (token) parseJoinToken(token);
  const absent = groups.find((name) => system.groupId(name) === undefined);
  if (absent !== undefined)
    throw invalid(`There is no group ${quote(absent)}`, "See them in /etc/group.");

  const script = join(PACKAGE_ROOT, "dist", "bin", "dunlin.js");
  const launcher = system.inner(join(PACKAGE_ROOT, "device", "launcher.sh"));
  const command = commandToRun(currentRuntime, script).map((word) => system.inner(word));
  const grants = (settings["allow-path"] ?? []).map(grantOf);
  const needs: Need[] = [
    { path: system.inner(currentRuntime.executable), access: "run" },
    { path: system.inner(script), access: "read" },
    ...(settings["extra-ca"] ?? []).map((path): Need => ({ path, access: "read" })),
    ...grants,
  ];
  // What the orchestrator may grant later must not be hidden by the unit either.
  const later = (settings["allow-setting"] ?? []).flatMap(grantableUnder);
  for (const { path } of [...needs, ...later, { path: dataDirectory }])
    if (!isAbsolute(path))
      throw invalid(`${path} is not an absolute path`, "A service has no directory to start from.");
  for (const need of needs) check(system, need, groups);
  const home = system.real(dataDirectory);
  await checkDataDirectory(system, home, groups);
  const unit = unitFor({
    command,
    launcher,
    dataDirectory: home,
    groups,
    usedPaths: [...needs, ...later].map(({ path }) => path),
    writablePaths: [...grants, ...later]
      .filter(({ access }) => access === "write")
      .map(({ path }) => path),
  });

  await system.write(
    USERS_PATH,
    `u ${SERVICE_USER} - "Dunlin agent" ${USUAL_DATA_DIRECTORY}\n`,
    0o644,
  );
  system.run("systemd-sysusers", "dunlin.conf");
  const user = system.user(SERVICE_USER);
  if (!user)
    throw invalid(
      `The user ${SERVICE_USER} is not in /etc/passwd`,
      "Make it with `useradd --system`.",
    );
  if (system.isRunning && earlierUnit) system.run("systemctl", "stop", UNIT_NAME);
  await prepareDataDirectory(system, home, user);
  if (token) await leaveToken(system.outer(home), token);
  await writeSettings(system, { ...settings, "data-dir": [dataDirectory] }, user);
  await system.write(UNIT_PATH, unit, 0o644);
  system.run("systemctl", "enable", UNIT_NAME);
  if (system.isRunning)
    for (const args of [["daemon-reload"], ["restart", UNIT_NAME]])
      system.run("systemctl", ...args);

  print(
    `The agent is installed, and ${system.isRunning ? "has been started" : "starts with the system"}. Its settings are in ${CONFIG_PATH}.`,
    "See its log with `journalctl -u dunlin-agent`.",
  );
  if (!token && !existsSync(system.outer(join(dataDirectory, "agent", MEMBERSHIP_FILE))))
    remark(
      "It has no join token. Put `join: TOKEN` into dunlin.yaml on the boot partition, or run this again with --join.",
    );
  if (system.groupId("docker") !== undefined && !groups.includes("docker"))
    remark(
      "It can't use Docker. --group docker would let it, which amounts to root on this device.",
    );
}

interface Need {
  path: string;
  access: Access;
}

function grantOf(grant: string): Need {
  const { subject, isWritable } = splitGrant(grant);
  return { path: subject, access: isWritable ? "write" : "read" };
}

function grantableUnder(rule: string): Need[] {
  const pattern = /^allow-path=(.*)/.exec(rule)?.[1];
  if (pattern === undefined) return [];
  const { path, access } = grantOf(pattern);
  return [{ path: path.includes("*") ? dirname(path.replace(/\*.*/, "x")) : path, access }];
}

/** A service does not inherit the variables of the shell that installs it. */
function inheritedProxy(): Settings {
  const { secure, bypass } = proxySettingsIn(process.env);
  return secure ? { proxy: [secure], ...(bypass.length > 0 && { "proxy-bypass": bypass }) } : {};
}

function check(system: TargetSystem, { path, access }: Need, groups: string[]): void {
  if (!existsSync(system.outer(path))) {
    remark(`Warning: ${path} does not exist yet.`);
    return;
  }
  if (system.permits(path, access, SERVICE_USER, groups)) return;
  const group = system.groupOf(path);
  const helps =
    group && group !== "root" && system.permits(path, access, SERVICE_USER, [...groups, group]);
  throw invalid(
    `The agent's user, ${SERVICE_USER}, could not ${access} ${path}`,
    helps
      ? `Add --group ${group}. Nothing has been changed.`
      : "Open it, and the directories above it, to a group that you name with --group. Nothing has been changed.",
  );
}

/** It is about to become the agent's, with all that is in it. */
async function checkDataDirectory(
  system: TargetSystem,
  path: string,
  groups: string[],
): Promise<void> {
  const names = (await unlessMissing(readdir(system.outer(path)))) ?? [];
  const foreign = names.find(
    (name) => !/^(agent|join-token|lost\+found|[\da-f-]+\.tmp)$/.test(name),
  );
  if (foreign !== undefined)
    throw invalid(
      `${path} holds ${foreign}, which is not an agent's`,
      "Give the agent a --data-dir of its own.",
    );
  let above = dirname(path);
  while (!existsSync(system.outer(above))) above = dirname(above);
  check(system, { path: above, access: "enter" }, groups);
}

/** Root follows no link in there, since the agent or a job may have made it. */
async function prepareDataDirectory(
  system: TargetSystem,
  path: string,
  { uid, gid }: Owner,
): Promise<void> {
  const outer = system.outer(path);
  await mkdir(outer, { recursive: true });
  // All of it, as after a first try by hand.
  if ((await stat(outer)).uid !== uid) execFileSync("chown", ["-hRP", `${uid}:${gid}`, outer]);
  await chmod(outer, 0o700);
  // What is installed now outranks what upgrades have brought.
  system.succeedsAs(
    SERVICE_USER,
    [],
    ["rm", "-f", `.${join(path, "agent", VERSIONS_DIRECTORY, "current")}`],
  );
}

/** A proxy's password may be among them. The file that they replace is kept beside it. */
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
  const before = await unlessMissing(readFile(system.outer(CONFIG_PATH), "utf8"));
  if (before !== undefined && before !== text) {
    await system.write(`${CONFIG_PATH}.before`, before, 0o600);
    remark(
      `Settings that were not given again are kept. The file as it was is ${CONFIG_PATH}.before.`,
    );
  }
  await system.write(CONFIG_PATH, text, 0o640, { uid: 0, gid });
}
