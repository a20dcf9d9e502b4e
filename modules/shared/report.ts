// Messages on standard error, and the exit code that goes with them.
import { flush } from "./output";

const TROUBLE = 2;
let programName = "";
let exitCode = 0;

/** Dunlin passes an empty program name, so each module gives its own. */
export function reportAs(name: string): void {
  programName = name;
}

/** Tells of something that is no failure. */
export function warn(message: string): void {
  flush();
  process.stderr.write(`${programName}: ${message}\n`);
}

/** The work goes on, but will end as a failure. */
export function complain(message: string): void {
  warn(message);
  exitCode = TROUBLE;
}

/** Does not return. */
export function refuse(message: string, hint: string): void {
  complain(`${message}\nHint: ${hint}`);
  exit();
}

export function exit(): void {
  flush();
  process.exit(exitCode);
}
