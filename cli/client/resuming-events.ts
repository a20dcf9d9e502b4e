import type { IncomingMessage } from "node:http";
import type { EventSourceMessage } from "eventsource-parser";
import type { FleetEvent } from "../../core/api/fleet-event.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { OUTAGE_BACKOFF, retryStream } from "./retry.ts";

/** The orchestrator writes more often than this, even when nothing happens. */
const SILENCE_MS_MAX = 60_000;

export type StreamItem =
  { type: "event"; id: string; event: FleetEvent } | { type: "open" | "gap" | "lost" };

export function resumingEvents(
  request: (after: string | undefined) => Promise<IncomingMessage>,
): AsyncGenerator<StreamItem> {
  let lastId: string | undefined;
  return retryStream<StreamItem>(
    {
      backoff: OUTAGE_BACKOFF,
      // If the stream has never opened, a wrong address is more likely than an outage.
      shouldRetry: (error) =>
        lastId !== undefined && (!(error instanceof DunlinError) || error.retryable),
      outageNotice: () => ({ type: "lost" }),
    },
    async function* (madeProgress) {
      const response = await request(lastId);
      response.setTimeout(SILENCE_MS_MAX, () => response.destroy());
      let isOpen = false;
      for await (const { id, event, data } of messagesIn(response)) {
        if (id === undefined) continue;
        lastId = id;
        madeProgress();
        if (!isOpen) yield { type: "open" };
        isOpen = true;
        if (event === "gap") yield { type: "gap" };
        else if (event) yield { type: "event", id, event: JSON.parse(data) as FleetEvent };
      }
      throw new DunlinError("ServiceUnavailable", "The event stream ended", "Check the address.");
    },
  );
}

async function* messagesIn(response: IncomingMessage): AsyncGenerator<EventSourceMessage> {
  const { createParser } = await import("eventsource-parser");
  const messages: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (message) => messages.push(message) });
  for await (const chunk of response.setEncoding("utf8")) {
    // The parser drops a message without data, but the orchestrator sends its position as a bare ID.
    // An empty data line after each line keeps those messages, and only adds whitespace to the JSON.
    parser.feed(chunk.replaceAll("\n", "\ndata:\n"));
    yield* messages.splice(0);
  }
}
