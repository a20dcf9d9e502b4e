import * as timers from "node:timers/promises";
import { showAll } from "./lib/show.mjs";

const order = [];
await new Promise((resolve) =>
  setImmediate(() => {
    setTimeout(resolve, 30);
    setTimeout((word) => order.push(word), 30, "after");
    setTimeout(() => {
      order.push("first timer");
      Promise.resolve().then(() => order.push("its promise"));
      process.nextTick(() => order.push("its tick"));
    });
    setTimeout(() => order.push("second timer"), 1);
    clearTimeout(setTimeout(() => order.push("cleared")));
    queueMicrotask(() => {
      process.nextTick(() => order.push("tick from a microtask"));
      queueMicrotask(() => order.push("nested microtask"));
    });
    process.nextTick((word) => order.push(word), "tick");
  }),
);
await new Promise((resolve) =>
  setTimeout(() => {
    setTimeout(resolve);
    setImmediate(() => order.push("immediate before timer"));
    clearImmediate(setImmediate(() => order.push("cleared")));
    // The timer is overdue by the end of this callback, and still comes second.
    for (const endMs = Date.now() + 5; Date.now() < endMs; );
  }, 5),
);
console.log(order);

let ticks = 0;
const interval = setInterval(() => {
  console.log("interval", ++ticks);
  if (ticks === 3) clearInterval(interval);
}, 1);
while (ticks < 3) await timers.setTimeout(1);
console.log(
  setTimeout(() => console.log("never"), 60_000)
    .unref()
    .hasRef(),
);
void timers.setTimeout(60_000, 0, { ref: false });

await showAll(
  () => timers.setTimeout(1, "value"),
  () => timers.setImmediate("now"),
  () => timers.setTimeout(60_000, 0, { signal: AbortSignal.timeout(2) }),
  () => timers.setTimeout(1, 0, { signal: AbortSignal.any([AbortSignal.abort()]) }),
  async () => {
    const values = [];
    for await (const value of timers.setInterval(1, "x")) if (values.push(value) === 2) break;
    return values;
  },
  // @ts-expect-error
  () => setTimeout("code"),
);
