import { useEffect, useState } from "preact/hooks";
import { link } from "../state/events.ts";
import { type Refusal, refusalOf } from "../state/refusal.ts";

export interface Answer<T> {
  value?: T;
  problem?: Refusal;
  /** The question has changed since. */
  isStale: boolean;
}

/** Asks once a question has stood still for a while. With no way to ask, the last answer stays. */
export function useAnswer<T>(
  question: unknown,
  pauseMs: number,
  ask: ((signal: AbortSignal) => Promise<T>) | undefined,
): Answer<T> {
  const [answer, setAnswer] = useState<Omit<Answer<T>, "isStale"> & { question?: unknown }>({});
  const [attempt, setAttempt] = useState(0);
  // What failed for want of a link is asked again once that is back.
  useEffect(
    () =>
      link.watch((status) => {
        if (status === "Live" && answer.problem?.body.Retryable) setAttempt((count) => count + 1);
      }),
    [answer],
  );
  useEffect(() => {
    const ended = new AbortController();
    const timer = setTimeout(async () => {
      const next = await ask?.(ended.signal).then(
        (value) => ({ value }),
        (error: unknown) => ({ problem: refusalOf(error) }),
      );
      if (next && !ended.signal.aborted) setAnswer({ ...next, question });
    }, pauseMs);
    return () => {
      ended.abort();
      clearTimeout(timer);
    };
  }, [question, attempt, ask === undefined]);
  return { ...answer, isStale: answer.question !== question };
}
