import { Cleanup } from "../../core/platform/cleanup.ts";
import { systemClock } from "../../core/platform/clock.ts";
import { systemRandom } from "../../core/platform/ids.ts";
import { createLogger } from "../../core/platform/logger.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { deferred } from "../../core/platform/promises.ts";
import type { DaemonFlags } from "../settings/options.ts";
import { feedWatchdog } from "./watchdog.ts";

/** Being cut off loses nothing, so a shutdown that hangs is not waited for. */
const SHUTDOWN_MS_MAX = 5000;

export interface Daemon extends Platform {
  cleanup: Cleanup;
  /** Aborts at Ctrl-C or SIGTERM. */
  signal: AbortSignal;
  stop(): void;
  /** Ends the process with an error that came after its start. */
  fail(error: unknown): void;
}

/** Starts something, keeps it up until a signal, and then closes it. */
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
  // Its output may go to a file on a full disk, or to a reader that has left. Neither may stop it.
  for (const stream of [process.stdout, process.stderr])
    stream.removeAllListeners("error").on("error", () => {});

  const cleanup = new Cleanup();
  const { signal } = stopping;
  const logger = createLogger(logLevel, keepLog);
  cleanup.add(
    feedWatchdog(process.env, ({ message }) =>
      logger.warn({ error: message }, "Could not tell systemd's watchdog"),
    ),
  );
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
