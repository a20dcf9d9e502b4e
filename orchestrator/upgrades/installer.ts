import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { shellWord } from "../../core/base/messages.ts";
import { manifestOf, type SignedBundle } from "../../core/model/upgrade.ts";
import { PACKAGE_ROOT } from "../../core/platform/package.ts";
import { INSTALLER_PATH } from "../../core/protocol/transfers.ts";

/** Where devices download from, and the digest of that server's key as curl takes it. */
export interface InstallerSource {
  url: string;
  pin: string;
}

/** A new device can't verify the fleet's CA, so the pin authenticates the script, which has each part's digest. */
export function installerLine({ url, pin }: InstallerSource, version: string): string {
  const script = shellWord(`${url}${INSTALLER_PATH}?version=${encodeURIComponent(version)}`);
  return `curl -fsSk --pinnedpubkey ${pin} ${script} | sh -s --`;
}

export async function installerScript(
  { url, pin }: InstallerSource,
  bundles: SignedBundle[],
): Promise<string> {
  const rows = bundles
    .map(manifestOf)
    .map(({ platform, version, program, runtime }) =>
      [platform, version, program.sha256, runtime.sha256].join(" "),
    );
  const values = { ORCHESTRATOR: url, PIN: pin, BUNDLES: rows.join("\n") };
  const read = (name: string): Promise<string> =>
    readFile(join(PACKAGE_ROOT, "device", name), "utf8");
  // The installer is wrapped as text, so that it can be piped to a root shell.
  return `#!/bin/sh
${await read("as-root.sh")}
installer() {
  cat <<'END_OF_INSTALLER'
${Object.entries(values)
  .map(([name, value]) => `${name}=${shellWord(value)}`)
  .join("\n")}
${await read("install.sh")}
END_OF_INSTALLER
}

if [ "$(id -u)" -eq 0 ] || [ "\${1:-}" = --unpack-to ]; then
  eval "$(installer)"
else
  installer | as_root "$@"
fi
`;
}
