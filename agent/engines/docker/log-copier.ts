import { STDERR, STDOUT } from "../../../core/base/frames.ts";
import type { Clock } from "../../../core/platform/clock.ts";
import type { EngineRun } from "../engine.ts";
import { DockerRefusal } from "./api.ts";
import type { Containers } from "./containers.ts";
import type { StampedFrame } from "./log-frames.ts";

const NEWLINE = 0x0a;

/** Most passes resume near the end of Docker's log, so they first read this many last frames. */
const TAIL_FRAMES = 1000;
/** Docker adds `frameBytes` to each frame, and drops none from a log below `wholeBytesMax`. */
const STORED = { frameBytes: 26, wholeBytesMax: 30_000_000 };
/** This is more frames than Docker's log files can hold. */
const FRAMES_MAX = 2 ** 21;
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
  /** True once the container has stopped, so an unterminated last line will not grow. */
  isFinal?: boolean;
  signal: AbortSignal;
}

/**
 * Copies each frame of a container's log to the run's log once. A pass over Docker's log resumes
 * after the last copied frame. If Docker has dropped that frame, a gap is marked.
 */
export class LogCopier {
  readonly #run: Pick<EngineRun, "write" | "rotation">;
  readonly #source: LogSource;
  /** Identifies the last copied frame. It is empty after a takeover that found no cursor. */
  #cursor: string | undefined;
  /** True if the cursor's frame is a whole line, which its timestamp alone identifies. */
  #isCursorUnique = false;
  #scannedBytes = 0;
  framesCopied = 0;

  constructor(run: Pick<EngineRun, "write" | "rotation">, source: LogSource) {
    this.#run = run;
    this.#source = source;
    this.#cursor = run.rotation?.cursor;
  }

  async copy(pass: Pass): Promise<void> {
    if (!this.#run.rotation) return void (await this.#copyOnce(pass));
    if (await this.#copyFromTail(pass)) return;
    try {
      await this.#catchUp(pass);
      if (pass.follows && !(await this.#copyFromTail(pass))) await this.#copyOnce(pass);
    } catch (error) {
      if (!isUnreadable(error)) throw error;
      await this.#copyPastDamage(pass);
    }
  }

  async #copyFromTail(pass: Pass): Promise<boolean> {
    return this.#isCursorUnique && unlessUnreadable(this.#copyOnce(pass, TAIL_FRAMES));
  }

  /** This never follows the log, since such a pass would not end if the cursor were gone. */
  async #catchUp(pass: Pass, tail?: number): Promise<void> {
    const once = { ...pass, follows: false };
    if (await this.#copyOnce(once, tail)) return;
    if (tail || this.#cursor !== "" || this.#scannedBytes > STORED.wholeBytesMax)
      this.#run.rotation?.markGap();
    this.#cursor = undefined;
    this.#isCursorUnique = false;
    await this.#copyOnce(once, tail);
  }

  /**
   * A full disk leaves half a record in Docker's log, and Docker can't read forwards past it. It can
   * still count frames backwards from the end, so the copy goes on with as many as it can reach.
   */
  async #copyPastDamage(pass: Pass): Promise<void> {
    const { id, containers } = this.#source;
    const readFirst = async (tail: number): Promise<boolean> => {
      for await (const _ of containers.logs(id, { ...pass, follows: false, tail })) return true;
      return false;
    };
    let tail = 0;
    for (let step = FRAMES_MAX / 2; step >= 1; step /= 2)
      if (await unlessUnreadable(readFirst(tail + step))) tail += step;
    if (tail === 0) return pass.isFinal ? this.#run.rotation?.markGap() : undefined;
    // Output is missing even if none has been copied yet.
    this.#cursor ??= "";
    await this.#catchUp(pass, tail);
    if (pass.follows) await this.#copyOnce(pass, tail);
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
      // Podman returns a line that is still being written.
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
      this.#run.write(type, bytes, { isUnmerged: true, cursor });
  }
}

/** Whether Docker began to answer, and then could not read its own log. */
function isUnreadable(error: unknown): boolean {
  return error instanceof DockerRefusal && error.status === 200;
}

function unlessUnreadable(attempt: Promise<boolean>): Promise<boolean> {
  return attempt.catch((error: unknown) => (isUnreadable(error) ? false : Promise.reject(error)));
}

/** Names a frame by its index, for a log that is always read from its start. */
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
 * Docker silently moves a slow follower to its newest file, and skips the files between. A skip is
 * suspected if the timestamps jump, although the later frame was already written when the earlier
 * one arrived. The next pass then checks.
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
