import { type Command, Option } from "commander";
import { clientOptions, command, repeatable } from "../settings/options.ts";

const statusCommands = () => import("../commands/status.ts");

export function addStatus(program: Command): void {
  command(program, "fleet", "Show a short line for every node", [
    repeatable(new Option("-l, --labels <selector>", "only those whose labels match")),
    new Option("--search <text>", "a part of the name, or of a label's value"),
    ...clientOptions(),
  ]).action(async (flags) => (await statusCommands()).showFleet(flags));
  for (const [name, description, show] of [
    ["whoami", "Show your name, role and namespaces", "showCaller"],
    ["version", "Show this command's version and the orchestrator's", "showVersions"],
    ["status", "Show whether the orchestrator can take jobs", "showReadiness"],
    ["openapi", "Print the API's OpenAPI document", "showOpenApi"],
  ] as const)
    command(program, name, description, clientOptions()).action(async (flags) =>
      (await statusCommands())[show](flags),
    );
}
