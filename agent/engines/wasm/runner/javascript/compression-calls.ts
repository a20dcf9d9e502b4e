import zlib from "node:zlib";
import { ZlibStream } from "../zlib-stream.ts";
import { bytesOf } from "./file-calls.ts";
import { Handles } from "./handles.ts";
import { type CompressionCalls, ZLIB_MODES } from "./host-interface.ts";

/** A compressor holds about 300 KiB on the host. */
const STREAMS_MAX = 32;

/** Both buffers lie in the guest's memory, so no input makes the host allocate. */
export function compressionCalls(): CompressionCalls {
  const streams = new Handles<ZlibStream>("zlib streams", STREAMS_MAX);
  const close = (handle: number): void => streams.remove(handle)?.close();
  return {
    openZlib(wanted, level) {
      const mode = ZLIB_MODES.find((each) => each === wanted) ?? "Unzip";
      return streams.add(() => new ZlibStream(zlib[`create${mode}`]({ level })));
    },
    stepZlib(handle, flush, from, into) {
      const stream = streams.get(handle);
      // The native code aborts the process on a flush value that it does not know.
      if (![0, 1, 2, 3, 4, 5].includes(flush)) throw new RangeError("The flush value is invalid");
      try {
        return stream.step(flush, bytesOf(from), bytesOf(into));
      } catch (error) {
        close(handle);
        throw error;
      }
    },
    closeZlib: close,
  };
}
