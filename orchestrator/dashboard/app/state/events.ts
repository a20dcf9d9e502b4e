import { createParser } from "eventsource-parser";
import type { FleetEvent } from "../../../../core/api/fleet-event.ts";
import { send, textOf } from "./api.ts";
import { Cell } from "./cell.ts";
import { keepReading } from "./streams.ts";

/** The orchestrator writes more often than this, even when nothing happens. */
const SILENCE_MS_MAX = 45_000;

/** `anything` is for when events may have been missed, or a change has just been made from here. */
export const news: Cell<FleetEvent | "anything"> = new Cell<FleetEvent | "anything">("anything");
export const link: Cell<"Connecting" | "Live" | "Reconnecting"> = new Cell<
  "Connecting" | "Live" | "Reconnecting"
>("Connecting");

/** Not an EventSource, which can't send a token. Pages load anew after a break, so no place is kept. */
export function followEvents(): () => void {
  link.set("Connecting");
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
        onEvent: ({ event, data }) => news.set(event === "gap" ? "anything" : JSON.parse(data)),
      });
      let isFirst = true;
      for await (const piece of textOf(response)) {
        expectMore();
        if (isFirst) {
          isFirst = false;
          link.set("Live");
          news.set("anything");
        }
        parser.feed(piece);
      }
      return false;
    } finally {
      clearTimeout(timer);
      if (!stopped.aborted) link.set("Reconnecting");
    }
  });
}
