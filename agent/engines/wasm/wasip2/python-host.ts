import type { HeaderList, RunRequest } from "../runner-protocol.ts";
import { exchange } from "../to-host/exchange.ts";
import { Pipe, PipeError } from "../to-host/pipe.ts";
import { openRequest } from "../to-host/request.ts";
import { GuestExit } from "../wasip1/abi.ts";
import type { Guest } from "../wasip1/call.ts";
import { STALL_MS_MAX } from "./http-outgoing.ts";

/** The interface `host` of `interpreters/python/wit/interpreter.wit`. It grants no more than WASI does. */
export function pythonHost({ clocks }: Guest, { isHandler = false }: RunRequest): object {
  return {
    ...STATIC_CALLS,
    isHandler: () => isHandler,
    exchange: (sent: Uint8Array) => exchange(clocks, sent),
  };
}

const STATIC_CALLS = {
  request: (
    method: string,
    url: string,
    headers: HeaderList,
    body: Uint8Array,
    timeoutMs?: number,
  ) =>
    asResult(() => {
      const stallMs = timeoutMs && Math.min(timeoutMs, STALL_MS_MAX);
      const pipe = openRequest({ method, url, headers, followsRedirects: false, stallMs }, body);
      try {
        const { status = 0, headers: replied = [] } = pipe.take(true).head;
        return { handle: pipe.readable.handle, status, headers: replied };
      } catch (error) {
        pipe.close();
        throw error;
      }
    }),
  read: (handle: number) => asResult(() => new Pipe(handle).take(true).bytes ?? new Uint8Array()),
  close: (handle: number) => new Pipe(handle).close(),
  exit(code: number): never {
    throw new GuestExit(code);
  },
};

/** jco takes a thrown plain object for the error of a `result`. */
function asResult<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    throw error instanceof PipeError ? { problem: error.problem, message: error.message } : error;
  }
}
