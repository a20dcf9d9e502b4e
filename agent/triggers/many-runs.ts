import { FRAME_HEADER_BYTES, OUTPUT_BYTES_MAX, STDERR } from "../../core/model/frames.ts";
import { formatBytes, MiB } from "../../core/model/resources.ts";
import type { EngineRun } from "../engines/engine.ts";

/** Short of the limit at which the execution would be killed. */
const LOGGED_BYTES_MAX = OUTPUT_BYTES_MAX - 4 * MiB;
const NOTICES_MAX = 16;

const LOG_IS_FULL = `The log is full at ${formatBytes(LOGGED_BYTES_MAX)}, and the trigger goes on without it. \`dunlin job rerun\` starts a new one`;

/** A trigger's execution, with bounds on what years of runs add to its log and its history. */
export function forManyRuns(armed: EngineRun): EngineRun {
  const noticed = new Set<string>();
  let roomBytes = LOGGED_BYTES_MAX;
  let hasAnnounced = false;
  return {
    ...armed,
    write(stream, bytes) {
      if (roomBytes < 0) return;
      roomBytes -= FRAME_HEADER_BYTES + bytes.length;
      if (roomBytes >= 0) return armed.write(stream, bytes);
      armed.write(STDERR, Buffer.from(`\n${LOG_IS_FULL}\n`));
      armed.notify(LOG_IS_FULL);
    },
    notify(message) {
      if (noticed.has(message) || noticed.size === NOTICES_MAX) return;
      noticed.add(message);
      armed.notify(message);
    },
    announce(endpoints) {
      if (!hasAnnounced) armed.announce(endpoints);
      hasAnnounced = true;
    },
  };
}
