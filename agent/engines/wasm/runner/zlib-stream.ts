import zlib from "node:zlib";

/**
 * Node has no public call that handles part of a stream without an event loop, and the runner
 * blocks while a guest runs. Bun and Deno have these private fields too, because packages use them.
 */
interface NativeStream {
  _writeState: [outputLeft: number, inputLeft: number];
  _handle: {
    onerror(message: string, errno: number): void;
    writeSync(flush: number, ...buffers: (Uint8Array | number)[]): void;
    close(): void;
  };
}

/** Drives one of zlib's streams synchronously, between buffers of the caller. */
export class ZlibStream {
  readonly #stream: NativeStream;

  constructor(stream: zlib.Zlib) {
    this.#stream = stream as unknown as NativeStream;
  }

  /** @throws an error with zlib's code, after which the stream must be closed. */
  step(flush: number, input: Uint8Array, output: Uint8Array): [read: number, written: number] {
    const { _handle: native, _writeState: state } = this.#stream;
    let failure: Error | undefined;
    native.onerror = (message, errno) => {
      const code = Object.entries(zlib.constants).find(
        ([name, value]) => name.endsWith("_ERROR") && value === errno,
      )?.[0];
      failure = Object.assign(new Error(message), { code });
    };
    native.writeSync(flush, input, 0, input.length, output, 0, output.length);
    if (failure) throw failure;
    return [input.length - state[1], output.length - state[0]];
  }

  /** The stream's own `close` would queue a callback, which can't run until the guest ends. */
  close(): void {
    this.#stream._handle.close();
  }
}
