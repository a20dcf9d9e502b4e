import { formatDuration } from "../../../core/base/duration.ts";
import { type Failure, failure, failureOf, RunError } from "../../../core/base/failure.ts";
import type { Task } from "../../../core/model/task/task.ts";
import { Alarm } from "../../../core/platform/clock.ts";
import {
  EMITTED_BYTES_MAX,
  type Exchange,
  type Item,
  type Loaded,
  type Report,
} from "../../engines/handler-protocol.ts";
import type { LightRunner } from "../light-run.ts";

const NEWLINE = 10;
const BASE64_LENGTH_MAX = 4 * Math.ceil(EMITTED_BYTES_MAX.message / 3);

const DEFAULT_CALL_SECONDS_MAX = 30;

export function callMsMaxOf({ Timeouts }: Task): number {
  return (Timeouts.ExecutionTimeout || DEFAULT_CALL_SECONDS_MAX) * 1000;
}

/** Gives one instance of a handler its work, and takes the results. Any method may throw to end it. */
export interface Feed {
  /** The JSON of the state's log. */
  state(): Promise<string>;
  onLoaded(loaded: Loaded): void;
  /** `stateChanges` is the line that follows the report. */
  onReport(report: Report, stateChanges: string): void;
  /** Resolves when the handler may go on. It gets no new items until it has reported all earlier ones. */
  next(signal: AbortSignal, waitMs: number | undefined): Promise<Item[]>;
}

/**
 * Runs one instance of a script's handler until it fails or the signal aborts, and returns why it
 * ended. Returns undefined, without having run the script, if that defines no handler.
 */
export async function runInstance(
  runner: LightRunner,
  feed: Feed,
  { callMsMax, signal: outer }: { callMsMax: number; signal: AbortSignal },
): Promise<Failure | undefined> {
  const killer = new AbortController();
  const { signal } = killer;
  const onStop = (): void => killer.abort(outer.reason);
  const timeout = new Alarm(runner.clock);
  let [exchanges, unreported] = [0, 0];

  async function replyTo(sent: Buffer, waitMs: number | undefined): Promise<string> {
    if (++exchanges === 1) return feed.state();
    const end = sent.includes(NEWLINE) ? sent.indexOf(NEWLINE) : sent.length;
    const head: unknown = JSON.parse(sent.toString("utf8", 0, end));
    if (exchanges === 2) feed.onLoaded(head as Loaded);
    else {
      const report = checked(head as Report, unreported);
      unreported -= report.handled;
      feed.onReport(report, sent.toString("utf8", end + 1));
    }
    const items = await feed.next(signal, waitMs);
    unreported += items.length;
    return JSON.stringify(items);
  }

  const exchange: Exchange = async (sent, waitMs) => {
    timeout.clear();
    signal.throwIfAborted();
    const reply = await replyTo(Buffer.from(sent.buffer, sent.byteOffset, sent.length), waitMs);
    if (!signal.aborted) timeout.set(callMsMax, () => killer.abort(hung(callMsMax)));
    return reply;
  };

  outer.throwIfAborted();
  outer.addEventListener("abort", onStop);
  try {
    const ending = await runner.runHandler(exchange, signal);
    return ending ?? (exchanges > 0 ? EXITED : undefined);
  } catch (error) {
    return failureOf(error);
  } finally {
    outer.removeEventListener("abort", onStop);
    killer.abort();
    timeout.clear();
  }
}

const EXITED = failure(
  "NonZeroExit",
  "The handler exited, or awaited a promise that nothing can resolve",
  "A handler returns to end a call, and throws to fail it.",
);

function hung(callMsMax: number): RunError {
  return new RunError(
    "ExecutionTimeout",
    `The handler did not return within ${formatDuration(callMsMax)}`,
    "If a call needs longer, set Timeouts.ExecutionTimeout.",
  );
}

function checked(report: Report, unreported: number): Report {
  const { handled, emitted, failed } = report;
  const areInOrder = (list: [number, ...unknown[]][]): boolean =>
    list.every(
      (each, at) =>
        Number.isInteger(each[0]) &&
        each[0] >= (list[at - 1]?.[0] ?? 0) &&
        each[0] < handled &&
        typeof each[1] === "string" &&
        each[1].length <= BASE64_LENGTH_MAX,
    );
  const isCount = Number.isInteger(handled) && handled >= 0 && handled <= unreported;
  if (isCount && areInOrder(emitted) && areInOrder(failed)) return report;
  throw new RunError(
    "Trap",
    "The handler's runtime sent a report that is not valid",
    "The script must not replace built-in functions, such as JSON.stringify.",
  );
}
