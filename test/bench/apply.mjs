// `dunlin apply` on a folder of daemons, each with its own script and config file.
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { Bench, COMMAND, processorSeconds, show, timeOf } from "./harness.mjs";

const { values: flags } = parseArgs({ options: { jobs: { type: "string", default: "200" } } });
const JOBS = Number(flags.jobs);
const bench = new Bench("node");

const jobText = (name, Engine) => `Name: ${name}
Type: daemon
Constraints: [site=${name}]
Tasks:
  - Name: main
    Engine: ${Engine}
    InputSources:
      - { Source: { Type: inline, Params: { File: ${name}.conf } }, Target: /app.conf }
`;

/** The processor time of this process with the commands that have ended, and of the orchestrator. */
function usedSeconds({ pid }) {
  return [processorSeconds(process.pid), processorSeconds(pid)];
}

function writeFolder(kind, engineOf) {
  const folder = join(bench.directory, kind);
  mkdirSync(folder);
  const write = (name, content) => writeFileSync(join(folder, name), content);
  write("set.yaml", `Type: apply-set\nName: ${kind}\n`);
  for (let index = 0; index < JOBS; index++) {
    const name = `${kind}-${index}`;
    write(`${name}.yaml`, jobText(name, engineOf(name)));
    write(`${name}.ts`, `const name: string = "${name}";\nconsole.log(name);\n`);
    write(`${name}.conf`, `name = ${name}\n`.repeat(250));
  }
  return { folder, write };
}

try {
  bench.showMachine();
  const { apiUrl, orchestrator } = await bench.startFleet();
  for (const [kind, engineOf] of Object.entries({
    module: () => '{ Type: wasm, Params: { EntryModule: "builtin:copy" } }',
    script: (name) => `{ Type: javascript, Params: { File: ${name}.ts } }`,
  })) {
    const { folder, write } = writeFolder(kind, engineOf);
    const measure = async (title, summary) => {
      const before = usedSeconds(orchestrator);
      const ms = await timeOf(async () => {
        const args = [COMMAND, "apply", folder, "--prune", "--api", apiUrl];
        const child = bench.spawn(process.execPath, args);
        const [printed] = await Promise.all([text(child.stdout), once(child, "exit")]);
        if (!printed.endsWith(`${summary}\n`)) throw new Error(`apply printed ${printed}`);
      });
      const [own, served] = usedSeconds(orchestrator).map((now, at) =>
        (now - before[at]).toFixed(1),
      );
      const processor = `processor: command ${own} s, orchestrator ${served} s`;
      show(`  ${title}`, `${(ms / 1000).toFixed(1)} s (${processor})`);
    };
    console.log(`${JOBS} jobs, each with a ${kind}`);
    await measure("The first apply", `${JOBS} created.`);
    await measure("The second apply", `${JOBS} unchanged.`);
    write(`${kind}-0.conf`, "changed\n");
    await measure("With one changed file", `1 updated, ${JOBS - 1} unchanged.`);
  }
} finally {
  await bench.close();
}
