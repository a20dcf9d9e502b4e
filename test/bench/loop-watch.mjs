// Loaded into an orchestrator. Between a request for /start and one for /stop, it records the longest
// turn of the event loop: as elapsed time, and as the thread's processor time, which load inflates less.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

const port = process.env.LOOP_WATCH_PORT;
// Workers and child processes load this file too, and must not listen.
delete process.env.LOOP_WATCH_PORT;

const read = () => ({
  elapsedMs: performance.now(),
  processorMs: Number.parseInt(readFileSync("/proc/thread-self/schedstat", "utf8"), 10) / 1e6,
});
let [timer, last, longest] = [];

function endTurn() {
  const now = read();
  for (const kind in now) longest[kind] = Math.max(longest[kind], now[kind] - last[kind]);
  last = now;
}

function answer({ url }, response) {
  clearInterval(timer);
  if (url === "/start") {
    [last, longest] = [read(), { elapsedMs: 0, processorMs: 0 }];
    timer = setInterval(endTurn, 1);
  } else endTurn();
  response.end(JSON.stringify(longest));
}

if (port) createServer(answer).listen(port, "127.0.0.1").unref();
