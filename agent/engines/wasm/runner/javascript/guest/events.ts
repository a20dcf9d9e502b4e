import { EventEmitter as Base } from "events";
import { defineMethods, missing, refuseOptions } from "./errors.ts";
import { lazyFunction } from "./load-lazy.ts";

/** npm's `events` is an older Node's, and would ignore the newer options. */
export const EventEmitter = new Proxy(Base, {
  construct(target, args, subclass) {
    refuseOptions("EventEmitter", args[0], "captureRejections");
    return Reflect.construct(target, args, subclass);
  },
});

Object.assign(Base, missing("events", "addAbortListener EventEmitterAsyncResource"), {
  EventEmitter,
  once: lazyFunction("event-promises", "once"),
  on: lazyFunction("event-promises", "on"),
  getEventListeners: (emitter: Base, name: string) => emitter.listeners(name),
  setMaxListeners(count: number, ...targets: Partial<Base>[]): void {
    if (targets.length === 0) Base.defaultMaxListeners = count;
    for (const target of targets) target.setMaxListeners?.(count);
  },
});

defineMethods(Base.prototype, { constructor: EventEmitter });
