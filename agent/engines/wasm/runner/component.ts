import { RunError } from "../../../../core/base/failure.ts";
import { STDERR } from "../../../../core/base/frames.ts";
import { listSome, quote } from "../../../../core/base/messages.ts";
import { OWN_MEMORIES } from "../binary/confine.ts";
import type { RunRequest } from "../runner-protocol.ts";
import { Pipe } from "../to-host/pipe.ts";
import { ServedPipe } from "../to-host/served-pipe.ts";
import { isInSync, sendHeld } from "../to-host/stdio.ts";
import { GuestExit } from "../wasip1/abi.ts";
import { print } from "../wasip1/fd-operations.ts";
import { IncomingRequest, ResponseOutparam } from "../wasip2/http-incoming.ts";
import { importsFor, interfacesOf, type RunInterfaces } from "../wasip2/imports.ts";
import { collectIfGrown } from "./garbage.ts";
import { Memories } from "./memories.ts";
import type { Component } from "./module-cache.ts";
import { withModuleFile } from "./module-files.ts";
import type { GlueUtil } from "./reuse/glue.ts";
import type { Store } from "./reuse/store.ts";
import { causeOfTrap, instancesFor, instantiateIn, type Session } from "./session.ts";

const COMMAND = "wasi:cli/run@0.2.";
const HANDLER = "wasi:http/incoming-handler@0.2.";

/** The runtime needs a turn of its event loop now and then, but a reset leaves little garbage. */
const RESETS_PER_PAUSE = 64;

interface Command {
  run(): void;
}

interface Handler {
  handle(request: IncomingRequest, reply: ResponseOutparam): void;
}

type Exports = Record<string, unknown> & { _util: GlueUtil };
type Start = () => { program: Exports; reset?(): void };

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
  const serves = handler !== undefined && hasPorts && !(command && args.length > 0);
  const name = serves ? handler : command;
  if (!name) throw noEntry(component, handler !== undefined);
  const [modules, interfaces] = [
    [...component.modules.values()],
    interfacesOf(session.wasi, session.request),
  ];
  const start: Start = () =>
    instancesFor(session, modules, interfaces, (store) =>
      instantiate(component, interfaces, session, store),
    );
  if (serves) return serve(start, name, session);
  const { program, reset } = start();
  reset?.();
  try {
    (program[name] as Command).run();
  } catch (thrown) {
    // jco throws `undefined` for an error that has no value.
    throw thrown === undefined ? new GuestExit(1) : thrown;
  }
}

/** Serves requests in turn. Each finds a clean instance, as handlers expect, so a crash fails only one. */
async function serve(start: Start, name: string, { wasi, instances }: Session): Promise<never> {
  let { program, reset } = start();
  const listener = Pipe.open({ kind: "serve", sendsSmallBodies: true });
  for (let count = 1; ; count++) {
    // The agent answers the last client and reads the next request while the instance is reset.
    const accepted = listener.take(true, reset);
    const pipe = new ServedPipe(accepted);
    try {
      const request = new IncomingRequest(accepted.head, pipe);
      (program[name] as Handler).handle(request, new ResponseOutparam(pipe));
    } catch (thrown) {
      if (thrown instanceof RunError || !isInSync()) throw thrown;
      const cause =
        thrown instanceof GuestExit ? `it exited with code ${thrown.code}` : causeOfTrap(thrown);
      print(wasi.guest, STDERR, Buffer.from(`The handler crashed: ${cause}\n`));
    }
    dropResources(program._util);
    pipe.close();
    instances.clear();
    if (!reset || count % RESETS_PER_PAUSE === 0) {
      // A client whose request failed must not wait for a new instance.
      sendHeld();
      await new Promise(setImmediate);
      collectIfGrown();
    }
    ({ program, reset } = start());
  }
}

/** jco's `stop` creates an error, whose stack trace would take longer than all else that it does. */
function dropResources(util: GlueUtil): void {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    util.stop();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

function instantiate(
  component: Component,
  interfaces: RunInterfaces,
  { request, instances }: Session,
  store?: Store<RunInterfaces>,
): Exports {
  const memories = new Memories([...component.modules.values()], request.memoryBytesMax);
  const exports = component.instantiate(
    (name) => component.modules.get(name),
    importsFor(interfaces, store && ((select) => store.forward(select))),
    (compiled, imports) => {
      const own = { [OWN_MEMORIES]: memories.create(compiled) };
      const instance = instantiateIn(store, compiled, { ...imports, ...own });
      instances.add(instance);
      return instance;
    },
  ) as Exports;
  store?.addGlue(exports._util);
  return exports;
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
