import { type Command, Option } from "commander";
import { apiCommand, command } from "../settings/options.ts";

const actions = () => import("../commands/interpreter.ts");

export function addInterpreters(program: Command): void {
  const interpreter = command(program, "interpreter", "Manage the interpreter for Python scripts");
  apiCommand(
    interpreter,
    "add <name>",
    "Build the python interpreter and store it, or replace it",
    [new Option("--from <file-or-url>", "take one that `interpreter build` made")],
  ).action(async (name, flags) => (await actions()).addInterpreter(name, flags));
  command(interpreter, "build <name> <file>", "Build it into a file, for `add --from`").action(
    async (name, path) => (await actions()).saveInterpreter(name, path),
  );
  apiCommand(interpreter, "list", "List the fleet's interpreters").action(async (flags) =>
    (await actions()).listInterpreters(flags),
  );
  apiCommand(interpreter, "remove <name>", "Remove it; existing jobs keep it").action(
    async (name, flags) => (await actions()).removeInterpreter(name, flags),
  );
}
