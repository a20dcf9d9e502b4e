// Runs the simulation's storm for many seeds: `npm run simulate -- [--first N] [--seeds N]`, or `--seed N`.
// With `--sharing` it is the storm of queues, preemption and gangs, with `--streams` that of MQTT triggers,
// with `--handlers` that of handlers with state, and with `--workflows` that of workflows.
import { register } from "node:module";
import { parseArgs } from "node:util";

const PROGRESS_EVERY = 500;

function wholeNumber(text) {
  if (/^\d+$/.test(text)) return Number(text);
  console.error(`Expected a whole number, and got "${text}".`);
  process.exit(2);
}

const { values } = parseArgs({
  options: {
    first: { type: "string", default: "0" },
    seeds: { type: "string", default: "10000" },
    seed: { type: "string" },
    sharing: { type: "boolean" },
    handlers: { type: "boolean" },
    streams: { type: "boolean" },
    workflows: { type: "boolean" },
  },
});
const first = wholeNumber(values.seed ?? values.first);
const count = values.seed === undefined ? wholeNumber(values.seeds) : 1;

register("./simulate-hooks.mjs", import.meta.url);
const storms = {
  sharing: async () => (await import("../test/simulation/sharing-storm.ts")).runSharingStorm,
  streams: async () => (await import("../test/simulation/stream-storm.ts")).runStreamStorm,
  handlers: async () => (await import("../test/simulation/handler-storm.ts")).runHandlerStorm,
  workflows: async () => (await import("../test/simulation/workflow-storm.ts")).runWorkflowStorm,
  usual: async () => (await import("../test/simulation/storm.ts")).runStorm,
};
const kind = ["sharing", "streams", "handlers", "workflows"].find((flag) => values[flag]);
const runStorm = await storms[kind ?? "usual"]();

const failed = new Set();
let seed = first;
function fail(error) {
  failed.add(seed);
  console.log(`Seed ${seed}: ${count === 1 ? error.stack : error.message}`);
}
process.on("uncaughtException", fail);

for (let done = 1; done <= count; done++, seed++) {
  await runStorm(seed).catch(fail);
  if (done % PROGRESS_EVERY === 0 || done === count)
    console.log(
      `${done - failed.size} of ${done} seeds passed, in ${Math.round(process.uptime())} s`,
    );
}
if (failed.size > 0) {
  const seeds = [...failed];
  console.log(`Failed: ${seeds.join(" ")}`);
  const flags = `${kind ? `--${kind} ` : ""}--seed ${seeds[0]}`;
  console.log(`Replay one, with logs: TEST_LOG_LEVEL=info npm run simulate -- ${flags}`);
  process.exitCode = 1;
}
