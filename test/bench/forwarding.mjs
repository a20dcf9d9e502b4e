// Measures how a backlog of a handler's output drains to an HTTP server, and the agent's memory. Linux only.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { Bench, callApi, peaksDuring, residentMiB, show, until } from "./harness.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    messages: { type: "string", default: "2000000" },
  },
});
const MESSAGES = Number(flags.messages);
const Code = `export function onTick(time, state, emit) {
  state.n ??= 0;
  const end = Math.min(state.n + 10000, ${MESSAGES});
  while (state.n < end) emit('{"n":' + state.n++ + ',"sensor":"boiler","value":' + Math.random() + "}");
}`;

const far = { isUp: false, lines: 0, outOfOrder: 0, firstMs: undefined, lastMs: undefined };
const server = createServer(async (request, response) => {
  const body = await text(request);
  if (!far.isUp) return response.writeHead(503).end();
  far.firstMs ??= performance.now();
  for (const line of body.slice(0, -1).split("\n"))
    if (!line.startsWith(`{"n":${far.lines++},`)) far.outOfOrder++;
  far.lastMs = performance.now();
  response.end();
});
await once(server.listen(0, "127.0.0.1"), "listening");

const bench = new Bench(flags.runtime);
try {
  const agentFlags = ["--allow-address", "127.0.0.1", "--queue-size", "10GiB"];
  const { apiUrl, agentPid } = await bench.startFleet(agentFlags);
  bench.showMachine();
  const Publisher = { Type: "http", Params: { URL: `http://127.0.0.1:${server.address().port}` } };
  const task = { Name: "main", Engine: { Type: "javascript", Params: { Code } }, Publisher };
  const job = { Name: "backlog", Type: "daemon", Trigger: { Every: "100ms" }, Tasks: [task] };
  await callApi(apiUrl, "POST", "jobs", job);

  /** Waits, and returns the most memory that the agent had in each quarter of that time. */
  async function memoryUntil(what, isDone) {
    const waiting = () => until(what, async () => isDone(), { timeoutMs: 3_600_000 });
    const { quarters } = await peaksDuring(() => residentMiB(agentPid, "RssAnon"), waiting);
    return `${quarters.join(", ")} MiB`;
  }
  const isQueued = async () =>
    (await callApi(apiUrl, "GET", "jobs/backlog/trigger")).Items[0]?.Queue?.Unsent === MESSAGES;
  show(`Agent while ${MESSAGES} queue up`, await memoryUntil("the backlog", isQueued));
  far.isUp = true;
  await until("the first batch", async () => far.lines > 0, { timeoutMs: 60_000 });
  show("Agent while they drain", await memoryUntil("the drain", () => far.lines >= MESSAGES));
  show("Drained", `${Math.round((1000 * MESSAGES) / (far.lastMs - far.firstMs))} a second`);
  show("Missing, repeated or out of order", String(far.outOfOrder));
} finally {
  await bench.close();
}
process.exit();
