import { randomFillSync } from "node:crypto";
import { GuestExit, WasiError } from "./abi.ts";
import type { Call, Calls } from "./call.ts";
import type { GuestMemory } from "./guest-memory.ts";

/** `randomFillSync` takes no more than 2 GiB, and on some runtimes 64 KiB. */
const RANDOM_BYTES_MAX = 65_536;

export function fillRandomly(buffer: Uint8Array): Uint8Array {
  for (let at = 0; at < buffer.length; at += RANDOM_BYTES_MAX)
    randomFillSync(buffer.subarray(at, at + RANDOM_BYTES_MAX));
  return buffer;
}

function writeSizes(
  memory: GuestMemory,
  strings: Uint8Array[],
  countAt: number,
  sizeAt: number,
): void {
  memory.setU32(countAt, strings.length);
  memory.setU32(
    sizeAt,
    strings.reduce((sum, { length }) => sum + length, 0),
  );
}

function writeStrings(
  memory: GuestMemory,
  strings: Uint8Array[],
  pointersAt: number,
  bufferAt: number,
): void {
  let address = bufferAt;
  strings.forEach((string, index) => {
    memory.setU32(pointersAt + index * 4, address);
    memory.bytes(address, string.length).set(string);
    address += string.length;
  });
}

/** A core module never has a socket, so these calls fail even on a valid descriptor. */
const noSockets: Call = ({ descriptors }, _memory, fd: number) => {
  descriptors.get(fd);
  throw new WasiError("ENOTSUP");
};

export const processCalls: Calls = {
  args_sizes_get: ({ args }, memory, countAt: number, sizeAt: number) =>
    writeSizes(memory, args, countAt, sizeAt),
  args_get: ({ args }, memory, pointersAt: number, bufferAt: number) =>
    writeStrings(memory, args, pointersAt, bufferAt),
  environ_sizes_get: ({ env }, memory, countAt: number, sizeAt: number) =>
    writeSizes(memory, env, countAt, sizeAt),
  environ_get: ({ env }, memory, pointersAt: number, bufferAt: number) =>
    writeStrings(memory, env, pointersAt, bufferAt),

  clock_res_get({ clocks }, memory, clock: number, resultAt: number) {
    memory.setU64(resultAt, clocks.resolutionNs(clock));
  },
  clock_time_get({ clocks }, memory, clock: number, _precision: bigint, resultAt: number) {
    memory.setU64(resultAt, clocks.nowNs(clock));
  },
  random_get(_guest, memory, address: number, length: number) {
    fillRandomly(memory.bytes(address, length));
  },

  proc_exit(_guest, _memory, code: number) {
    // The code is used after this call, so a guest's wrong import type must be caught here.
    if (typeof code !== "number") throw new TypeError("proc_exit takes one i32");
    throw new GuestExit(code);
  },
  proc_raise() {
    throw new WasiError("ENOTSUP");
  },
  sched_yield() {},

  sock_accept: noSockets,
  sock_recv: noSockets,
  sock_send: noSockets,
  // The specification's test suite requires this one to say that the descriptor is no socket.
  sock_shutdown({ descriptors }, _memory, fd: number) {
    descriptors.get(fd);
    throw new WasiError("ENOTSOCK");
  },
};
