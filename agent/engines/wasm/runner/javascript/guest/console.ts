import { wellFormed } from "./buffer.ts";
import { missing } from "./errors.ts";
import { host } from "./host.ts";
import { format, inspect } from "./inspect.ts";
import { lazyFunction } from "./load-lazy.ts";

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

const formatTable = lazyFunction("table", "formatTable");

function group(...values: unknown[]): void {
  if (values.length > 0) log(...values);
  indent += "  ";
}

function timeLog(label = "default", ...values: unknown[]): void {
  const ms = host.now() - (startTimes.get(label) ?? Number.NaN);
  if (Number.isNaN(ms)) error(`Warning: No such label '${label}'`);
  else
    log(
      "%s: %s",
      label,
      ms < 1000 ? `${Number(ms.toFixed(3))}ms` : `${(ms / 1000).toFixed(3)}s`,
      ...values,
    );
}

export const console = {
  ...missing("console", "Console profile profileEnd timeStamp"),
  log,
  info: log,
  debug: log,
  error,
  warn: error,
  dir: (value: unknown, options?: object) =>
    log(inspect(value, { customInspect: false, ...options })),
  dirxml: log,
  table: (rows: unknown, columns?: string[]) =>
    log(typeof rows === "object" && rows ? formatTable(rows, columns) : rows),
  /** Node clears only a terminal. */
  clear(): void {},
  trace: (...values: unknown[]) =>
    error(String(new Error(format(...values)).stack).replace(/^Error/, "Trace")),
  assert(holds: unknown, ...values: unknown[]): void {
    if (!holds) error(`Assertion failed${values.length > 0 ? `: ${format(...values)}` : ""}`);
  },
  count(label = "default"): void {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    log(`${label}: ${counts.get(label)}`);
  },
  countReset: (label = "default") => void counts.delete(label),
  group,
  groupCollapsed: group,
  groupEnd(): void {
    indent = indent.slice(2);
  },
  time: (label = "default") => void startTimes.set(label, host.now()),
  timeLog,
  timeEnd(label = "default"): void {
    timeLog(label);
    startTimes.delete(label);
  },
};
