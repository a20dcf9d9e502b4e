import { EventEmitter } from "events";
import { STDERR_FD, STDOUT_FD } from "./console.ts";
import { nextTick } from "./event-loop.ts";
import { createReadStream } from "./fs.ts";
import { host } from "./host.ts";
import { Writable } from "./streams.ts";

const NS_PER_SECOND = 1_000_000_000n;

function output(fd: number): Writable {
  return Object.assign(new Writable({ write: (data) => void host.write(fd, data) }), { fd });
}

function nowNs(): bigint {
  return BigInt(Math.round(host.now() * 1e6));
}

function hrtime([seconds, ns]: [number, number] = [0, 0]): [number, number] {
  const elapsed = nowNs() - BigInt(seconds) * NS_PER_SECOND - BigInt(ns);
  return [Number(elapsed / NS_PER_SECOND), Number(elapsed % NS_PER_SECOND)];
}

let isExiting = false;

export function exit(code?: number | string): never {
  process.exitCode = code ?? process.exitCode;
  if (!isExiting) {
    isExiting = true;
    process.emit("exit", Number(process.exitCode ?? 0));
  }
  return host.exit(Number(process.exitCode ?? 0));
}

export const process = Object.assign(new EventEmitter(), {
  argv: [] as string[],
  env: {} as Record<string, string>,
  exitCode: undefined as number | string | undefined,
  platform: "linux",
  arch: "wasm32",
  versions: {},
  stdin: Object.assign(createReadStream("", { fd: 0 }), { fd: 0 }),
  stdout: output(STDOUT_FD),
  stderr: output(STDERR_FD),
  exit,
  nextTick,
  cwd: (): string => "/",
  uptime: (): number => host.now() / 1000,
  hrtime: Object.assign(hrtime, { bigint: nowNs }),
});
