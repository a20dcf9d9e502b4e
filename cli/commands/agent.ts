import type { Device } from "../../agent/device.ts";
import { Trials } from "../../agent/upgrades/trials.ts";
import { messageOf } from "../../core/base/errors.ts";
import { FAILURE_TEXT_MAX } from "../../core/base/failure.ts";
import type { Settings } from "../../core/model/upgrade.ts";
import { withoutCredentials, withoutPasswords } from "../../core/platform/logger.ts";
import { abortable } from "../../core/platform/promises.ts";
import { favourMemoryOverSpeed } from "../../core/platform/runtime.ts";
import { parseJoinToken } from "../../core/protocol/join-token.ts";
import { eraseUsedToken, tokenFor } from "../daemons/first-boot.ts";
import { type AgentDaemon, openDevice, runAgentDaemon } from "../daemons/open-device.ts";
import { addressesIn, type DeviceFlags } from "../settings/agent-options.ts";
import { agentDirectoryOf } from "../settings/data-directory.ts";
import { allowedSettings, whyNotSet, withSettings } from "../settings/remote-settings.ts";
import { print } from "../terminal/print.ts";

/** This exit code makes `device/launcher.sh` choose again which version to run. */
const RESTART_EXIT_CODE = 75;

const FALLBACK_NOTICE =
  "It runs the installed version, since the one that an upgrade brought kept failing to start. Upgrade it again.";

export function agent(flags: DeviceFlags): Promise<void> {
  return runAgentDaemon(flags, async (daemon) => {
    await favourMemoryOverSpeed({ mayBeBusy: flags.siteBroker !== undefined });
    const directory = agentDirectoryOf(flags);
    const trials = await Trials.open({ ...daemon, directory, slot: process.env.DUNLIN_SLOT });
    let device: Device | undefined;
    daemon.cleanup.add({ close: () => device?.close() });
    for (;;) {
      device = await startAgent(flags, daemon, trials);
      void device?.connected.then(() => print(`Agent ${device?.name} is connected.`));
      if ((await abortable(trials.nextRestart(), daemon.signal)) === "process") break;
      await device?.close();
    }
    process.exitCode = RESTART_EXIT_CODE;
    daemon.stop();
  });
}

/** Starts the agent. Returns nothing if the start was an upgrade's trial and has failed. */
async function startAgent(
  flags: DeviceFlags,
  daemon: AgentDaemon,
  trials: Trials,
): Promise<Device | undefined> {
  const { logger, recentLog, signal } = daemon;
  const token = await tokenFor(flags);
  const caFingerprint = token && parseJoinToken(token).caFingerprint;
  const whyRefused = (settings: Settings): string | undefined =>
    whyNotSet(flags.allowSetting, settings);
  const notices = [
    ...(flags.bootProblems ?? []).map((problem) => `It ignores a mistake in ${problem}`),
    ...((await trials.hasFallenBack()) ? [FALLBACK_NOTICE] : []),
  ];
  const open = async (settings: Settings, more: string[] = []): Promise<Device> => {
    const merged = withSettings(flags, settings);
    const allNotices = [...notices, ...more].map((text) =>
      withoutCredentials(text).slice(0, FAILURE_TEXT_MAX),
    );
    const device = await openDevice(merged, daemon, {
      joinToken: () => token,
      caFingerprint,
      addresses: addressesIn(merged),
      upgrades: { trials, signers: flags.allowUpgrade, whyNotSet: whyRefused },
      settings: Object.keys(settings).length > 0 ? withoutPasswords(settings) : undefined,
      notices: allNotices.length > 0 ? allNotices : undefined,
      recentLog,
    });
    for (const notice of allNotices) logger.warn({}, notice);
    if (token) await eraseUsedToken(flags, token, logger);
    return device;
  };

  const allowed = allowedSettings(flags.allowSetting, trials.settings, (name, reason) =>
    notices.push(`It ignores the orchestrator's ${name}, since it ${reason}`),
  );
  try {
    return await open(allowed);
  } catch (error) {
    if (signal.aborted) throw error;
    if (trials.isUnderWay) {
      await trials.rollBack(`it could not start: ${messageOf(error)}`);
      return undefined;
    }
    // As few settings as possible are dropped, since the agent may need one to reach the orchestrator.
    const names = Object.keys(allowed);
    for (const dropped of [...names.map((name) => [name]), ...(names.length > 1 ? [names] : [])]) {
      const rest = Object.fromEntries(
        Object.entries(allowed).filter(([name]) => !dropped.includes(name)),
      );
      const notice = `It could not start with the orchestrator's ${dropped.join(" and ")}: ${messageOf(error)}`;
      const device = await open(rest, [notice]).catch(() => undefined);
      if (device) return device;
    }
    throw error;
  }
}
