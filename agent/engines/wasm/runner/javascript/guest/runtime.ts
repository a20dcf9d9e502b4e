import type { ScriptRuntime, StackFrame } from "../host-interface.ts";
import { Buffer } from "./buffer.ts";
import { console } from "./console.ts";
import { codedError } from "./errors.ts";
import { runNext, runTicks } from "./event-loop.ts";
import { fetch } from "./fetch.ts";
import { definesHandler, prepareHandler } from "./handler.ts";
import { host } from "./host.ts";
import { Headers, Request, Response } from "./http-messages.ts";
import { inspect } from "./inspect.ts";
import { lazyFunction } from "./load-lazy.ts";
import "./locale.ts";
import { moduleSource, performance, require, timers } from "./modules.ts";
import { exit, process } from "./process.ts";
import { crypto, random } from "./random.ts";
import { ReadableStream } from "./readable-stream.ts";
import { type Handler, serve } from "./serve.ts";

/** The bundle's wrapper function has this parameter. */
declare const runtimeExports: object;

/** Node's exit code for a top-level `await` that nothing can resolve. */
const UNSETTLED_AWAIT_EXIT_CODE = 13;

/** Node's exit code for an error in the handler of uncaught errors. */
const FAILED_HANDLER_EXIT_CODE = 7;

const unhandled = new Map<object, unknown>();
let hasPorts = false;
let runHandler: ReturnType<typeof prepareHandler> | undefined;
let hasEvaluated = false;
let hasAnnouncedExit = false;

Object.assign(globalThis, timers, {
  global: globalThis,
  require,
  console,
  process,
  crypto,
  Buffer,
});
Object.assign(globalThis, { fetch, Headers, ReadableStream, Request, Response });
Object.assign(globalThis, { performance, structuredClone: lazyFunction("clone", "clone") });
Math.random = random;

// QuickJS's own stack has no message, and names positions in the bundle.
Error.stackTraceLimit = 20;
Error.prepareStackTrace = (error, sites) => {
  const frames = sites.map(
    (site): StackFrame => [
      site.getFunctionName() ?? "",
      site.getFileName() ?? "",
      site.getLineNumber() ?? 0,
      site.getColumnNumber() ?? 0,
    ],
  );
  return Error.prototype.toString.call(error) + host.formatStack(frames);
};

function onUncaught(error: unknown, origin = "uncaughtException"): void {
  try {
    process.emit("uncaughtExceptionMonitor", error, origin);
    if (process.emit("uncaughtException", error, origin)) return;
  } catch (second) {
    console.error(second);
    host.exit(FAILED_HANDLER_EXIT_CODE);
  }
  console.error(error instanceof Error ? inspect(error) : `Uncaught ${inspect(error)}`);
  exit(1);
}

function onExports(exports: Record<string, unknown>): void {
  const handler = exports.default;
  hasEvaluated = true;
  if (runHandler) return void runHandler(exports).catch(onUncaught);
  if (definesHandler(exports)) {
    console.error(
      "The script exports onMessage or onTick, and the job has no messages or ticks. Give a daemon a Trigger with MQTT, File or Every, or try the job with `dunlin test`.",
    );
    exit(1);
  }
  if (typeof (handler as Partial<Handler> | undefined)?.fetch !== "function") return;
  if (hasPorts) void serve(handler as Handler);
  else {
    console.error(
      "The script exports an HTTP handler, and the task has no port. Run it with --service --port 8080, or give it Network: {Ports: [{Name: http}]}.",
    );
    exit(1);
  }
}

/** Returns whether there was one. A rejection counts once the promise callbacks have all run. */
function reportRejection(): boolean {
  for (const [promise, reason] of unhandled) {
    unhandled.delete(promise);
    if (process.emit("unhandledRejection", reason, promise)) return true;
    const message = `A promise was rejected with ${inspect(reason)}, and nothing handled that`;
    const error =
      reason instanceof Error ? reason : codedError(Error, "ERR_UNHANDLED_REJECTION", message);
    onUncaught(error, "unhandledRejection");
    return true;
  }
  return false;
}

Object.assign(runtimeExports, {
  start(settings) {
    process.argv.push(...settings.argv);
    Object.assign(process.env, settings.env);
    hasPorts = settings.hasPorts;
    if (settings.isHandler) runHandler = prepareHandler();
  },
  moduleSource,
  onUncaught,
  onEvaluated(exports) {
    void exports.then(onExports, (error: unknown) => {
      hasEvaluated = true;
      // QuickJS also rejects an inner promise of the module with the same error.
      for (const [promise, reason] of unhandled) if (reason === error) unhandled.delete(promise);
      onUncaught(error);
    });
  },
  onRejection(promise, reason, isHandled) {
    if (isHandled) unhandled.delete(promise);
    else unhandled.set(promise, reason);
  },
  step() {
    if (runTicks() || reportRejection()) return;
    if (runNext()) {
      hasAnnouncedExit = false;
      return;
    }
    if (!hasAnnouncedExit) {
      hasAnnouncedExit = true;
      if (process.emit("beforeExit", Number(process.exitCode ?? 0))) return;
    }
    if (hasEvaluated) exit();
    console.error("The script ended at a top-level await that nothing could resolve.");
    exit(process.exitCode ?? UNSETTLED_AWAIT_EXIT_CODE);
  },
} satisfies ScriptRuntime);
