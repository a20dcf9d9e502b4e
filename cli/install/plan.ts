import { existsSync, lstatSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { dirname, isAbsolute, join } from "node:path";
import { hasMembershipFile } from "../../agent/link/identity-files.ts";
import { invalid } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { decodeText } from "../../core/base/text.ts";
import { checkPathGrant, splitPathGrant } from "../../core/model/net/grant.ts";
import type { Settings } from "../../core/model/upgrade.ts";
import { unlessMissing } from "../../core/platform/files.ts";
import { PACKAGE_ROOT } from "../../core/platform/package.ts";
import { commandToRun, currentRuntime } from "../../core/platform/runtime.ts";
import { parseJoinToken } from "../../core/protocol/join-token.ts";
import { proxySettingsIn } from "../../core/remote/proxy-rules.ts";
import { TOKEN_FILE } from "../daemons/first-boot.ts";
import { BOOT_FILES } from "../settings/apply-settings.ts";
import { agentDirectoryOf } from "../settings/data-directory.ts";
import { parseDockerHost } from "../settings/flag-values.ts";
import type { Access, TargetSystem } from "./target-system.ts";
import {
  DEFAULT_DATA_DIRECTORY,
  groupsIn,
  SERVICE_USER,
  UNIT_PATH,
  unitFor,
  VARIABLES_PATH,
} from "./unit.ts";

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
  /** Whether the agent has no membership and no token, as in an image for many cards. */
  awaitsBootFile: boolean;
  /** The data directory, with its links followed. */
  realDataDirectory: string;
  /** Missing writable paths. The installer creates them, because the unit does not let the agent do so. */
  newDirectories: string[];
  /** The other missing paths that the agent will use. */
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
  const needs: RequiredAccess[] = [
    { path: system.inner(currentRuntime.executable), access: "run" },
    { path: system.inner(SCRIPT), access: "read" },
    ...(settings["extra-ca"] ?? []).map((path): RequiredAccess => ({ path, access: "read" })),
    ...(settings["docker-host"] ?? [])
      .flatMap(parseDockerHost)
      .map((path): RequiredAccess => ({ path, access: "connect to" })),
    ...grants,
  ];
  // Paths that the orchestrator may grant later must be writable in the unit too.
  const later = (settings["allow-setting"] ?? []).flatMap(grantableUnder);
  for (const { path } of [...needs, ...later, { path: dataDirectory }])
    if (!isAbsolute(path))
      throw invalid(
        `${path} is not an absolute path`,
        "Give the full path, because a service has no working directory.",
      );
  const exists = (path: string): boolean => existsSync(system.outer(path));
  for (const need of needs) if (exists(need.path)) check(system, need, groups);
  const missingPaths = needs.filter(({ path }) => !exists(path));
  // A dangling link is left alone, because it may point to an unplugged disk.
  const isCreatable = (path: string): boolean =>
    exists(dirname(path)) && !lstatSync(system.outer(path), { throwIfNoEntry: false });
  const creatable = missingPaths.filter(
    ({ path, access }) => access === "write" && isCreatable(path),
  );
  for (const { path } of creatable) check(system, { path: dirname(path), access: "enter" }, groups);
  const realDataDirectory = system.real(dataDirectory);
  await checkDataDirectory(system, realDataDirectory, groups);
  const awaitsBootFile =
    !token &&
    !exists(join(realDataDirectory, TOKEN_FILE)) &&
    !hasMembershipFile(system.outer(agentDirectoryOf({ dataDir: realDataDirectory })));
  const usedPaths = [
    dataDirectory,
    ...needs.map(({ path }) => path),
    ...(await namedPaths(system, settings)),
  ];
  const unit = unitFor({
    awaitsBootFile,
    command,
    launcher,
    dataDirectory: realDataDirectory,
    groups,
    usedPaths: usedPaths.flatMap((path) => system.linkExpansionsOf(path)),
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
    realDataDirectory,
    newDirectories: [...new Set(creatable.map(({ path }) => system.real(path)))],
    missing: missingPaths.filter((need) => !creatable.includes(need)).map(({ path }) => path),
  };
}

interface RequiredAccess {
  path: string;
  access: Access;
}

function grantOf(grant: string): RequiredAccess {
  const { path, isWritable } = splitPathGrant(grant);
  return { path: path.replace(/(?<=.)\/$/, ""), access: isWritable ? "write" : "read" };
}

function grantableUnder(rule: string): RequiredAccess[] {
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

function check(system: TargetSystem, { path, access }: RequiredAccess, groups: string[]): void {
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

/** The agent's user is about to own everything in the directory, so it must hold nothing else. */
async function checkDataDirectory(
  system: TargetSystem,
  path: string,
  groups: string[],
): Promise<void> {
  const names = (await unlessMissing(readdir(system.outer(path)))) ?? [];
  const uid = system.user(SERVICE_USER)?.uid;
  // The default directory is also the user's home, where tools such as `docker login` leave files.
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

const SETTINGS_WITH_PATHS = [
  "allow-device",
  "allow-path",
  "docker-host",
  "extra-ca",
  "probe-exec",
  "resource",
];

/**
 * Lists the paths in the agent's settings and variables, and those that the orchestrator may set
 * later. The unit must hide none of them. A false match only leaves a directory visible.
 */
async function namedPaths(system: TargetSystem, settings: Settings): Promise<string[]> {
  const bootFiles = settings["boot-file"] ?? BOOT_FILES;
  const files = await Promise.all(
    [VARIABLES_PATH, ...bootFiles].map((path) =>
      readFile(system.outer(path)).then(
        (bytes) => decodeText(bytes, path),
        () => "",
      ),
    ),
  );
  const lines = files.flatMap((text) => text.match(/^[^#\n]+/gm) ?? []);
  const values = SETTINGS_WITH_PATHS.flatMap((name) => settings[name] ?? []);
  const limits = (settings["allow-setting"] ?? []).flatMap((rule) => {
    const [name = "", limit = "*"] = rule.split(/=(.*)/s);
    return SETTINGS_WITH_PATHS.includes(name) ? [limit.replace(/^(unix:\/\/)?\*/, "/*")] : [];
  });
  return [...bootFiles, ...[...lines, ...values, ...limits].flatMap(pathsIn)];
}

/** The absolute paths in a value or a command. A pattern gives the directory in which it matches. */
function pathsIn(text: string): string[] {
  const paths = text
    .replaceAll("unix://", " ")
    .match(/(?<=^|[\s"'=,[<>;|(]|:(?!\/\/))\/[^\s"',:;\])]*/g);
  return (paths ?? []).map((path) => path.replace(/[^/]*\*.*/, ""));
}
