import { existsSync, lstatSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { dirname, isAbsolute, join } from "node:path";
import { hasMembershipFile } from "../../agent/link/identity-files.ts";
import { invalid } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { checkPathGrant, splitPathGrant } from "../../core/model/net/grant.ts";
import type { Settings } from "../../core/model/upgrade.ts";
import { unlessMissing } from "../../core/platform/files.ts";
import { PACKAGE_ROOT } from "../../core/platform/package.ts";
import { commandToRun, currentRuntime } from "../../core/platform/runtime.ts";
import { parseJoinToken } from "../../core/protocol/join-token.ts";
import { proxySettingsIn } from "../../core/remote/proxy-rules.ts";
import { TOKEN_FILE } from "../daemons/first-boot.ts";
import { agentDirectoryOf } from "../settings/data-directory.ts";
import { parseDockerHost } from "../settings/flag-values.ts";
import { namedPaths } from "./named-paths.ts";
import type { Access, TargetSystem } from "./target-system.ts";
import { DEFAULT_DATA_DIRECTORY, groupsIn, SERVICE_USER, UNIT_PATH, unitFor } from "./unit.ts";

const SCRIPT = join(PACKAGE_ROOT, "dist", "bin", "dunlin.js");

export function ownCommand(): string[] {
  return commandToRun(currentRuntime, SCRIPT);
}

export interface InstallPlan {
  unit: string;
  replacesUnit: boolean;
  settings: Settings;
  groups: string[];
  token: string | undefined;
  /** It has neither joined nor a token, as in an image for many cards. */
  awaitsBootFile: boolean;
  /** The data directory, with its links followed. */
  home: string;
  /** Writable paths that are missing. The unit would not let the agent make them. */
  newDirectories: string[];
  /** Other paths that it is to use, and that are missing. */
  missing: string[];
}

/** Checks that the agent could run with these settings, and changes nothing. */
export async function planInstall(
  system: TargetSystem,
  typed: Settings,
  group: string[],
): Promise<InstallPlan> {
  const earlierUnit = await unlessMissing(readFile(system.outer(UNIT_PATH), "utf8"));
  const groups = [...new Set([...groupsIn(earlierUnit ?? ""), ...group])];
  const {
    join: [token] = [],
    "data-dir": [dataDirectory = DEFAULT_DATA_DIRECTORY] = [],
    ...given
  } = typed;
  const settings: Settings = { ...inheritedProxy(), ...given, "data-dir": [dataDirectory] };
  if (token) parseJoinToken(token);
  const absent = groups.find((name) => system.groupId(name) === undefined);
  if (absent !== undefined)
    throw invalid(`There is no group ${quote(absent)}`, "See them in /etc/group.");

  const launcher = system.inner(join(PACKAGE_ROOT, "device", "launcher.sh"));
  const command = ownCommand().map((word) => system.inner(word));
  const grants = (settings["allow-path"] ?? []).map(checkPathGrant).map(grantOf);
  const needs: Need[] = [
    { path: system.inner(currentRuntime.executable), access: "run" },
    { path: system.inner(SCRIPT), access: "read" },
    ...(settings["extra-ca"] ?? []).map((path): Need => ({ path, access: "read" })),
    ...(settings["docker-host"] ?? [])
      .flatMap(parseDockerHost)
      .map((path): Need => ({ path, access: "connect to" })),
    ...grants,
  ];
  // What the orchestrator may grant later must not be read-only in the unit either.
  const later = (settings["allow-setting"] ?? []).flatMap(grantableUnder);
  for (const { path } of [...needs, ...later, { path: dataDirectory }])
    if (!isAbsolute(path))
      throw invalid(`${path} is not an absolute path`, "A service has no directory to start from.");
  const exists = (path: string): boolean => existsSync(system.outer(path));
  for (const need of needs) if (exists(need.path)) check(system, need, groups);
  const absentees = needs.filter(({ path }) => !exists(path));
  // A link that leads nowhere may be to a disk that is unplugged.
  const isVacant = (path: string): boolean =>
    exists(dirname(path)) && !lstatSync(system.outer(path), { throwIfNoEntry: false });
  const creatable = absentees.filter(({ path, access }) => access === "write" && isVacant(path));
  for (const { path } of creatable) check(system, { path: dirname(path), access: "enter" }, groups);
  const home = system.real(dataDirectory);
  await checkDataDirectory(system, home, groups);
  const awaitsBootFile =
    !token &&
    !exists(join(home, TOKEN_FILE)) &&
    !hasMembershipFile(system.outer(agentDirectoryOf({ dataDir: home })));
  const usedPaths = [
    dataDirectory,
    ...needs.map(({ path }) => path),
    ...(await namedPaths(system, settings)),
  ];
  const unit = unitFor({
    awaitsBootFile,
    command,
    launcher,
    dataDirectory: home,
    groups,
    usedPaths: usedPaths.flatMap((path) => system.spellingsOf(path)),
    writablePaths: [...grants, ...later]
      .filter(({ access }) => access === "write")
      .map(({ path }) => path),
  });
  return {
    unit,
    replacesUnit: earlierUnit !== undefined,
    settings,
    groups,
    token,
    awaitsBootFile,
    home,
    newDirectories: [...new Set(creatable.map(({ path }) => system.real(path)))],
    missing: absentees.filter((need) => !creatable.includes(need)).map(({ path }) => path),
  };
}

interface Need {
  path: string;
  access: Access;
}

function grantOf(grant: string): Need {
  const { path, isWritable } = splitPathGrant(grant);
  return { path: path.replace(/(?<=.)\/$/, ""), access: isWritable ? "write" : "read" };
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
  const uid = system.user(SERVICE_USER)?.uid;
  // The usual directory is also its user's home, where tools such as `docker login` leave their files.
  const isHomeFile = (name: string): boolean =>
    /^(\..+|snap)$/.test(name) &&
    [path, join(path, name)].some((each) => lstatSync(system.outer(each)).uid === uid);
  const foreign = names.find(
    (name) => !/^(agent|join-token|lost\+found|[\da-f-]+\.tmp)$/.test(name) && !isHomeFile(name),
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
