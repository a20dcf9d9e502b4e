import { chmod, mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { invalid, messageOf } from "../../core/base/errors.ts";
import { systemClock } from "../../core/platform/clock.ts";
import { exists, makePrivateDirectory, writeFileDurably } from "../../core/platform/files.ts";
import { hasKeys, openAuthority, requireKeys } from "../../orchestrator/access/authority.ts";
import { mosquittoFiles } from "../../orchestrator/gateway/mosquitto.ts";
import { STORE_DIRECTORY } from "../../orchestrator/state/layout.ts";
import { orchestratorDirectoryOf } from "../settings/data-directory.ts";
import { print, printStderr } from "../terminal/print.ts";

interface BrokerConfigFlags {
  dataDir: string;
  port: number;
  bind?: string;
  installDir?: string;
}

export async function writeBrokerConfig(
  output: string,
  { dataDir, port, bind, installDir }: BrokerConfigFlags,
): Promise<void> {
  const directory = installDir ?? resolve(output);
  if (/\p{Cc}/u.test(directory) || !directory.startsWith("/"))
    throw invalid("Mosquitto needs an absolute path on one line", "Give one with --install-dir.");
  const stateDirectory = orchestratorDirectoryOf({ dataDir });
  if (!(await hasKeys(stateDirectory))) {
    if (await exists(join(stateDirectory, STORE_DIRECTORY))) await requireKeys(stateDirectory);
    printStderr(
      `Warning: ${dataDir} held no fleet, so this begins a new one. For a fleet that runs, give its --data-dir.`,
    );
  }
  await makePrivateDirectory(stateDirectory);
  const credentials = await (await openAuthority(stateDirectory, systemClock)).issueToBroker();
  try {
    await mkdir(output, { recursive: true });
    for (const [name, content] of Object.entries(
      mosquittoFiles(credentials, { directory, port, host: bind }),
    )) {
      await writeFileDurably(join(output, name), content);
      if (!name.endsWith(".key")) await chmod(join(output, name), 0o644);
    }
  } catch (error) {
    throw invalid(
      `Can't write to ${output}: ${messageOf(error)}`,
      "Choose a directory where this user may write.",
    );
  }
  print(
    `Wrote Mosquitto's files to ${output}, for the fleet in ${dataDir}. Next:`,
    `  chown mosquitto ${join(directory, "broker.key")}`,
    `  mosquitto -c ${join(directory, "mosquitto.conf")}`,
    `  dunlin orchestrator --data-dir ${dataDir} --broker mqtts://${bind ?? "HOST"}:${port}`,
  );
}
