import { execFile } from "node:child_process";
import type { Closable } from "../../core/platform/cleanup.ts";

const PINGS_PER_PERIOD = 4;

/**
 * Pings systemd's watchdog, if the unit has one. A ping is a datagram on a Unix socket, which Node
 * can't send, so `systemd-notify` sends it.
 */
export function startWatchdogPings(
  env: NodeJS.ProcessEnv,
  onError: (error: Error) => void,
): Closable {
  const periodMs = env.NOTIFY_SOCKET ? Number(env.WATCHDOG_USEC) / 1000 : 0;
  if (!(periodMs > 0)) return { close() {} };
  const ping = (): void => {
    const options = { env, timeout: Math.ceil(periodMs) };
    execFile("systemd-notify", ["WATCHDOG=1"], options, (error) => error && onError(error));
  };
  const timer = setInterval(ping, periodMs / PINGS_PER_PERIOD);
  ping();
  return { close: () => clearInterval(timer) };
}
