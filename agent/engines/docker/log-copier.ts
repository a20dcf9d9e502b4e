import { STDERR, STDOUT } from "../../../core/model/frames.ts";
import type { Clock } from "../../../core/platform/clock.ts";
import type { EngineRun } from "../engine.ts";
import type { Containers } from "./containers.ts";
import type { StampedFrame } from "./log-frames.ts";

const NEWLINE = 0x0a;

/** Most passes go on near the end of Docker's log, so they look at this many last frames first. */
const TAIL_FRAMES = 1000;
/** Docker adds this much to each frame, and has dropped none from a log below this size. */
const STORED = { frameBytes: 26, wholeBytesMax: 30_000_000 };
/** No container fills one of Docker's log files in less time. */
const FILE_FILL_MS_MIN = 50;

export interface LogSource {
  id: string;
  isPodman: boolean;
  containers: Containers;
  clock: Clock;
}

interface Pass {
  follows: boolean;
  /** The container has stopped, so a last line that lacks its end will not grow. */
  isFinal?: boolean;
  signal: AbortSignal;
}

/**
 * Copies a container's log to its run's log, each frame once. A pass over Docker's log looks for the
 * last frame that was copied, and goes on from there. If Docker has dropped that frame, a gap is marked.
 */
export class LogCopier {
  readonly #run: Pick<EngineRun, "write" | "rotation">;
  readonly #source: LogSource;
  /** Names the last frame that was copied. It is empty after a takeover that found none. */
  #cursor: string | undefined;
  /** That frame is a whole line, so its timestamp alone tells it from others. */
  #isCursorUnique = false;
  #scannedBytes = 0;
  framesCopied = 0;

  constructor(run: Pick<EngineRun, "write" | "rotation">, source: LogSource) {
    this.#run = run;
    this.#source = source;
    this.#cursor = run.rotation?.cursor;
  }

  async copy(pass: Pass): Promise<void> {
    const { rotation } = this.#run;
    if (rotation && this.#isCursorUnique && (await this.#copyOnce(pass, TAIL_FRAMES))) return;
    if ((await this.#copyOnce(pass)) || !rotation) return;
    // Only a pass that is not followed is sure to have seen all of the log.
    if (pass.follows) return this.copy({ ...pass, follows: false });
    if (this.#cursor !== "" || this.#scannedBytes > STORED.wholeBytesMax) rotation.markGap();
    this.#cursor = undefined;
    await this.#copyOnce(pass);
  }

  /** Returns false if it did not find the cursor. */
  async #copyOnce({ follows, isFinal, signal }: Pass, tail?: number): Promise<boolean> {
    const { id, isPodman, containers, clock } = this.#source;
    const { rotation } = this.#run;
    const startMs = clock.wallMs();
    const nameOf = rotation ? namingByStamp() : namingByIndex();
    const mayHaveSkipped = follows && rotation ? skipDetector(startMs, clock) : undefined;
    const [cursorType, cursorStamp = ""] = this.#cursor?.split(" ") ?? [];
    let isSeeking = this.#cursor !== undefined;
    let isFirstOfType = true;
    let scannedFrames = 0;
    let unfinished: { frame: StampedFrame; name: string } | undefined;
    this.#scannedBytes = 0;
    for await (const frame of containers.logs(id, { follows, tail, signal })) {
      const name = nameOf(frame);
      if (mayHaveSkipped?.(frame)) break;
      if (isSeeking) {
        this.#scannedBytes += STORED.frameBytes + frame.bytes.length;
        isSeeking = name !== this.#cursor;
        if (!isSeeking || !rotation) continue;
        if (++scannedFrames === tail || (follows && Date.parse(frame.stamp) > startMs)) break;
        if (!isFirstOfType || String(frame.type) !== cursorType) continue;
        // If the log begins after the cursor, there is no need to read all of it.
        if (Date.parse(frame.stamp) > Date.parse(cursorStamp)) break;
        isFirstOfType = false;
        continue;
      }
      if (unfinished) this.#write(unfinished.frame, unfinished.name);
      unfinished = undefined;
      // Podman gives out a line that is still being written.
      if (isPodman && !isFinal && frame.bytes.at(-1) !== NEWLINE) unfinished = { frame, name };
      else this.#write(frame, name);
    }
    return !isSeeking;
  }

  #write({ type, bytes }: StampedFrame, cursor: string): void {
    this.#cursor = cursor;
    this.#isCursorUnique =
      !this.#source.isPodman && cursor.endsWith(" 1") && bytes.at(-1) === NEWLINE;
    this.framesCopied++;
    if (type === STDOUT || type === STDERR)
      this.#run.write(type, bytes, { standsAlone: true, cursor });
  }
}

/** For a log that is always read from its true start. */
function namingByIndex(): () => string {
  let index = 0;
  return () => String(++index);
}

/** Names a frame by its stream, its timestamp, and its number among the pieces that share the two. */
function namingByStamp(): (frame: StampedFrame) => string {
  const lines = new Map<number, { stamp: string; pieces: number }>();
  return ({ type, stamp }) => {
    const line = lines.get(type);
    const pieces = line?.stamp === stamp ? line.pieces + 1 : 1;
    lines.set(type, { stamp, pieces });
    return `${type} ${stamp} ${pieces}`;
  };
}

/**
 * Docker moves a follower that has fallen behind on to its newest file, and says nothing of any
 * between. That may have happened if a frame follows a pause, although it had been written by the
 * time that the frame before it arrived. The next pass then finds out.
 */
function skipDetector(startMs: number, clock: Clock): (frame: StampedFrame) => boolean {
  let previous: { writtenMs: number; arrivedMs: number } | undefined;
  return ({ stamp }) => {
    const writtenMs = Date.parse(stamp);
    const isSuspect =
      previous !== undefined &&
      writtenMs >= startMs &&
      writtenMs - previous.writtenMs >= FILE_FILL_MS_MIN &&
      writtenMs <= previous.arrivedMs;
    previous = { writtenMs, arrivedMs: clock.wallMs() };
    return isSuspect;
  };
}
