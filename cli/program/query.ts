import { type Command, Option } from "commander";
import { wholeNumberUpTo } from "../settings/flag-values.ts";
import {
  command,
  jobOptions,
  outputOption,
  repeatable,
  selectorOption,
  withoutOutput,
} from "../settings/options.ts";

export function addQuery(program: Command): void {
  command(program, "query <sql>", "Run SQL on the files of many nodes, and merge their rows", [
    repeatable(
      new Option(
        "-t, --table <name=path>",
        "a file, directory or glob on the nodes; NAME.OPTION=VALUE sets one of the table's options",
      ),
    ),
    new Option("-m, --merge <sql>", "a statement over `results`, which has all nodes' rows"),
    selectorOption(),
    repeatable(new Option("--node <name>", "ask this node")),
    new Option("--allow-partial", "exit with 0 even if some nodes are missing from the answer"),
    new Option("--queue-timeout <duration>", "wait this long for a node that is offline or busy"),
    new Option("--timeout <duration>", "the limit on its run time on a node (default: 5m)"),
    new Option(
      "--max-rows <n>",
      "the limit on the rows of a node and of the answer (default: 100000)",
    ).argParser(wholeNumberUpTo(1e9)),
    new Option("--memory <size>", "the memory limit on a node (default: 128MiB)"),
    new Option("--disk <size>", "the limit on temporary files on a node (default: 1GiB)"),
    new Option("--queue <name>", "the queue that its job belongs to"),
    outputOption().choices(["table", "csv", "json", "yaml"]),
    ...withoutOutput(jobOptions()),
  ]).action(async (sql, flags) => (await import("../commands/query.ts")).runQuery(sql, flags));
}
