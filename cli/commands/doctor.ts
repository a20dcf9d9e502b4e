import { examine } from "../../agent/doctor/examine.ts";
import { readRecord } from "../../agent/upgrades/record.ts";
import { checkUpView } from "../../core/api/check-up-view.ts";
import { systemClock } from "../../core/platform/clock.ts";
import { parseJoinToken } from "../../core/protocol/join-token.ts";
import { tokenFor } from "../daemons/first-boot.ts";
import { outboundFor } from "../daemons/outbound.ts";
import { addressesIn, type DeviceFlags } from "../settings/agent-options.ts";
import { agentDirectoryOf } from "../settings/data-directory.ts";
import { allowedSettings, withSettings } from "../settings/remote-settings.ts";
import type { OutputFlags } from "../terminal/output.ts";
import { printFindings } from "../terminal/output.ts";

export async function doctor(
  localFlags: DeviceFlags & OutputFlags & { timeout: number },
): Promise<void> {
  const directory = agentDirectoryOf(localFlags);
  const { settings } = await readRecord(directory);
  const flags = withSettings(localFlags, allowedSettings(localFlags.allowSetting, settings));
  const token = await tokenFor(flags);
  const results = await examine({
    clock: systemClock,
    directory,
    secretsDirectory: flags.dataDir,
    token: token ? parseJoinToken(token) : undefined,
    addresses: addressesIn(flags),
    outbound: await outboundFor(flags),
    allowedPaths: flags.allowPath,
    dockerSockets: flags.dockerHost,
    env: process.env,
    timeoutMs: flags.timeout,
  });
  printFindings(flags, checkUpView(results));
}
