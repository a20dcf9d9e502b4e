import { dataOf } from "./buffer.ts";
import { console, STDERR_FD, STDOUT_FD } from "./console.ts";
import { missing, wrongType } from "./errors.ts";
import { nextTick } from "./event-loop.ts";
import { EventEmitter } from "./events.ts";
import { fs } from "./fs.ts";
import { host } from "./host.ts";

type Done = (error?: null) => void;

const NS_PER_SECOND = 1_000_000_000n;

/** A write is finished when it returns, so printing does not need to load `node:stream`. */
class Output extends EventEmitter {
  readonly fd: number;
  readonly writable = true;

  constructor(fd: number) {
    super();
    this.fd = fd;
    Object.assign(this, missing("process.stdout", "cork uncork destroy setDefaultEncoding"));
  }

  write(chunk: unknown, encoding?: string | Done, done?: Done): boolean {
    host.write(this.fd, dataOf(chunk, typeof encoding === "string" ? encoding : undefined));
    const callback = typeof encoding === "function" ? encoding : done;
    if (callback) nextTick(() => callback(null));
    return true;
  }

  end(...args: unknown[]): this {
    const [chunk, encoding] = args.filter((each) => typeof each !== "function");
    if (chunk !== undefined && chunk !== null) this.write(chunk, encoding as string | undefined);
    nextTick(() => {
      (args.find((each) => typeof each === "function") as Done | undefined)?.();
      this.emit("finish");
    });
    return this;
  }
}

function nowNs(): bigint {
  return BigInt(Math.round(host.now() * 1e6));
}

function hrtime([seconds, ns]: [number, number] = [0, 0]): [number, number] {
  const elapsed = nowNs() - BigInt(seconds) * NS_PER_SECOND - BigInt(ns);
  return [Number(elapsed / NS_PER_SECOND), Number(elapsed % NS_PER_SECOND)];
}

let isExiting = false;

export function exit(code?: number | string | null): never {
  const wanted = code ?? process.exitCode;
  if (!Number.isInteger(Number(wanted ?? 0))) throw wrongType("code", "an integer", wanted);
  process.exitCode = wanted;
  if (!isExiting) {
    isExiting = true;
    process.emit("exit", Number(process.exitCode ?? 0));
  }
  return host.exit(Number(process.exitCode ?? 0));
}

export const process = Object.assign(
  new EventEmitter(),
  missing(
    "process",
    "abort chdir cpuUsage getgid getuid kill loadEnvFile memoryUsage resourceUsage umask",
  ),
  {
    argv: [] as string[],
    execArgv: [],
    env: new Proxy({} as Record<string, string>, {
      set: (all, name, value) => Reflect.set(all, name, String(value)),
    }),
    exitCode: undefined as number | string | undefined,
    pid: 1,
    platform: "linux",
    arch: "wasm32",
    versions: {},
    stdout: new Output(STDOUT_FD),
    stderr: new Output(STDERR_FD),
    exit,
    nextTick,
    emitWarning(warning: string | Error): void {
      const error =
        warning instanceof Error ? warning : Object.assign(new Error(warning), { name: "Warning" });
      console.error(String(error));
      nextTick(() => process.emit("warning", error));
    },
    cwd: (): string => "/",
    uptime: (): number => host.now() / 1000,
    hrtime: Object.assign(hrtime, { bigint: nowNs }),
  },
);

let stdin: unknown;
Object.defineProperty(process, "stdin", {
  enumerable: true,
  configurable: true,
  get: () => (stdin ??= fs.createReadStream("", { fd: 0, autoClose: false })),
});
