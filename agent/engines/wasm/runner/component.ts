import { RunError } from "../../../../core/base/failure.ts";
import { STDERR } from "../../../../core/base/frames.ts";
import { listSome, quote } from "../../../../core/base/messages.ts";
import { OWN_MEMORIES } from "../binary/confine.ts";
import type { RunRequest } from "../runner-protocol.ts";
import { Pipe } from "../to-host/pipe.ts";
import { GuestExit } from "../wasip1/abi.ts";
import { print } from "../wasip1/fd-operations.ts";
import { IncomingRequest, ResponseOutparam } from "../wasip2/http-incoming.ts";
import { importsFor } from "../wasip2/imports.ts";
import { collectIfGrown } from "./garbage.ts";
import { Memories } from "./memories.ts";
import type { Component } from "./module-cache.ts";
import { withModuleFile } from "./module-files.ts";
import { causeOfTrap, type Session } from "./session.ts";

const COMMAND = "wasi:cli/run@0.2.";
const HANDLER = "wasi:http/incoming-handler@0.2.";

interface Instance {
  /** The exported interface that the instance was created to run. */
  entry: { run(): void; handle(request: IncomingRequest, reply: ResponseOutparam): void };
  /** Drops every resource that the instance has open. */
  stop(): void;
}

/** Runs a command to its end, or a handler until the runner is killed. */
export async function runComponent(component: Component, session: Session): Promise<void> {
  const { entrypoint, imports, hasPorts, args } = session.request;
  if (entrypoint !== "_start" || imports.length > 0) {
    const message = "EntryModule is a component, which takes no Entrypoint and no ImportModules";
    throw new RunError("InvalidModule", message, "Leave them out, and compose its parts into one.");
  }
  const [command, handler] = [COMMAND, HANDLER].map((prefix) =>
    component.exports.find((name) => name.startsWith(prefix)),
  );
  if (session.request.isHandler && !importsAny(component, /^is-handler$/))
    throw endOnOldInterpreter(session.request);
  // Each method of `wasi:filesystem` that takes a path has a name that ends in `-at`.
  if (importsAny(component, /^\[method]descriptor\..*-at$/)) session.wasi.preopenRoot();
  // A component that exports both runs as a command if it has arguments, since handlers take none.
  if (handler && hasPorts && !(command && args.length > 0))
    return serve(() => instantiate(component, handler, session), session);
  if (!command) throw noEntry(component, handler !== undefined);
  const { entry } = instantiate(component, command, session);
  try {
    entry.run();
  } catch (thrown) {
    // jco throws `undefined` for an error that has no value.
    throw thrown === undefined ? new GuestExit(1) : thrown;
  }
}

/** Serves requests in turn. Each gets a new instance, as handlers expect, so a crash fails only one. */
async function serve(start: () => Instance, { wasi }: Session): Promise<never> {
  let instance = start();
  const listener = Pipe.open({ kind: "serve" });
  for (;;) {
    const { head } = listener.take(true);
    const pipe = new Pipe(head.handle);
    try {
      instance.entry.handle(new IncomingRequest(head, pipe), new ResponseOutparam(pipe));
    } catch (thrown) {
      if (thrown instanceof RunError) throw thrown;
      const cause =
        thrown instanceof GuestExit ? `it exited with code ${thrown.code}` : causeOfTrap(thrown);
      print(wasi.guest, STDERR, Buffer.from(`The handler crashed: ${cause}\n`));
    }
    instance.stop();
    pipe.close();
    await new Promise(setImmediate);
    collectIfGrown();
    instance = start();
  }
}

function instantiate(component: Component, entry: string, session: Session): Instance {
  const { request, wasi, instances } = session;
  const memories = new Memories([...component.modules.values()], request.memoryBytesMax);
  const exports = component.instantiate(
    (name) => component.modules.get(name),
    importsFor(wasi, request),
    (compiled, imports) => {
      const own = { [OWN_MEMORIES]: memories.create(compiled) };
      const instance = new WebAssembly.Instance(compiled.module, { ...imports, ...own });
      instances.add(instance);
      return instance;
    },
  );
  return {
    entry: exports[entry] as Instance["entry"],
    stop() {
      instances.clear();
      (exports._util as Pick<Instance, "stop">).stop();
    },
  };
}

function importsAny({ modules }: Component, pattern: RegExp): boolean {
  return [...modules.values()].some(({ imports }) =>
    imports.some(({ name }) => pattern.test(name)),
  );
}

/** A Python interpreter from before handlers would run the script once. It still serves other scripts. */
function endOnOldInterpreter({ args: [location = ""], mounts }: RunRequest): unknown {
  const script = { label: "The script", names: [], location };
  const source = withModuleFile(script, mounts, (read) => Buffer.from(read()).toString());
  if (!/^[^#\n]*\bon_(?:message|tick)\b/m.test(source)) return new GuestExit(0);
  return new RunError(
    "MissingImport",
    "The job's Python interpreter was built before Dunlin had handlers",
    "Build a new one with `dunlin interpreter add python`, and submit the job again.",
  );
}

function noEntry({ exports }: Component, isHandler: boolean): RunError {
  if (isHandler) {
    const message = "EntryModule is a wasi:http handler, and the task has no port";
    const hint =
      "Run it as a service, with Network: {Ports: [{Name: http}]}, or with --service --port 8080.";
    return new RunError("MissingEntrypoint", message, hint);
  }
  const offered = exports.length > 0 ? listSome(exports.map(quote), 8) : "nothing";
  return new RunError(
    "MissingEntrypoint",
    `EntryModule is a component that exports ${offered}`,
    "Build it for the world wasi:cli/command or wasi:http/proxy, of WASI 0.2.",
  );
}
