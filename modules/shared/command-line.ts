import { print } from "./output";
import { exit, refuse } from "./report";

const COUNT_DIGITS_MAX = 18;

/** Iterates over the flags, in any position, and collects the other arguments as operands. */
export class CommandLine {
  /** The current flag, with its dashes. */
  flag: string = "";
  operands: string[] = [];
  private pending: string[] = process.argv.slice(1);
  /** What followed the flag in its argument: `n5` in `-in5`, `=x` in `--include=x`. */
  private attached: string = "";
  private help: string;

  constructor(help: string) {
    this.help = help;
  }

  nextFlag(): bool {
    if (this.attached !== "") {
      if (this.flag.startsWith("--")) this.refuse(`${this.flag} takes no value`);
      return this.begin(`-${this.attached}`);
    }
    while (this.pending.length > 0) {
      const argument = this.pending.shift();
      if (argument === "--") break;
      if (argument.length > 1 && argument.startsWith("-")) return this.begin(argument);
      this.operands.push(argument);
    }
    this.operands = this.operands.concat(this.pending);
    return false;
  }

  value(): string {
    const attached = this.attached;
    this.attached = "";
    if (attached !== "") return this.flag.startsWith("--") ? attached.slice(1) : attached;
    if (this.pending.length === 0) this.refuse(`${this.flag} needs a value`);
    return this.pending.shift();
  }

  count(): i64 {
    const text = this.value();
    let isCount = text.length > 0 && text.length <= COUNT_DIGITS_MAX;
    for (let at = 0; at < text.length; at++) {
      if (!"0123456789".includes(text.charAt(at))) isCount = false;
    }
    if (!isCount) this.refuse(`${this.flag} needs a whole number such as 20, not "${text}"`);
    return i64.parse(text, 10);
  }

  refuseFlag(): void {
    this.refuse(`unknown flag ${this.flag}`);
  }

  refuse(message: string): void {
    const usage = this.help.slice("Usage: ".length, this.help.indexOf("\n"));
    refuse(message, `the usage is ${usage}. --help says more.`);
  }

  private begin(argument: string): bool {
    const flagEnd = argument.startsWith("--") ? `${argument}=`.indexOf("=") : 2;
    this.flag = argument.slice(0, flagEnd);
    this.attached = argument.slice(flagEnd);
    if (this.flag === "--help") {
      print(this.help);
      exit();
    }
    return true;
  }
}
