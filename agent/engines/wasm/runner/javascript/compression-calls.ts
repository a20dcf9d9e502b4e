import zlib from "node:zlib";
import { bytesOf } from "./file-calls.ts";
import { Handles } from "./handles.ts";
import { type CompressionCalls, ZLIB_MODES } from "./host-interface.ts";

/** A compressor holds about 300 KiB on the host. */
const STREAMS_MAX = 32;

/**
 * Node has no public call that handles part of a stream without an event loop, and the runner
 * blocks while a script runs. Bun and Deno have these private fields too, because packages use them.
 */
interface NativeStream {
  _writeState: [outputLeft: number, inputLeft: number];
  _handle: {
    onerror(message: string, errno: number): void;
    writeSync(flush: number, ...buffers: (Uint8Array | number)[]): void;
    close(): void;
  };
}

/** Both buffers lie in the guest's memory, so no input makes the host allocate. */
export function compressionCalls(): CompressionCalls {
  const streams = new Handles<NativeStream>("zlib streams", STREAMS_MAX);
  // The stream's own `close` would queue a callback, which can't run until the script ends.
  const close = (handle: number): void => streams.remove(handle)?._handle.close();
  return {
    openZlib(wanted, level) {
      const mode = ZLIB_MODES.find((each) => each === wanted) ?? "Unzip";
      return streams.add(() => zlib[`create${mode}`]({ level }) as unknown as NativeStream);
    },
    stepZlib(handle, flush, from, into) {
      const { _handle: native, _writeState: state } = streams.get(handle);
      const [input, output] = [bytesOf(from), bytesOf(into)];
      // The native code aborts the process on a flush value that it does not know.
      if (![0, 1, 2, 3, 4, 5].includes(flush)) throw new RangeError("The flush value is invalid");
      let failure: Error | undefined;
      native.onerror = (message, errno) => {
        const code = Object.entries(zlib.constants).find(
          ([name, value]) => name.endsWith("_ERROR") && value === errno,
        )?.[0];
        failure = Object.assign(new Error(message), { code });
      };
      native.writeSync(flush, input, 0, input.length, output, 0, output.length);
      if (!failure) return [input.length - state[1], output.length - state[0]];
      close(handle);
      throw failure;
    },
    closeZlib: close,
  };
}
