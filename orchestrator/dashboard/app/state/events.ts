import { createParser } from "eventsource-parser";
import type { FleetEvent } from "../../../../core/api/fleet-event.ts";
import { send, textOf } from "./api.ts";
import { Cell } from "./cell.ts";
import { keepReading } from "./streams.ts";

/** A longer silence means a dead connection, because the orchestrator sends keepalives more often. */
const SILENCE_MS_MAX = 45_000;

/** `refresh` reloads every view, after events may have been missed or this page has made a change. */
type Update = FleetEvent | "refresh";
type Status = "Connecting" | "Live" | "Reconnecting";

export const fleetEvents: Cell<Update> = new Cell<Update>("refresh");
export const connection: Cell<Status> = new Cell<Status>("Connecting");

/** EventSource can't send a token, so this uses fetch. Pages reload after a reconnect, and don't resume. */
export function followEvents(): () => void {
  connection.set("Connecting");
  return keepReading(async (stopped) => {
    const silence = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    const expectMore = (): void => {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), SILENCE_MS_MAX);
    };
    try {
      expectMore();
      const response = await send("events", { signal: AbortSignal.any([stopped, silence.signal]) });
      const parser = createParser({
        onEvent: ({ event, data }) =>
          fleetEvents.set(event === "gap" ? "refresh" : JSON.parse(data)),
      });
      let isFirst = true;
      for await (const piece of textOf(response)) {
        expectMore();
        if (isFirst) {
          isFirst = false;
          connection.set("Live");
          fleetEvents.set("refresh");
        }
        parser.feed(piece);
      }
      return false;
    } finally {
      clearTimeout(timer);
      if (!stopped.aborted) connection.set("Reconnecting");
    }
  });
}
