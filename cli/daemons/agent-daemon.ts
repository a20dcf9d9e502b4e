import { RecentLog } from "../../agent/debugging/recent-log.ts";
import { messageOf } from "../../core/base/errors.ts";
import { createLogger } from "../../core/platform/logger.ts";
import { agentDirectoryOf } from "../settings/data-directory.ts";
import type { DaemonFlags } from "../settings/options.ts";
import { type Daemon, runDaemon } from "./daemon.ts";

export type AgentDaemon = Daemon & { recentLog: RecentLog };

/** Like `runDaemon`, but keeps the end of the log for `dunlin node logs`, even across a crash. */
export async function runAgentDaemon(
  flags: DaemonFlags,
  start: (daemon: AgentDaemon) => Promise<void>,
): Promise<void> {
  const recentLog = new RecentLog(agentDirectoryOf(flags));
  const keep = (line: string): void => recentLog.add(line);
  const logCrash = (error: unknown): void =>
    createLogger("silent", keep).error(
      { error: String((error as Error)?.stack ?? error) },
      "The agent died",
    );
  process.on("uncaughtExceptionMonitor", logCrash).on("exit", (code) => {
    if (code !== 0) recentLog.saveCrashLog();
  });
  await runDaemon(flags, (daemon) => start({ ...daemon, recentLog }), keep).catch(
    (error: unknown) => {
      logCrash(messageOf(error));
      throw error;
    },
  );
}
