import { type Command, Option } from "commander";
import { command, outputOption } from "../settings/options.ts";

const contextCommands = () => import("../commands/context.ts");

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
