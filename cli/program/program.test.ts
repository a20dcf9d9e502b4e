import { expect, test } from "vitest";
import { createProgram } from "./program.ts";

function commandsBelow(parent, path = "dunlin") {
  return parent.commands
    .filter((command) => !command.name().startsWith("__"))
    .flatMap((command) => {
      const own = `${path} ${command.name()}`;
      return [[own, command], ...commandsBelow(command, own)];
    });
}

function examplesOf(command) {
  let help = "";
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  return help.split("\nExamples:\n")[1]?.trim().split(/\n */) ?? [];
}

/** Parses the line as the command would, and names the command that would then run. */
async function commandRunBy(line) {
  const words = line.replace(/ [<>].*/, "").match(/'[^']*'|\S+/g);
  const program = createProgram(words[1]);
  const ran = [];
  for (const [path, command] of commandsBelow(program)) command.action(() => void ran.push(path));
  await program.parseAsync(words.slice(1), { from: "user" });
  return ran[0];
}

test("each command's help has examples, and each example is a good use of it", async () => {
  for (const [path, command] of commandsBelow(createProgram())) {
    const examples = examplesOf(command);
    expect(examples, path).not.toEqual([]);
    for (const example of examples) expect(await commandRunBy(example)).toContain(path);
  }
});

test("each command that calls the API takes --output, unless its output has a format of its own", () => {
  const has = (command, flag) => command.options.some(({ long }) => long === flag);
  const without = commandsBelow(createProgram()).filter(
    ([, command]) => has(command, "--context") && !has(command, "--output"),
  );
  expect(without.map(([path]) => path)).toEqual([
    "dunlin job logs",
    "dunlin forward",
    "dunlin metrics",
  ]);
});

test("a line builds only the group of the command that it names", () => {
  const namesIn = (program) => program.commands.map((command) => command.name());
  const all = namesIn(createProgram());
  for (const name of all.filter((each) => !each.startsWith("__"))) {
    expect(namesIn(createProgram(name))).toContain(name);
    expect(namesIn(createProgram(name)).length).toBeLessThan(6);
  }
  for (const word of ["help", "--help", "jbo", "__complete"])
    expect(namesIn(createProgram(word))).toEqual(all);
});
