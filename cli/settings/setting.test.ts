import { Command } from "commander";
import { expect, test } from "vitest";
import { agentOptions } from "./agent-options.ts";
import { fillIn } from "./setting.ts";

function fromFile(name, value) {
  const setting = agentOptions().find((option) => option.name() === name);
  const command = new Command().addOption(setting);
  const refuse = (problem) => {
    throw new Error(problem);
  };
  fillIn(command, setting, { value, source: "config", refuse });
  return command.getOptionValue(setting.attributeName());
}

test("a resource in a file may list its devices, and a label has one value", () => {
  expect(fromFile("resource", { licence: "2", tpu: ["/dev/a", "/dev/b"] })).toEqual([
    "licence=2",
    "tpu=/dev/a",
    "tpu=/dev/b",
  ]);
  expect(() => fromFile("label", { site: ["a", "b"] })).toThrow("must be a list of values");
});

test("resources that contradict each other are refused as they are read", () => {
  expect(() => fromFile("resource", ["tpu=1", "tpu=2"])).toThrow('"tpu=2" is not valid');
});
