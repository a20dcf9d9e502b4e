import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { createProgram } from "../../cli/program/program.ts";
import { applyFallback } from "../../cli/settings/apply-settings.ts";
import { Document } from "../../core/jobfile/document.ts";
import { readApplySetName, readQueue } from "../../core/jobfile/schema/definition-schema.ts";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { fromRoot, scratch } from "../support/environment.ts";
import { blocksOf, linesOf, PAGES, textOf } from "../support/manual.ts";
import { compiled } from "../support/typed-project.ts";

const TASK_FIELDS = ["Engine", "InputSources", "Network", "HealthCheck", "Devices", "Resources"];

const blocksIn = (...languages) =>
  PAGES.flatMap((page) =>
    blocksOf(page)
      .filter(({ language }) => languages.includes(language))
      .map(({ text }) => ({ page, text })),
  );
const OTHER_READERS = { queue: readQueue, "apply-set": readApplySetName };
const otherReaderOf = ({ text }) => OTHER_READERS[parse(text)?.Type];
const yaml = blocksIn("yaml").filter((block) => parse(block.text) && !otherReaderOf(block));
const isSettings = ({ text }) => /^[a-z]/.test(Object.keys(parse(text))[0]);
const readJob = (text) => Document.onlyIn(Buffer.from(text), "").read(readSubmission);

/** A page may show only some fields of a job, or of its task. */
function wholeJob(text) {
  const shown = parse(text);
  if (shown.Tasks || shown.Steps) return text;
  const Engine =
    shown.Devices || shown.Network?.Type === "Bridge"
      ? { Type: "docker", Params: { Image: "busybox" } }
      : { Type: "wasm", Params: { EntryModule: "builtin:copy" } };
  const task = { Name: "main", Engine };
  if (!TASK_FIELDS.includes(Object.keys(shown)[0]))
    return JSON.stringify({ Type: "batch", Tasks: [task], ...shown });
  return JSON.stringify({
    Type: shown.HealthCheck ? "service" : "batch",
    Tasks: [{ ...task, ...shown }],
  });
}

test.for(yaml.filter((block) => !isSettings(block)))("a job in $page is valid", ({ text }) => {
  expect(readJob(wholeJob(text)).warnings).toEqual([]);
});

test.for(blocksIn("yaml").filter(otherReaderOf))("a queue or a set in $page is valid", (block) => {
  expect(() => Document.onlyIn(block.text).read(otherReaderOf(block))).not.toThrow();
});

const examples = ["wasm-examples", "gang-examples"].flatMap((folder) =>
  readdirSync(fromRoot(folder), { recursive: true })
    .filter((name) => /(?<!environment)\.yaml$/.test(name) && !name.includes("node_modules"))
    .map((name) => join(folder, name)),
);

test.for(examples)("%s is valid", (path) => {
  expect(readJob(readFileSync(fromRoot(path), "utf8")).warnings).toEqual([]);
});

test("the exported types accept every job of the pages and the examples, and no mistake", async () => {
  const shown = [
    ...yaml.filter((block) => !isSettings(block)).map(({ text }) => wholeJob(text)),
    ...examples.map((path) => readFileSync(fromRoot(path), "utf8")),
    wholeJob("Constraints: [site=oslo, {Key: cores, Operator: gt, Values: [2]}]"),
    wholeJob("Update: {MaxParallel: 5}\nLabels: {version: 2}"),
  ];
  const mistakes = ["Constraints: site=oslo", "Constraints: [{Key: a, Operator: is}]", "Cuont: 1"];
  const declare = (text) => `check(${JSON.stringify(parse(text))});`;
  const source = [
    'import type { JobInput, WorkflowInput } from "dunlin";',
    "declare function check(job: JobInput | WorkflowInput): void;",
    ...shown.map(declare),
    ...mistakes.map((text) => `// @ts-expect-error\n${declare(wholeJob(text))}`),
  ];
  expect(shown.length).toBeGreaterThan(20);
  expect((await compiled(source.join("\n"))).errors).toBe("");
});

test.for(yaml.filter(isSettings))("the agent takes the settings in $page", async ({ text }) => {
  const program = createProgram();
  const agent = program.commands.find((command) => command.name() === "agent");
  const path = join(scratch(), "settings.yaml");
  writeFileSync(path, text);
  await applyFallback(() => program, agent, path);
  const given = Object.keys(agent.opts()).filter(
    (key) => agent.getOptionValueSource(key) === "config",
  );
  expect(given).toHaveLength(Object.keys(parse(text)).length);
});

/** The words of a command line that name no command or flag. */
function unknownIn(program, line) {
  let command = program;
  const words = line
    .replace(/'.*?'|".*?"/g, "TEXT")
    .split(/ (?:--|#|\||>|&&) /)[0]
    .split(/\s+/);
  const subcommand = () => command.commands.find((each) => each.name() === words[0]);
  for (; subcommand(); words.shift()) command = subcommand();
  if (command === program || (command.commands.length > 0 && command.options.length === 0))
    return words.slice(0, 1).filter((word) => /^[a-z]/.test(word));
  const flags = ["--help", ...command.options.flatMap(({ short, long }) => [short, long])];
  return words.filter((word) => /^--?[a-z]/.test(word) && !flags.includes(word));
}

test("every command and flag that the pages show exists", () => {
  const program = createProgram();
  const inBlocks = blocksIn("sh", "console").flatMap(({ text }) => linesOf(text));
  const inProse = PAGES.flatMap((page) => textOf(page).match(/(?<=`)dunlin [^`\n]+(?=`)/g) ?? []);
  const lines = [...inBlocks, ...inProse].flatMap(
    (line) => /^(?:\S*\$ )?(?:sudo (?:-u dunlin )?|.* \| )?dunlin (.*)/.exec(line)?.[1] ?? [],
  );
  expect(lines.length).toBeGreaterThan(100);
  expect(unknownIn(program, "job lsit")).toEqual(["lsit"]);
  expect(unknownIn(program, "job list --sate queued")).toEqual(["--sate"]);
  expect(lines.filter((line) => unknownIn(program, line).length > 0)).toEqual([]);
});

function anchorsOf(page) {
  return [...textOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

test.for(PAGES)("the links in %s lead somewhere", (page) => {
  const broken = [...textOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].filter(
    ([, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(fromRoot(target)) || (anchor && !anchorsOf(target).includes(anchor));
    },
  );
  expect(broken.map(([link]) => link)).toEqual([]);
});

test("the README leads to every page", () => {
  expect(PAGES.slice(1).filter((page) => !textOf("README.md").includes(`](${page})`))).toEqual([]);
});
