import type { Device } from "../../agent/device.ts";
import { Trials } from "../../agent/upgrades/trials.ts";
import { messageOf } from "../../core/base/errors.ts";
import { FAILURE_TEXT_MAX } from "../../core/base/failure.ts";
import type { Settings } from "../../core/model/upgrade.ts";
import { withoutCredentials, withoutPasswords } from "../../core/platform/logger.ts";
import { abortable } from "../../core/platform/promises.ts";
import { favourMemoryOverSpeed } from "../../core/platform/runtime.ts";
import { parseJoinToken } from "../../core/protocol/join-token.ts";
import { type AgentDaemon, runAgentDaemon } from "../daemons/agent-daemon.ts";
import { forgetToken, tokenFor } from "../daemons/first-boot.ts";
import { openDevice } from "../daemons/open-device.ts";
import { addressesIn, type DeviceFlags } from "../settings/agent-options.ts";
import { agentDirectoryOf } from "../settings/data-directory.ts";
import { stillAllowed, whyNotSet, withSettings } from "../settings/remote-settings.ts";
import { print } from "../terminal/print.ts";

/** Asks `device/launcher.sh` to look again at what it should run. */
const RESTART_EXIT_CODE = 75;

const FALLEN_BACK =
  "It runs the installed version, since the one that an upgrade brought kept failing to start. Upgrade it again.";

export function agent(flags: DeviceFlags): Promise<void> {
  return runAgentDaemon(flags, async (daemon) => {
    // A site's broker may send a thousand messages a second, and each would cost twice as much.
    if (flags.siteBroker === undefined) await favourMemoryOverSpeed();
    const directory = agentDirectoryOf(flags);
    const trials = await Trials.open({ ...daemon, directory, slot: process.env.DUNLIN_SLOT });
    let life: Device | undefined;
    daemon.cleanup.add({ close: () => life?.close() });
    for (;;) {
      life = await live(flags, daemon, trials);
      void life?.connected.then(() => print(`Agent ${life?.name} is connected.`));
      if ((await abortable(trials.nextRestart(), daemon.signal)) === "process") break;
      await life?.close();
    }
    process.exitCode = RESTART_EXIT_CODE;
    daemon.stop();
  });
}

/** One life of the agent. Gives nothing if it was a trial, and that has failed already. */
async function live(
  flags: DeviceFlags,
  daemon: AgentDaemon,
  trials: Trials,
): Promise<Device | undefined> {
  const { logger, recentLog, signal } = daemon;
  const token = await tokenFor(flags);
  const caFingerprint = token && parseJoinToken(token).caFingerprint;
  const judge = (settings: Settings): string | undefined => whyNotSet(flags.allowSetting, settings);
  const notices = [
    ...(flags.bootProblems ?? []).map((problem) => `It passes over a mistake in ${problem}`),
    ...((await trials.hasFallenBack()) ? [FALLEN_BACK] : []),
  ];
  const open = async (settings: Settings, more: string[] = []): Promise<Device> => {
    const merged = withSettings(flags, settings);
    const told = [...notices, ...more].map((text) =>
      withoutCredentials(text).slice(0, FAILURE_TEXT_MAX),
    );
    const device = await openDevice(merged, daemon, {
      joinToken: () => token,
      caFingerprint,
      addresses: addressesIn(merged),
      upgrades: { trials, signers: flags.allowUpgrade, whyNotSet: judge },
      settings: Object.keys(settings).length > 0 ? withoutPasswords(settings) : undefined,
      notices: told.length > 0 ? told : undefined,
      recentLog,
    });
    for (const notice of told) logger.warn({}, notice);
    if (token) await forgetToken(flags, token, logger);
    return device;
  };

  const allowed = stillAllowed(flags.allowSetting, trials.settings, (name, reason) =>
    notices.push(`It passes over the orchestrator's ${name}, since it ${reason}`),
  );
  try {
    return await open(allowed);
  } catch (error) {
    if (signal.aborted) throw error;
    if (trials.isUnderWay) {
      await trials.goBack(`it could not start: ${messageOf(error)}`);
      return undefined;
    }
    // As few as possible are left out, since another may be its only way to the orchestrator.
    const names = Object.keys(allowed);
    for (const leftOut of [...names.map((name) => [name]), ...(names.length > 1 ? [names] : [])]) {
      const rest = Object.fromEntries(
        Object.entries(allowed).filter(([name]) => !leftOut.includes(name)),
      );
      const notice = `It could not start with the orchestrator's ${leftOut.join(" and ")}: ${messageOf(error)}`;
      const device = await open(rest, [notice]).catch(() => undefined);
      if (device) return device;
    }
    throw error;
  }
}
