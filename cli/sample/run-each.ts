import { STDIN_BYTES_MAX } from "../../agent/engines/engine.ts";
import { batchRulesOf, messageInput } from "../../agent/triggers/message-trigger.ts";
import { parseDuration } from "../../core/base/duration.ts";
import type { SampleMessage } from "./read-sample.ts";
import type { SampleRun } from "./sample-run.ts";

interface Batch {
  messages: [SampleMessage, ...SampleMessage[]];
  bytes: number;
  /** When it runs. */
  atMs: number;
}

/** Runs a module, or a script that is no handler, once for each message or each batch. */
export async function runEach(run: SampleRun): Promise<void> {
  const { runner, trigger, time, signal } = run;
  for (const { messages, atMs } of batchesOf(run)) {
    const [{ topic, place }] = messages;
    time.nowMs = atMs;
    const firing = messageInput(trigger, topic, messages);
    const { stdout, failure } = await runner.run([firing], signal, () => {});
    signal.throwIfAborted();
    const others = messages.length > 1 ? ` and ${messages.length - 1} more` : "";
    if (failure) run.onFailure(place + others, failure.message);
    else if (stdout) run.onOutput({ payload: stdout, topic });
  }
}

/** A batch runs when it is full, or when its first message has waited for `Wait`. */
function batchesOf({ messages, trigger }: SampleRun): Batch[] {
  const { Batch, sizeMax, groupOf } = batchRulesOf(trigger);
  const waitMs = Batch ? parseDuration(Batch.Wait) : 0;
  const batches: Batch[] = [];
  const latest = new Map<string, Batch>();
  for (const message of messages) {
    const { topic, atMs, payload } = message;
    const bytes = payload.length + 1;
    let batch = latest.get(groupOf(topic));
    if (batch && batch.bytes + bytes > STDIN_BYTES_MAX) batch.atMs = Math.min(batch.atMs, atMs);
    if (batch && batch.atMs > atMs) batch.messages.push(message);
    else {
      batch = { messages: [message], bytes: 0, atMs: atMs + waitMs };
      batches.push(batch);
      latest.set(groupOf(topic), batch);
    }
    batch.bytes += bytes;
    if (batch.messages.length >= sizeMax) batch.atMs = atMs;
  }
  return batches.sort((a, b) => a.atMs - b.atMs);
}
