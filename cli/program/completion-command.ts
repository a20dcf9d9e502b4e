import { Argument, type Command } from "commander";
import { command } from "../settings/options.ts";
import { print } from "../terminal/print.ts";

/** Each script asks `dunlin __complete` for candidates, and falls back to file names. */
const COMPLETION_SCRIPTS = {
  bash: `_dunlin() {
  local IFS=$'\\n'
  COMPREPLY=($(dunlin __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _dunlin dunlin`,
  zsh: `_dunlin() {
  local -a found
  found=(\${(f)"$(dunlin __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _dunlin dunlin`,
  fish: `function __dunlin
  set -l typed (commandline -opc)
  set -l current (commandline -ct)
  dunlin __complete -- $typed[2..-1] "$current" 2>/dev/null | string match -r '.+'
  or __fish_complete_path "$current"
end
complete -c dunlin -f -a '(__dunlin)'`,
};

export function addCompletion(program: Command): void {
  command(program, "completion", "Print the script that completes commands in a shell")
    .addArgument(new Argument("<shell>").choices(Object.keys(COMPLETION_SCRIPTS)))
    .action((shell: keyof typeof COMPLETION_SCRIPTS) =>
      print(...COMPLETION_SCRIPTS[shell].split("\n")),
    );
  program.command("__complete [words...]", { hidden: true }).action(async (words: string[]) => {
    const { completions } = await import("./completion.ts");
    print(...(await completions(program, words)));
  });
}
