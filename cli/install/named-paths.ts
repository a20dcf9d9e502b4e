import { readFile } from "node:fs/promises";
import { decodeText } from "../../core/base/text.ts";
import type { Settings } from "../../core/model/upgrade.ts";
import { BOOT_FILES } from "../settings/boot-file.ts";
import type { TargetSystem } from "./target-system.ts";
import { VARIABLES_PATH } from "./unit.ts";

const SETTINGS_WITH_PATHS = ["allow-device", "allow-path", "docker-host", "extra-ca", "probe-exec"];

/**
 * Lists the paths in the agent's settings and variables, and those that the orchestrator may set
 * later. The unit must hide none of them. A false match only leaves a directory visible.
 */
export async function namedPaths(system: TargetSystem, settings: Settings): Promise<string[]> {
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
