import type { IncomingMessage } from "node:http";
import type { FleetEvent } from "../../core/api/fleet-event.ts";
import { backoffMs } from "../../core/base/backoff.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import { OUTAGE_BACKOFF } from "./connection.ts";

/** The orchestrator writes more often than this, even when nothing happens. */
const SILENCE_MS_MAX = 60_000;

export type StreamItem =
  { type: "event"; id: string; event: FleetEvent } | { type: "open" | "gap" | "lost" };

export async function* resumingEvents(
  request: (after: string | undefined) => Promise<IncomingMessage>,
): AsyncGenerator<StreamItem> {
  let lastId: string | undefined;
  for (let failures = 1; ; failures++) {
    try {
      const response = await request(lastId);
      response.setTimeout(SILENCE_MS_MAX, () => response.destroy());
      let isOpen = false;
      for await (const { id = "", event, data = "" } of messagesIn(response)) {
        [lastId, failures] = [id, 1];
        if (!isOpen) yield { type: "open" };
        isOpen = true;
        if (event === "gap") yield { type: "gap" };
        else if (event) yield { type: "event", id, event: JSON.parse(data) as FleetEvent };
      }
    } catch (error) {
      // What was never reached is more likely a wrong address than an outage.
      if (lastId === undefined || (error instanceof DunlinError && !error.retryable)) throw error;
    }
    if (failures === 1) yield { type: "lost" };
    await sleep(systemClock, backoffMs(OUTAGE_BACKOFF, failures));
  }
}

/** Only as the orchestrator writes them: each field once, on one line. */
async function* messagesIn(
  response: IncomingMessage,
): AsyncGenerator<Partial<Record<"id" | "event" | "data", string>>> {
  let rest = "";
  for await (const chunk of response.setEncoding("utf8")) {
    const messages = (rest + chunk).split("\n\n");
    rest = messages.pop() ?? "";
    for (const message of messages)
      yield Object.fromEntries(message.split("\n").map((line) => line.split(/: (.*)/s, 2)));
  }
}
