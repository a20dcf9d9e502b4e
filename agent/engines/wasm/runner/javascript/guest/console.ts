import { wellFormed } from "./buffer.ts";
import { host } from "./host.ts";
import { format, inspect } from "./inspect.ts";

export const STDOUT_FD = 1;
export const STDERR_FD = 2;

const counts = new Map<string, number>();
const startTimes = new Map<string, number>();
let indent = "";

function printer(fd: number): (...values: unknown[]) => void {
  return (...values) => {
    const [first] = values;
    const text = values.length === 1 && typeof first === "string" ? first : format(...values);
    host.write(
      fd,
      `${wellFormed(indent ? indent + text.replaceAll("\n", `\n${indent}`) : text)}\n`,
    );
  };
}

const [log, error] = [printer(STDOUT_FD), printer(STDERR_FD)];

export const console = {
  log,
  info: log,
  debug: log,
  error,
  warn: error,
  dir: (value: unknown, options?: object) => log(inspect(value, options)),
  trace: (...values: unknown[]) =>
    error(String(new Error(format(...values)).stack).replace(/^Error/, "Trace")),
  assert(holds: unknown, ...values: unknown[]): void {
    if (!holds) error(`Assertion failed${values.length > 0 ? `: ${format(...values)}` : ""}`);
  },
  count(label = "default"): void {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    log(`${label}: ${counts.get(label)}`);
  },
  group(...values: unknown[]): void {
    if (values.length > 0) log(...values);
    indent += "  ";
  },
  groupEnd(): void {
    indent = indent.slice(2);
  },
  time: (label = "default") => void startTimes.set(label, host.now()),
  timeEnd(label = "default"): void {
    log(`${label}: ${Number((host.now() - (startTimes.get(label) ?? 0)).toFixed(3))}ms`);
    startTimes.delete(label);
  },
};
