import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { Bench, fromRoot, jobRunner, show, timeEach, timeOf } from "./harness.mjs";

const { values: flags } = parseArgs({ options: { runtime: { type: "string", default: "node" } } });
const bench = new Bench(flags.runtime);

const GUESTS = [
  { name: "Small", file: "shell", argument: "echo Hello", jobs: 500 },
  { name: "JavaScript", file: "script", argument: "console.log('Hello')", jobs: 100 },
];

try {
  const { apiUrl } = await bench.startFleet();
  bench.showMachine();
  for (const { name, file, argument, jobs } of GUESTS) {
    const bytes = readFileSync(fromRoot(`test/guests/${file}.component.wasm`));
    const Source = { Type: "inline", Params: { URL: `data:;base64,${bytes.toString("base64")}` } };
    const Params = { EntryModule: { Source }, Parameters: [argument] };
    let job;
    const firstMs = await timeOf(async () => {
      job = await jobRunner(apiUrl, { Type: "wasm", Params }, "Hello\n")();
    });
    show(`${name} (${Math.round(bytes.length / 1000)} KB), the first`, `${Math.round(firstMs)} ms`);
    // As stored, the job names the component by its digest.
    const again = jobRunner(apiUrl, job.Tasks[0].Engine, "Hello\n");
    show(`${name}, cached, ${jobs} in a row`, await timeEach(jobs, again));
  }
} finally {
  await bench.close();
}
