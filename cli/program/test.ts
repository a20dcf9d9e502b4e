import { type Command, Option } from "commander";
import { checkAddressRange, durationUpTo, expandHome } from "../settings/flag-values.ts";
import { command, dataDirOption, outputOption, repeatable } from "../settings/options.ts";
import { Setting } from "../settings/setting.ts";
import { templateOptions } from "./job.ts";

export function addTest(program: Command): void {
  command(program, "test <file>", "Run a job on sample messages, here and with no fleet", [
    new Option("-m, --messages <file>", "the sample: JSON lines, or a log; - for stdin"),
    new Option("--raw", "take each line of the sample as a payload"),
    new Option(
      "--extend <duration>",
      "let ticks go on for this long after the last message",
    ).argParser(durationUpTo("366d")),
    new Option("--show-state", "print the handler's state at the end"),
    new Option("--job <name>", "the job to run, if the file has several"),
    repeatable(
      new Option(
        "--secret <name[=value]>",
        "the value of secret:NAME or env:NAME; by default $NAME",
      ),
    ),
    repeatable(
      new Setting("--allow-path <path[:rw]>", "let the job mount this path, or any below it"),
      expandHome,
    ),
    repeatable(
      new Setting(
        "--allow-address <cidr>",
        "let the job reach these addresses, beside public ones",
      ),
      checkAddressRange,
    ),
    new Setting(
      "--interpreter <file>",
      "what `interpreter build` made (default: one is built and kept in --data-dir)",
    ).argParser(expandHome),
    dataDirOption(),
    ...templateOptions(),
    outputOption(),
  ]).action(async (file, flags) => (await import("../commands/test.ts")).testJob(file, flags));
}
