// Messages on standard error, and the exit code that goes with them.
import { flush } from "./output";

const ERROR_EXIT_CODE = 2;
let programName = "";
let exitCode = 0;

/** Dunlin passes an empty program name, so each module gives its own. */
export function reportAs(name: string): void {
  programName = name;
}

/** Prints a message without changing the exit code. */
export function warn(message: string): void {
  flush();
  process.stderr.write(`${programName}: ${message}\n`);
}

/** Prints a message and sets a failing exit code. The program continues. */
export function reportError(message: string): void {
  warn(message);
  exitCode = ERROR_EXIT_CODE;
}

/** Prints a message with a hint, and exits with a failure. */
export function refuse(message: string, hint: string): void {
  reportError(`${message}\nHint: ${hint}`);
  exit();
}

export function exit(): void {
  flush();
  process.exit(exitCode);
}
