import { invalid } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { contains } from "../../core/platform/files.ts";
import { CONFIG_PATH } from "../settings/settings-file.ts";

export const SERVICE_USER = "dunlin";
export const UNIT_NAME = "dunlin-agent.service";
export const UNIT_PATH = `/etc/systemd/system/${UNIT_NAME}`;
export const DEFAULT_DATA_DIRECTORY = "/var/lib/dunlin";
export const VARIABLES_PATH = "/etc/dunlin/agent.env";
const TMP_DIRECTORIES = ["/tmp", "/var/tmp"];

export interface UnitOptions {
  /** The command that runs the installed `dunlin`. */
  command: string[];
  launcher: string;
  dataDirectory: string;
  groups: string[];
  /** The paths that the agent must see, besides the system's own files. */
  usedPaths: string[];
  writablePaths: string[];
  /** Whether the settings will come later from a boot file, which may name any path. */
  awaitsBootFile: boolean;
}

/** The unit holds no secret, since anyone on the device may read it. */
export function unitFor(options: UnitOptions): string {
  const { command, launcher, dataDirectory, groups, usedPaths, writablePaths } = options;
  const uses = (...places: string[]): boolean =>
    [...usedPaths, dataDirectory].some((path) =>
      places.some((place) => contains(place, path) || contains(path, place)),
    );
  const showsHomes = options.awaitsBootFile || uses("/home", "/root", "/run/user");
  // Probes may need a writable /tmp, and a shared one is read-only unless it is listed.
  const sharedTmp = uses(...TMP_DIRECTORIES) ? TMP_DIRECTORIES : [];
  const words = (all: string[]): string => all.map(unitWord).join(" ");
  const exec = (all: string[]): string => words(all).replaceAll("$", "$$$$");
  const capabilities = writablePaths.length > 0 ? "CAP_LEASE" : "";
  return `# Written by \`dunlin agent install\`. Make changes with \`systemctl edit dunlin-agent\`.
[Unit]
Description=Dunlin agent
# Not network-online.target: it must also start its services without a link.
After=network.target docker.service
RequiresMountsFor=${words([dataDirectory])}
StartLimitIntervalSec=0

[Service]
User=${SERVICE_USER}
Group=${SERVICE_USER}
SupplementaryGroups=${words(groups)}
Environment=${words([`DUNLIN_CONFIG=${CONFIG_PATH}`, `DUNLIN_DATA_DIR=${dataDirectory}`])}
EnvironmentFile=-${VARIABLES_PATH}
# As root, which alone may erase a token from the boot partition.
ExecStartPre=-+${exec([...command, "agent", "first-boot"])}
ExecStart=${exec(["/bin/sh", launcher, ...command])}
Restart=always
RestartSec=5
WatchdogSec=240
NotifyAccess=all
KillMode=mixed
TimeoutStopSec=30
# A task that runs out of memory must not take the agent with it.
OOMPolicy=continue

ProtectSystem=strict
ReadWritePaths=${words([dataDirectory, ...[...writablePaths, ...sharedTmp].map((path) => `-${path}`)])}
ProtectHome=${showsHomes ? "read-only" : "yes"}
PrivateTmp=${sharedTmp.length > 0 ? "no" : "yes"}
# Not PrivateDevices: it lists cameras and serial ports, and only containers open them.
DevicePolicy=closed
PrivateMounts=yes
NoNewPrivileges=yes
# With a lease, it can tell that no other user is writing to a file that it is to delete.
CapabilityBoundingSet=${capabilities}
AmbientCapabilities=${capabilities}
ProtectClock=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
LockPersonality=yes
RemoveIPC=yes
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
# Not MemoryDenyWriteExecute: Wasm is compiled as it runs.
SystemCallArchitectures=native
SystemCallFilter=@system-service @pkey
SystemCallErrorNumber=EPERM

[Install]
WantedBy=multi-user.target
`;
}

export function groupsIn(unit: string): string[] {
  return /^SupplementaryGroups=(.*)$/m.exec(unit)?.[1]?.match(/\S+/g) ?? [];
}

function unitWord(word: string): string {
  if (/\p{Cc}/u.test(word))
    throw invalid(
      `${quote(word)} can't be used in a systemd unit`,
      "Leave out control characters.",
    );
  const escaped = word.replaceAll("%", "%%");
  return /^[\w%/.=+:@-]+$/.test(escaped) ? escaped : `"${escaped.replace(/["\\]/g, "\\$&")}"`;
}
