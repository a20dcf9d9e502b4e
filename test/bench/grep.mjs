// Times the ready-made modules as whole jobs, beside the GNU programs. It needs Linux.
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs, promisify } from "node:util";
import { Bench, fromRoot, inline, processorSeconds, show, timesOf } from "./harness.mjs";
import { localInput, stopwatchFor } from "./stopwatch.mjs";
import { Inputs } from "./text-inputs.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    seed: { type: "string", default: "1" },
    only: { type: "string", default: "" },
  },
});
const FILE_BYTES = 217_000_000;
const ROUNDS = 3;

const inputs = new Inputs(Number(flags.seed));
const { words } = inputs;
const longWords = words.filter(({ length }) => length > 6);
const [common, rare] = [words.find(({ length }) => length > 4), longWords.at(-1)];
const each = (patterns) => patterns.flatMap((pattern) => ["-e", pattern]);

const SEARCHES = [
  ["A rare word", "log", rare],
  ["A rare word in capitals", "log", "ERROR"],
  ["A long phrase that is absent", "log", "connection reset by the other side"],
  ["Text with a common start", "log", "status=503"],
  ["A word on 8% of lines", "log", "WARN"],
  ["The same, with line numbers", "log", "-n", "WARN"],
  ["A count of most lines", "log", "-c", "INFO"],
  ["A count of one letter", "log", "-c", "e"],
  ["Ignoring case", "log", "-i", "error"],
  ["A whole word", "log", "-w", common],
  ["Inverted", "log", "-v", "INFO"],
  ["Inverted and counted", "log", "-vc", "ERROR"],
  ["3 patterns", "log", ...each(["ERROR", "status=503", rare])],
  ["30 patterns, ignoring case", "log", "-ci", ...each(longWords.slice(-30))],
  ["1,000 patterns", "log", "-cF", "-e", longWords.slice(-1000).join("\n")],
  ["An expression with a rare word", "log", "ERROR.*took=[0-9]{4}ms"],
  ["An expression with classes", "log", "-c", "[0-9]+\\.25[0-5]\\.[0-9]+ "],
  ["An expression with no text", "log", "-c", "[a-f]{5}[^a-z]"],
  ["Anchored", "log", "-c", "^2026-03-07T0[0-3]"],
  ["Short lines, a rare word", "short", "-n", rare],
  ["Short lines, a count", "short", "-c", "e"],
  ["Lines of 1 MB", "long", "-c", "status=500"],
  ["One line, an expression", "single", "-c", "took=[0-9]+s"],
  ["10,000 files of 4 KB", "tree", "-h", "ERROR.*status=404"],
];

const bench = new Bench(flags.runtime);
const SourcePath = join(bench.directory, "in");
const run = promisify(execFile);
const unbroken = () => inputs.logLine().replace("\n", " ");
const FILES = {
  log: (path) => inputs.write(path, FILE_BYTES, inputs.logLine),
  short: (path) => inputs.write(path, FILE_BYTES, () => `${inputs.word()}\n`),
  long: (path) =>
    inputs.write(path, FILE_BYTES, () => `${Array.from({ length: 10_000 }, unbroken).join("")}\n`),
  single: (path) => inputs.write(path, FILE_BYTES, unbroken),
  tree: (path) => inputs.writeTree(path, 10_000, 80),
  csv: (path) => inputs.write(path, 100_000_000, inputs.csvRow, "time,sensor,value\n"),
};

/** The shortest of a few runs, and their mean processor time. */
async function measure(seconds, work) {
  const before = seconds();
  const ms = Math.min(...(await timesOf(ROUNDS, work)));
  return { ms, processorMs: ((seconds() - before) * 1000) / ROUNDS };
}

try {
  bench.showMachine();
  mkdirSync(SourcePath);
  const allowed = ["--allow-path", `${SourcePath}:rw`];
  const fleet = stopwatchFor(bench, await bench.startFleet(allowed), flags.runtime);
  const InputSources = [localInput(SourcePath, { ReadWrite: true })];
  const runJob = async (module, args) =>
    (await fleet.runJob(module, args, { InputSources })).Executions.Items.at(-1).RunOutput;

  let current;
  /** The peer's output goes to a file, as a job's does. */
  async function compare(name, file, module, args, peer) {
    if (!new RegExp(flags.only).test(name)) return;
    if (current !== file) {
      if (current) rmSync(join(SourcePath, current), { recursive: true });
      FILES[file](join(SourcePath, file));
      current = file;
    }
    const output = join(bench.directory, "output");
    const options = { cwd: SourcePath, env: { PATH: process.env.PATH, LC_ALL: "C" } };
    const script = ["-c", '"$@" > "$0" || [ $? = 1 ]', output, ...peer];
    const theirs = await measure(
      () => processorSeconds(process.pid),
      () => run("sh", script, options),
    );
    const { Stdout, StdoutTruncated } = await runJob(module, args);
    if (["grep", "tail"].includes(peer[0])) {
      const expected = readFileSync(output, "utf8");
      // The peer reads a directory in another order.
      const sorted = (text) => text.split("\n").sort().join("\n");
      if (StdoutTruncated ? !expected.startsWith(Stdout) : sorted(Stdout) !== sorted(expected))
        throw new Error(`${name}: the output differs from that of ${peer[0]}`);
    }
    const ours = await measure(fleet.seconds, () => runJob(module, args));
    const cell = (key) =>
      `${ours[key].toFixed(0)} ms, ${(ours[key] / theirs[key]).toFixed(1)} × ${theirs[key].toFixed(0)}`;
    show(`${name} (${peer[0]})`, `${cell("ms").padEnd(26)}processor ${cell("processorMs")}`);
  }

  for (const [name, file, ...args] of SEARCHES) {
    const syntax = args.includes("-cF") ? "-ra" : "-raE";
    await compare(
      name,
      file,
      "builtin:grep",
      [...args, `/in/${file}`],
      ["grep", syntax, ...args, file],
    );
  }
  for (const count of ["10", "100000"]) {
    const args = ["-n", count];
    await compare(
      `The last ${count} lines`,
      "log",
      "builtin:tail",
      [...args, "/in/log"],
      ["tail", ...args, "log"],
    );
  }
  await compare(
    "A copy of 217 MB",
    "log",
    "builtin:copy",
    ["/in/log", "/in/copy"],
    ["cp", "log", "copy"],
  );
  const summarise = inline(readFileSync(fromRoot("wasm-examples/summarise/summarise.wasm")));
  const program = "{ n[$2]++; sum[$2] += $3 } END { for (s in n) print s, n[s], sum[s] / n[s] }";
  await compare(
    "summarise on 100 MB",
    "csv",
    { Source: summarise },
    ["/in/csv"],
    ["awk", "-F,", program, "csv"],
  );
} finally {
  await bench.close();
}
