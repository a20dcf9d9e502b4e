import type { Item } from "../../engines/handler-protocol.ts";
import type { InputDetails } from "../../streams/job-queues.ts";
import type { Entry, Message } from "../../streams/queue.ts";

export interface Tick {
  timeMs: number;
  /** The time of the tick after this one. */
  nextMs: number;
}

/** What one call of the handler is made for. */
export type Call = Entry<InputDetails> | Tick;

export function itemOf(call: Call): Item {
  return "message" in call ? messageItem(call.message) : [call.timeMs];
}

export function messageItem({ atMs, topic, payload }: Message<unknown>): Item {
  const text = payload.toString();
  const isPlain = !text.includes("\ufffd") && !text.startsWith("\ufeff");
  return isPlain ? [atMs, topic, text] : [atMs, topic, null, payload.toString("base64")];
}
