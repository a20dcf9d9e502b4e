import { errnoOf, RIGHT, WasiError } from "./abi.ts";
import type { Calls, Guest } from "./call.ts";

const SUBSCRIPTIONS_MAX = 4096;
const SUBSCRIPTION_BYTES = 48;
const EVENT_BYTES = 32;
const EVENT = { clock: 0, read: 1, write: 2 };
const ABSOLUTE_TIME = 1;
const HANG_UP = 1;

const sleeper = new Int32Array(new SharedArrayBuffer(4));

export function sleepSync(ms: number): void {
  Atomics.wait(sleeper, 0, 0, ms);
}

interface Subscription {
  userdata: bigint;
  type: number;
  /** The time from the start of the call. Files and the standard streams are always ready. */
  readyInNs: number;
  errno: number;
  bytesReady: number;
  flags: number;
}

export const pollCalls: Calls = {
  poll_oneoff(
    guest,
    memory,
    subscriptionsAt: number,
    eventsAt: number,
    count: number,
    countAt: number,
  ) {
    if (count === 0 || count > SUBSCRIPTIONS_MAX) throw new WasiError("EINVAL");
    const subscriptions = Array.from({ length: count }, (_, index) =>
      readSubscription(
        guest,
        memory.view(subscriptionsAt + index * SUBSCRIPTION_BYTES, SUBSCRIPTION_BYTES),
      ),
    );

    const startNs = process.hrtime.bigint();
    const soonestNs = Math.min(...subscriptions.map(({ readyInNs }) => readyInNs));
    let waitedNs = 0;
    while (waitedNs < soonestNs) {
      sleepSync((soonestNs - waitedNs) / 1e6);
      waitedNs = Number(process.hrtime.bigint() - startNs);
    }

    const ready = subscriptions.filter(({ readyInNs }) => readyInNs <= waitedNs);
    ready.forEach(({ userdata, errno, type, bytesReady, flags }, index) => {
      const event = memory.blank(eventsAt + index * EVENT_BYTES, EVENT_BYTES);
      event.setBigUint64(0, userdata, true);
      event.setUint16(8, errno, true);
      event.setUint8(10, type);
      event.setBigUint64(16, BigInt(bytesReady), true);
      event.setUint16(24, flags, true);
    });
    memory.setU32(countAt, ready.length);
  },
};

/** A bad clock or descriptor is reported in its own event, and does not fail the call. */
function readSubscription({ clocks, descriptors, stdin }: Guest, view: DataView): Subscription {
  const type = view.getUint8(8);
  if (type > EVENT.write) throw new WasiError("EINVAL");
  const subscription = {
    userdata: view.getBigUint64(0, true),
    type,
    readyInNs: 0,
    errno: 0,
    bytesReady: 0,
    flags: 0,
  };
  try {
    if (type === EVENT.clock) {
      const nowNs = clocks.nowNs(view.getUint32(16, true));
      const isAbsolute = view.getUint16(40, true) & ABSOLUTE_TIME;
      return {
        ...subscription,
        readyInNs: Number(view.getBigUint64(24, true) - (isAbsolute ? nowNs : 0n)),
      };
    }
    const descriptor = descriptors.get(view.getUint32(16, true), RIGHT.poll);
    const mode = type === EVENT.read ? RIGHT.read : RIGHT.write;
    if (!(descriptor.rights.base & mode)) throw new WasiError("EBADF");
    if (type === EVENT.write) return subscription;
    if (descriptor.kind !== "file") return { ...subscription, bytesReady: stdin.bytesLeft };
    const bytesReady = Math.max(0, descriptor.file.size - descriptor.file.position);
    return { ...subscription, bytesReady, flags: bytesReady === 0 ? HANG_UP : 0 };
  } catch (error) {
    const errno = errnoOf(error);
    if (errno === undefined) throw error;
    return { ...subscription, errno };
  }
}
