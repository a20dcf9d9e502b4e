import { useEffect, useState } from "preact/hooks";
import { type ApiError, toApiError } from "./api-error.ts";
import { connection } from "./events.ts";

export interface RequestState<T> {
  value?: T;
  problem?: ApiError;
  /** The key has changed since this response arrived. */
  isStale: boolean;
}

/** Sends a request once `key` has been unchanged for `pauseMs`. Without `load`, the last response stays. */
export function useRequest<T>(
  key: unknown,
  pauseMs: number,
  load: ((signal: AbortSignal) => Promise<T>) | undefined,
): RequestState<T> {
  const [response, setResponse] = useState<Omit<RequestState<T>, "isStale"> & { key?: unknown }>(
    {},
  );
  const [attempt, setAttempt] = useState(0);
  // A request that failed with a retryable error is repeated when the connection returns.
  useEffect(
    () =>
      connection.watch((status) => {
        if (status === "Live" && response.problem?.body.Retryable) setAttempt((count) => count + 1);
      }),
    [response],
  );
  useEffect(() => {
    const ended = new AbortController();
    const timer = setTimeout(async () => {
      const next = await load?.(ended.signal).then(
        (value) => ({ value }),
        (error: unknown) => ({ problem: toApiError(error) }),
      );
      if (next && !ended.signal.aborted) setResponse({ ...next, key });
    }, pauseMs);
    return () => {
      ended.abort();
      clearTimeout(timer);
    };
  }, [key, attempt, load === undefined]);
  return { ...response, isStale: response.key !== key };
}
