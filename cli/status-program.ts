import { Argument, type Command, Option } from "commander";
import { COMPLETION_SCRIPTS } from "./completion-scripts.ts";
import { clientOptions, command, jobOptions, outputOption, repeatable } from "./options.ts";
import { print } from "./terminal/print.ts";

const statusCommands = () => import("./commands/status.ts");
const contextCommands = () => import("./commands/context.ts");

/** The commands that say how things stand, and those that set up the command line itself. */
export function addStatus(program: Command, node: Command): void {
  command(program, "fleet", "Show a short line for every node", [
    repeatable(new Option("-l, --labels <selector>", "only those whose labels match")),
    new Option("--search <text>", "a part of the name, or of a label's value"),
    ...clientOptions(),
  ]).action(async (flags) => (await statusCommands()).showFleet(flags));
  command(
    node,
    "vitals <node>",
    "Show a node's load and temperature over the last hours",
    clientOptions(),
  ).action(async (name, flags) => (await statusCommands()).showVitals(name, flags));
  command(
    node,
    "executions <node>",
    "List what a node runs, and what it has lately run",
    jobOptions(),
  ).action(async (name, flags) => (await statusCommands()).listNodeExecutions(name, flags));
  for (const [name, description, show] of [
    ["whoami", "Show whom the orchestrator takes you for", "showCaller"],
    ["version", "Show this command's version and the orchestrator's", "showVersions"],
    ["status", "Show whether the orchestrator can take jobs", "showReadiness"],
    ["openapi", "Print the API's OpenAPI document", "showOpenApi"],
  ] as const)
    command(program, name, description, clientOptions()).action(async (flags) =>
      (await statusCommands())[show](flags),
    );
}

export function addContexts(context: Command): void {
  command(context, "set <context>", "Save a context, or change one", [
    new Option("--api <url>", "the orchestrator's API"),
    new Option("--token <token>", "an API token, or - to read it from stdin"),
    new Option("--api-ca <file>", "the CA of the API's certificate"),
    new Option("--namespace <name>", "the namespace to work in"),
  ]).action(async (name, flags) => (await contextCommands()).setContext(name, flags));
  command(
    context,
    "use [context]",
    "Make a context the current one; with no name, use none",
    [],
  ).action(async (name) => (await contextCommands()).useContext(name));
  command(context, "list", "List contexts, without their tokens", [outputOption()]).action(
    async (flags) => (await contextCommands()).listContexts(flags),
  );
  command(context, "delete <context>", "Delete a context", []).action(async (name) =>
    (await contextCommands()).deleteContext(name),
  );
}

export function addCompletion(program: Command): void {
  command(program, "completion", "Print the script that completes commands in a shell", [])
    .addArgument(new Argument("<shell>").choices(Object.keys(COMPLETION_SCRIPTS)))
    .action((shell: keyof typeof COMPLETION_SCRIPTS) =>
      print(...COMPLETION_SCRIPTS[shell].split("\n")),
    );
  program.command("__complete [words...]", { hidden: true }).action(async (words: string[]) => {
    const { completions } = await import("./completion.ts");
    print(...(await completions(program, words)));
  });
}
