import { Argument, type Command } from "commander";
import { command } from "../settings/options.ts";
import { print } from "../terminal/print.ts";
import { COMPLETION_SCRIPTS } from "./completion-scripts.ts";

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
