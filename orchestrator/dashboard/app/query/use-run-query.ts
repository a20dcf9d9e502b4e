import { useEffect, useState } from "preact/hooks";
import { tablesFrom } from "../../../../core/api/query/table-settings.ts";
import type { QueryReply } from "../../../../core/api/replies/index.ts";
import { DunlinError } from "../../../../core/base/errors.ts";
import { call } from "../state/api.ts";
import { ApiError, toApiError } from "../state/api-error.ts";
import { defaultNamespace } from "../state/session.ts";
import type { QueryDraft } from "./query-draft.ts";

interface Outcome {
  reply?: QueryReply;
  problem?: ApiError;
}

export interface QueryRun extends Outcome {
  isRunning: boolean;
  start(draft: QueryDraft): void;
  stop(): void;
}

/** Stopping a query or leaving its page closes the request, which stops the query on the nodes. */
export function useRunQuery(): QueryRun {
  const [state, setState] = useState<Outcome & { running?: QueryDraft }>({});
  const { running } = state;
  useEffect(() => {
    if (!running) return undefined;
    const ended = new AbortController();
    void send(running, ended.signal)
      .then(
        (reply) => ({ reply }),
        (error: unknown) => ({ problem: problemOf(error) }),
      )
      .then((outcome) => ended.signal.aborted || setState(outcome));
    return () => ended.abort();
  }, [running]);
  return {
    ...state,
    isRunning: running !== undefined,
    start: (draft) => setState({ running: { ...draft } }),
    stop: () => setState({}),
  };
}

async function send(
  { Namespace, Tables, Merge, ...fields }: QueryDraft,
  signal: AbortSignal,
): Promise<QueryReply> {
  const settings = Tables.split("\n").flatMap((line) => line.trim() || []);
  return call("/api/v1/query", {
    method: "POST",
    query: { namespace: Namespace.trim() || defaultNamespace() },
    body: JSON.stringify({ ...fields, Merge: Merge.trim() && Merge, Tables: tablesFrom(settings) }),
    signal,
  });
}

function problemOf(error: unknown): ApiError {
  return error instanceof DunlinError
    ? new ApiError({ Message: error.message, Hint: error.hint })
    : toApiError(error);
}
