import { parseDuration } from "../../core/base/duration.ts";
import { MiB } from "../../core/base/units.ts";
import type { Batching, StreamTrigger } from "../../core/model/trigger.ts";
import type { Cancel } from "../../core/platform/clock.ts";
import { abortable } from "../../core/platform/promises.ts";
import { STDIN_BYTES_MAX } from "../engines/engine.ts";
import type { InputDetails } from "../streams/job-queues.ts";
import type { Entry } from "../streams/queue.ts";
import type { Stream } from "../streams/stream.ts";
import type { Firing, RunEnd, TriggerContext } from "./firing.ts";

const BACKLOG_BYTES_MAX = 16 * MiB;
const FILE_BACKLOG = 1000;
/** While runs are quick, more and more of them go to the engine together. */
const SERIES = { runsMax: 256, quickMs: 100 };
const NEWLINE = Buffer.from("\n");

/** The messages of one topic that go to one run. */
interface Batch {
  topic: string;
  entries: Entry<InputDetails>[];
  /** The size of the run's standard input. */
  bytes: number;
  cancelWait?: Cancel;
}

interface BatchRules {
  Batch: Batching | undefined;
  Backlog: number;
  sizeMax: number;
  /** Messages share a batch only if this is the same for their topics. */
  groupOf(topic: string): string;
}

export function batchRulesOf({ MQTT, File }: Pick<StreamTrigger, "MQTT" | "File">): BatchRules {
  const { Batch } = MQTT ?? File ?? {};
  const size = Batch?.Size ?? 1;
  const Backlog = MQTT?.Backlog ?? Math.max(FILE_BACKLOG, size);
  // Each whole file has a topic of its own, so their paths are gathered together.
  const groupOf = (topic: string): string => (File?.Each === "file" ? "" : topic);
  return { Batch, Backlog, sizeMax: Math.min(size, Backlog), groupOf };
}

/** What a run is given of one message, or of a batch. */
export function messageInput(
  { MQTT, File }: Pick<StreamTrigger, "MQTT" | "File">,
  topic: string,
  messages: { payload: Buffer }[],
): Firing {
  const stdin = (MQTT ?? File)?.Batch
    ? Buffer.concat(messages.flatMap(({ payload }) => [payload, NEWLINE]))
    : messages[0]?.payload;
  const count = String(messages.length);
  const env: Record<string, string> = File
    ? { FILE_PATH: topic, FILE_MESSAGES: count }
    : { MQTT_TOPIC: topic, MQTT_MESSAGES: count };
  return { topic, stdin, env };
}

/** Fires for each message in the job's input queue, or for each batch of them. */
export async function watchQueue(
  { MQTT, File, Concurrency }: StreamTrigger,
  stream: Stream,
  version: number,
  context: TriggerContext,
): Promise<never> {
  const { clock, signal } = context;
  const { input } = stream.queues;
  /** `gathering` and `ready` hold their batches oldest first. */
  const gathering = new Map<string, Batch>();
  const ready: Batch[] = [];
  const running = new Set<Promise<void>>();
  /** What the batches in `gathering` hold. */
  const held = { messages: 0, bytes: 0 };
  const { Batch, Backlog, sizeMax, groupOf } = batchRulesOf({ MQTT, File });
  let seriesSize = 1;
  const heldBytesOf = ({ topic, entries, bytes }: Batch): number =>
    bytes + topic.length * entries.length;

  function startRuns(): void {
    while (!signal.aborted && running.size < Concurrency) {
      const series = takeSeries();
      if (series.length === 0) return;
      const startedMs = clock.monotonicMs();
      const run = context.fire(series.map(firingOf), signal).then((used) => {
        const isQuick = used === series.length && clock.monotonicMs() - startedMs < SERIES.quickMs;
        seriesSize = isQuick ? Math.max(seriesSize, Math.min(2 * used, SERIES.runsMax)) : used || 1;
        ready.unshift(...series.slice(used));
        running.delete(run);
        startRuns();
      });
      running.add(run);
    }
  }

  /** Takes the next batches. It leaves their share of the waiting messages to the other runs. */
  function takeSeries(): Batch[] {
    const sizeMax = Math.min(seriesSize, Math.ceil(input.totals.messages / Concurrency), Backlog);
    let [size, bytes] = [0, 0];
    while (size < sizeMax) {
      const batch = ready[size];
      if (batch) {
        bytes += batch.bytes;
        if (size > 0 && bytes > STDIN_BYTES_MAX) break;
        size++;
        continue;
      }
      const entry = input.take();
      if (!entry) break;
      gather(entry);
    }
    return ready.splice(0, size);
  }

  function gather(entry: Entry<InputDetails>): void {
    const { payload } = entry.message;
    const topic = groupOf(entry.message.topic);
    const bytes = payload.length + (Batch ? NEWLINE.length : 0);
    const earlier = gathering.get(topic);
    if (earlier && earlier.bytes + bytes > STDIN_BYTES_MAX) release(earlier);
    const batch = gathering.get(topic) ?? { topic, entries: [], bytes: 0 };
    gathering.set(topic, batch);
    batch.entries.push(entry);
    batch.bytes += bytes;
    held.messages++;
    held.bytes += bytes + topic.length;
    if (!Batch || batch.entries.length >= sizeMax) release(batch);
    else
      batch.cancelWait ??= clock.after(parseDuration(Batch.Wait), () => {
        release(batch);
        startRuns();
      });
    // Batches of many topics can fill the backlog. Then the oldest runs early.
    const [oldest] = gathering.values();
    if (oldest && (held.messages > Backlog || held.bytes > BACKLOG_BYTES_MAX)) release(oldest);
  }

  function release(batch: Batch): void {
    gathering.delete(batch.topic);
    batch.cancelWait?.();
    held.messages -= batch.entries.length;
    held.bytes -= heldBytesOf(batch);
    ready.push(batch);
  }

  function firingOf({ entries }: Batch): Firing {
    const messages = entries.map(({ message }) => message);
    return {
      ...messageInput({ MQTT, File }, messages[0]?.topic ?? "", messages),
      isReplay: messages.some(({ details }) => details?.isReplay),
      onEnd: (end: RunEnd) => finish(entries, end),
    };
  }

  /** Removes the messages from the input queue, in the same commit as the run's output or failure. */
  function finish(entries: Entry<InputDetails>[], { failure }: RunEnd): (() => void) | undefined {
    for (const entry of entries) {
      input.finish(entry);
      if (failure) stream.setAside(entry.message, { version, reason: failure.message });
    }
    if (failure) return undefined;
    const callbacks = entries.map(({ message }) => message.onHandled);
    return () => {
      for (const onHandled of callbacks) onHandled?.();
    };
  }

  stream.readers.add(startRuns);
  startRuns();
  try {
    return await abortable(new Promise<never>(() => {}), signal);
  } finally {
    stream.readers.delete(startRuns);
    for (const { cancelWait } of gathering.values()) cancelWait?.();
    await Promise.all(running);
    // The messages of runs that were stopped go to the next execution.
    input.rewind();
  }
}
