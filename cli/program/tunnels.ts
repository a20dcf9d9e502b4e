import { type Command, Option } from "commander";
import { apiCommand, command, jobOptions, withoutOutput } from "../settings/options.ts";

export function addNodeFiles(node: Command): void {
  apiCommand(node, "ls <node> [path]", "List a node's files, or the paths that it allows").action(
    async (name, path, flags) =>
      (await import("../commands/node-ls.ts")).listFiles(name, path, flags),
  );
  apiCommand(node, "cp <from> <to>", "Copy a file from or to NODE:/path; - is a standard stream", [
    new Option("-r, --recursive", "copy a directory with all that is in it"),
  ]).action(async (from, to, flags) =>
    (await import("../commands/node-cp.ts")).copyFiles(from, to, flags),
  );
}

export function addForward(program: Command): void {
  command(
    program,
    "forward [node] [ports...]",
    "Carry TCP to a device. Each port is [[BIND:]LOCAL:][HOST:]PORT",
    [
      new Option("--job <name>", "reach a service in place of a node. Each port is [LOCAL:]NAME"),
      new Option("--node <name>", "with --job, only its copy on this node"),
      new Option("--stdio", "carry one connection over the standard streams, as for ssh"),
      ...withoutOutput(jobOptions()),
    ],
  ).action(async (first, rest, flags) =>
    (await import("../commands/forward.ts")).forward(first ? [first, ...rest] : [], flags),
  );
}
