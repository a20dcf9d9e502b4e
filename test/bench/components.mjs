// Components as commands and as HTTP handlers. wasm-examples/build-native.sh builds the Rust one.
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { Bench, fromRoot, inline, jobRunner, show, timeEach, timeOf } from "./harness.mjs";
import { timeService } from "./http-service.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    only: { type: "string", default: "commands,javascript,rust" },
    // Divides the number of requests, for a slow machine.
    fewer: { type: "string", default: "1" },
  },
});
const bench = new Bench(flags.runtime);

const GUESTS = [
  { name: "Small", file: "shell", argument: "echo Hello", jobs: 500 },
  { name: "JavaScript", file: "script", argument: "console.log('Hello')", jobs: 100 },
];

async function commands({ apiUrl }) {
  for (const { name, file, argument, jobs } of GUESTS) {
    const bytes = readFileSync(fromRoot(`test/guests/${file}.component.wasm`));
    const Params = { EntryModule: { Source: inline(bytes) }, Parameters: [argument] };
    let job;
    const firstMs = await timeOf(async () => {
      job = await jobRunner(apiUrl, { Type: "wasm", Params }, "Hello\n")();
    });
    show(`${name} (${Math.round(bytes.length / 1000)} KB), the first`, `${Math.round(firstMs)} ms`);
    // As stored, the job names the component by its digest.
    const again = jobRunner(apiUrl, job.Tasks[0].Engine, "Hello\n");
    show(`${name}, cached, ${jobs} in a row`, await timeEach(jobs, again));
  }
}

const handler = (name, example, count) => (fleet) => {
  const bytes = readFileSync(fromRoot(`wasm-examples/components/${example}/${example}.wasm`));
  return timeService(fleet, {
    name,
    Engine: { Type: "wasm", Params: { EntryModule: { Source: inline(bytes) } } },
    count: count / Number(flags.fewer),
    body: "20, 23",
    answer: '{"count":2,"mean":21.5}',
  });
};

const PARTS = {
  commands,
  javascript: handler("JavaScript handler", "service", 6000),
  rust: handler("Rust handler", "rust-service", 30_000),
};

try {
  const fleet = await bench.startFleet(["--allow-network", "all"]);
  bench.showMachine();
  for (const part of flags.only.split(",")) await PARTS[part](fleet);
} finally {
  await bench.close();
}
