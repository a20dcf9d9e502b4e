import { execFile } from "node:child_process";
import { Cleanup, type Closable } from "../../core/platform/cleanup.ts";
import { systemClock } from "../../core/platform/clock.ts";
import { systemRandom } from "../../core/platform/ids.ts";
import { createLogger, type Logger } from "../../core/platform/logger.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { deferred } from "../../core/platform/promises.ts";
import type { DaemonFlags } from "../settings/options.ts";

/** Exiting abruptly loses no data, so a shutdown that hangs is cut short. */
const SHUTDOWN_MS_MAX = 5000;

export interface Daemon extends Platform {
  cleanup: Cleanup;
  /** Aborts at Ctrl-C or SIGTERM. */
  signal: AbortSignal;
  stop(): void;
  /** Ends the process with an error that occurred after start-up. */
  fail(error: unknown): void;
}

/** Starts a daemon, runs it until a signal arrives, and then closes it. */
export async function runDaemon(
  { logLevel }: DaemonFlags,
  start: (daemon: Daemon) => Promise<void>,
  keepLog?: (line: string) => void,
): Promise<void> {
  const stopping = new AbortController();
  const stopped = deferred();
  const onSignal = (): void => {
    stopping.abort();
    stopped.resolve();
  };
  process.on("SIGINT", onSignal).on("SIGTERM", onSignal);
  // A daemon must keep running when its output goes to a full disk or a closed pipe.
  for (const stream of [process.stdout, process.stderr])
    stream.removeAllListeners("error").on("error", () => {});

  const cleanup = new Cleanup();
  const { signal } = stopping;
  const logger = createLogger(logLevel, keepLog);
  cleanup.add(startWatchdogPings(logger));
  try {
    await start({
      clock: systemClock,
      random: systemRandom,
      logger,
      cleanup,
      signal,
      stop: onSignal,
      fail: stopped.reject,
    });
    await stopped.promise;
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    setTimeout(() => process.exit(), SHUTDOWN_MS_MAX).unref();
    await cleanup.close();
  }
}

const PINGS_PER_PERIOD = 4;

/** Node can't send a datagram on a Unix socket, so `systemd-notify` pings the unit's watchdog. */
function startWatchdogPings(logger: Logger): Closable {
  const { env } = process;
  const periodMs = env.NOTIFY_SOCKET ? Number(env.WATCHDOG_USEC) / 1000 : 0;
  if (!(periodMs > 0)) return { close() {} };
  const ping = (): void => {
    const options = { env, timeout: Math.ceil(periodMs) };
    execFile("systemd-notify", ["WATCHDOG=1"], options, (error) => {
      if (error) logger.warn({ error: error.message }, "Could not ping systemd's watchdog");
    });
  };
  const timer = setInterval(ping, periodMs / PINGS_PER_PERIOD);
  ping();
  return { close: () => clearInterval(timer) };
}
