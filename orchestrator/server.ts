import { DunlinError, invalid, messageOf } from "../core/base/errors.ts";
import { retry } from "../core/platform/retry.ts";
import { type Leader, lead } from "./leader.ts";
import type { ServerOptions } from "./server-options.ts";
import type { Standby } from "./standby.ts";
import { openLocalTerm } from "./storage/local.ts";
import type { SharedStorage } from "./storage/shared.ts";

const REOPEN_BACKOFF = { firstMs: 500, maxMs: 5000 };

/** What only a leader has is absent while it stands by. */
export type OrchestratorServer = Standby & Partial<Leader>;

/** Runs an orchestrator until it is closed: as the leader or as a standby, and anew after a restore. */
export async function serveOrchestrator(options: ServerOptions): Promise<OrchestratorServer> {
  const { logger } = options;
  if (options.blobs && !options.store)
    throw invalid("--blobs needs --store", "Give both, or neither.");
  // The driver is large, and most fleets never need it.
  const home =
    options.store === undefined
      ? undefined
      : await (await import("./storage/shared.ts")).SharedStorage.open(options, options.store);
  const closing = new AbortController();

  const shouldRetry = (error: unknown): boolean => {
    const isRetryable = home !== undefined && error instanceof DunlinError && error.retryable;
    if (isRetryable) logger.warn({ error: messageOf(error) }, "Could not open again yet");
    return isRetryable;
  };
  function reopen(): void {
    current = current.then(async (before) => {
      if (closing.signal.aborted) return before;
      try {
        await before.close();
        const again = (): Promise<OrchestratorServer> =>
          open({ ...options, ...before.ports }, home, reopen);
        const after = await retry(
          options,
          { backoff: REOPEN_BACKOFF, signal: closing.signal, shouldRetry },
          again,
        );
        Object.assign(server, { joinTokens: undefined, nodeRegistry: undefined }, after, { close });
        logger.info(
          { newAdminTokenIn: after.firstTokenPath },
          home ? (after.nodeRegistry ? "Leading" : "Standing by") : "Restored a backup",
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
    await home?.close();
  }

  let current = open(options, home, reopen);
  const first = await current.catch((error: unknown) => close().then(() => Promise.reject(error)));
  const server: OrchestratorServer = { ...first, close };
  return server;
}

async function open(
  options: ServerOptions,
  home: SharedStorage | undefined,
  reopen: () => void,
): Promise<OrchestratorServer> {
  if (!home) return lead(options, await openLocalTerm(options), reopen);
  const term = await home.lead();
  return term
    ? lead(options, term, reopen)
    : (await import("./standby.ts")).standBy(options, home, reopen);
}
