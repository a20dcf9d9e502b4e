import { readSync, writeSync } from "node:fs";
import { codeOf } from "../../../../core/base/errors.ts";
import { encodeFrame, FRAME_HEADER_BYTES } from "../../../../core/base/frames.ts";
import { KiB } from "../../../../core/base/units.ts";
import { isStackOverflow } from "../../../../core/platform/runtime.ts";
import {
  CALL,
  decodeMessage,
  encodeMessage,
  type HostCall,
  type HostReply,
  type Message,
  NOTICE,
} from "../runner-protocol.ts";
import { sleepSync } from "../wasip1/poll.ts";

/**
 * The runner talks to the agent over stdin and stdout. These functions block, as a guest's calls
 * do.
 */

const STDIN_FD = 0;
const STDOUT_FD = 1;

const HELD_BYTES_MAX = 4 * KiB;

let pendingCalls = 0;
let held: Uint8Array | undefined;

/** Blocks while the agent is behind, which slows a guest that writes too fast. */
export function send(type: number, bytes: Uint8Array): void {
  write(afterHeld(type, bytes));
}

export function sendHeld(): void {
  if (held) write(held);
}

function write(frames: Uint8Array): void {
  transfer(frames.length, (done) => writeSync(STDOUT_FD, frames, done));
  held = undefined;
}

/** Sends a small frame together with the next one, since each write wakes the agent. */
export function sendLater(type: number, bytes: Uint8Array): void {
  if ((held?.length ?? 0) + bytes.length > HELD_BYTES_MAX) send(type, bytes);
  else held = afterHeld(type, bytes);
}

function afterHeld(type: number, bytes: Uint8Array): Uint8Array {
  const frame = encodeFrame({ type, bytes });
  return held ? Buffer.concat([held, frame]) : frame;
}

export function receive<Head>(): Message<Head> {
  return decodeMessage(read(read(FRAME_HEADER_BYTES).readUInt32BE(1)));
}

export function notifyHost(head: HostCall, bytes?: Uint8Array): void {
  send(NOTICE, encodeMessage({ head, bytes }));
}

/** The notice goes with the next frame. */
export function notifyHostLater(head: HostCall): void {
  sendLater(NOTICE, encodeMessage({ head }));
}

/** `meanwhile` runs while the agent works, and must not call the host. */
export function callHost(
  head: HostCall,
  bytes?: Uint8Array,
  meanwhile?: () => void,
): Message<HostReply> {
  pendingCalls++;
  send(CALL, encodeMessage({ head, bytes }));
  meanwhile?.();
  const reply = receive<HostReply>();
  pendingCalls--;
  return reply;
}

/**
 * False once a stack overflow has interrupted a call, whose reply would be read as the next
 * request.
 */
export function isInSync(): boolean {
  return pendingCalls === 0;
}

function read(length: number): Buffer {
  const buffer = Buffer.allocUnsafe(length);
  transfer(length, (done) => readSync(STDIN_FD, buffer, done, length - done, null));
  return buffer;
}

/** Exits the process if the agent has closed the pipe. */
function transfer(length: number, step: (done: number) => number): void {
  for (let done = 0; done < length; ) {
    try {
      done += step(done) || process.exit(0);
    } catch (error) {
      // A guest that calls the host with its stack nearly full must trap like any other.
      if (isStackOverflow(error)) throw error;
      if (codeOf(error) !== "EAGAIN" && codeOf(error) !== "EINTR") process.exit(1);
      sleepSync(1);
    }
  }
}

/** Returns the host's path of a new directory, which the agent removes after the run. */
export function createTmp(): string {
  return callHost({ op: "createTmp" }).head.path ?? "";
}
