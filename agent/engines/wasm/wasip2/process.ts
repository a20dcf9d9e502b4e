import { STDERR, STDOUT, type Stream } from "../../../../core/base/frames.ts";
import type { RunRequest } from "../runner-protocol.ts";
import { GuestExit } from "../wasip1/abi.ts";
import type { Guest } from "../wasip1/call.ts";
import { CLOCK } from "../wasip1/clocks.ts";
import { print } from "../wasip1/fd-operations.ts";
import { fillRandomly } from "../wasip1/process-calls.ts";
import { Pollable } from "./poll.ts";
import type { Result } from "./resource.ts";
import { InputStream, OutputStream } from "./streams.ts";

const SECOND_NS = 1_000_000_000n;

export interface Datetime {
  seconds: bigint;
  nanoseconds: number;
}

export function datetimeOf(ns: bigint): Datetime {
  const since1970 = ns < 0n ? 0n : ns;
  return { seconds: since1970 / SECOND_NS, nanoseconds: Number(since1970 % SECOND_NS) };
}

export function nanosecondsOf({ seconds, nanoseconds }: Datetime): bigint {
  return seconds * SECOND_NS + BigInt(nanoseconds);
}

/** No stream is a terminal, so this class is never instantiated. */
class Terminal {}

/** The interfaces of `wasi:cli`, `wasi:clocks` and `wasi:random`. */
export function processImports(
  guest: Guest,
  { programName = "", args, env, memoryBytesMax }: RunRequest,
): Record<string, object> {
  const { clocks, stdin } = guest;
  const outputTo = (stream: Stream) => (): OutputStream =>
    new OutputStream({ write: (bytes) => print(guest, stream, bytes) });
  const exitWithCode = (code: number): never => {
    throw new GuestExit(code);
  };
  const now = (): bigint => clocks.nowNs(CLOCK.monotonic);
  const subscribeInstant = (atNs: bigint): Pollable =>
    new Pollable(() => ({ inMs: Number(atNs - now()) / 1e6 }));
  const randomBytes = (length: bigint): Uint8Array => {
    if (length > memoryBytesMax)
      throw new RangeError("it asked for more random bytes than it has memory");
    return fillRandomly(new Uint8Array(Number(length)));
  };
  const randomU64 = (): bigint => new DataView(randomBytes(8n).buffer).getBigUint64(0);
  const none = (): undefined => undefined;
  const readStdin = (lengthMax: number): Uint8Array | undefined =>
    stdin.bytesLeft > 0 ? stdin.take(lengthMax).slice() : undefined;

  return {
    "wasi:cli/environment": {
      getArguments: () => [programName, ...args],
      getEnvironment: () => Object.entries(env),
      initialCwd: () => "/",
    },
    "wasi:cli/exit": {
      exit: ({ tag }: Result<undefined>) => exitWithCode(tag === "ok" ? 0 : 1),
      exitWithCode,
    },
    "wasi:cli/stdin": { getStdin: () => new InputStream({ read: readStdin }) },
    "wasi:cli/stdout": { getStdout: outputTo(STDOUT) },
    "wasi:cli/stderr": { getStderr: outputTo(STDERR) },
    "wasi:cli/terminal-input": { TerminalInput: Terminal },
    "wasi:cli/terminal-output": { TerminalOutput: Terminal },
    "wasi:cli/terminal-stdin": { getTerminalStdin: none },
    "wasi:cli/terminal-stdout": { getTerminalStdout: none },
    "wasi:cli/terminal-stderr": { getTerminalStderr: none },
    "wasi:clocks/monotonic-clock": {
      now,
      resolution: () => clocks.resolutionNs(CLOCK.monotonic),
      subscribeInstant,
      subscribeDuration: (ns: bigint) => subscribeInstant(now() + ns),
    },
    "wasi:clocks/wall-clock": {
      now: () => datetimeOf(clocks.nowNs(CLOCK.realtime)),
      resolution: () => datetimeOf(clocks.resolutionNs(CLOCK.realtime)),
    },
    "wasi:random/random": { getRandomBytes: randomBytes, getRandomU64: randomU64 },
    "wasi:random/insecure": {
      getInsecureRandomBytes: randomBytes,
      getInsecureRandomU64: randomU64,
    },
    "wasi:random/insecure-seed": { insecureSeed: () => [randomU64(), randomU64()] },
  };
}
