import { DunlinError, invalid, messageOf } from "../core/base/errors.ts";
import { retry } from "../core/platform/retry.ts";
import { type Leader, lead } from "./leader.ts";
import type { Listening, ServerOptions } from "./server-options.ts";
import { openLocalTerm } from "./storage/local.ts";
import type { SharedStorage } from "./storage/shared.ts";

const REOPEN_BACKOFF = { firstMs: 500, maxMs: 5000 };

/** A standby lacks the members that only a leader has. */
export type OrchestratorServer = Listening & Partial<Leader>;

/** Runs an orchestrator as the leader or a standby until it is closed, and restarts it after a restore. */
export async function serveOrchestrator(options: ServerOptions): Promise<OrchestratorServer> {
  const { logger } = options;
  if (options.blobs && !options.store)
    throw invalid("--blobs needs --store", "Give both, or neither.");
  // The PostgreSQL driver is large, and most fleets never need it.
  const shared =
    options.store === undefined
      ? undefined
      : await (await import("./storage/shared.ts")).SharedStorage.open(options, options.store);
  const closing = new AbortController();

  const shouldRetry = (error: unknown): boolean => {
    const isRetryable = shared !== undefined && error instanceof DunlinError && error.retryable;
    if (isRetryable) logger.warn({ error: messageOf(error) }, "Could not restart yet");
    return isRetryable;
  };
  function reopen(): void {
    current = current.then(async (before) => {
      if (closing.signal.aborted) return before;
      try {
        await before.close();
        const again = (): Promise<OrchestratorServer> =>
          open({ ...options, ...before.ports }, shared, reopen);
        const after = await retry(
          options,
          { backoff: REOPEN_BACKOFF, signal: closing.signal, shouldRetry },
          again,
        );
        Object.assign(server, { joinTokens: undefined, nodeRegistry: undefined }, after, { close });
        logger.info(
          { newAdminTokenIn: after.firstTokenPath },
          shared ? (after.nodeRegistry ? "Leading" : "Standing by") : "Restored a backup",
        );
        return after;
      } catch (error) {
        if (!closing.signal.aborted) options.onFailure?.(error);
        return before;
      }
    });
  }
  async function close(): Promise<void> {
    if (closing.signal.aborted) return;
    closing.abort();
    const last = await current.catch(() => undefined);
    await last?.prepareShutdown?.();
    await last?.close();
    await shared?.close();
  }

  let current = open(options, shared, reopen);
  const first = await current.catch((error: unknown) => close().then(() => Promise.reject(error)));
  const server: OrchestratorServer = { ...first, close };
  return server;
}

async function open(
  options: ServerOptions,
  shared: SharedStorage | undefined,
  reopen: () => void,
): Promise<OrchestratorServer> {
  if (!shared) return lead(options, await openLocalTerm(options), reopen);
  const term = await shared.lead();
  return term
    ? lead(options, term, reopen)
    : (await import("./standby.ts")).standBy(options, shared, reopen);
}
