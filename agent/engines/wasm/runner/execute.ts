import { messageOf } from "../../../../core/base/errors.ts";
import { type Failure, failure, RunError } from "../../../../core/base/failure.ts";
import { listSome, quote } from "../../../../core/base/messages.ts";
import { formatBytes } from "../../../../core/base/units.ts";
import { isStackOverflow } from "../../../../core/platform/runtime.ts";
import type { EngineRun, Exit } from "../../engine.ts";
import { TABLE_ENTRIES_MAX } from "../binary/confine.ts";
import { GROW_RESULT_EXPORTS } from "../binary/watch-growth.ts";
import type { Message, RunRequest, RunResult } from "../runner-protocol.ts";
import { createTmp } from "../to-host/stdio.ts";
import { GuestExit } from "../wasip1/abi.ts";
import { Wasi } from "../wasip1/wasi.ts";
import { Linker } from "./linker.ts";
import type { ModuleCache } from "./module-cache.ts";
import { loadModule } from "./module-files.ts";
import type { StoreCache } from "./reuse/store-cache.ts";
import { causeOfTrap, type Session } from "./session.ts";

let stores: StoreCache | undefined;

/** Runs one guest to its end. */
export async function execute(
  { head: request, bytes }: Message<RunRequest>,
  cache: ModuleCache,
  write: EngineRun["write"],
): Promise<RunResult> {
  const stdin = request.stdinFile ?? bytes;
  let wasi: Wasi;
  try {
    wasi = new Wasi({
      ...request,
      stdin,
      write,
      createTmp: request.hasTmp ? createTmp : undefined,
    });
  } catch (error) {
    if (error instanceof RunError) return { failure: error.failure, reusable: true };
    const message = `An input can't be mounted: ${messageOf(error)}`;
    return {
      failure: failure(
        "InputMissing",
        message,
        "The input changed after the node accepted the job.",
      ),
      reusable: true,
    };
  }
  const instances = new Set<WebAssembly.Instance>();
  const session = { request, cache, wasi, instances };
  let thrown: unknown = new GuestExit(0);
  try {
    await runEntry(session);
  } catch (error) {
    thrown = error;
  } finally {
    wasi.close();
  }

  // A guest can catch what the host throws, but it can't undo an exit or an exceeded limit.
  const ending = wasi.ending ?? thrown;

  const mayHaveLeaked = !(
    ending instanceof GuestExit ||
    ending instanceof WebAssembly.RuntimeError ||
    isTasksFault(ending)
  );
  return { ...outcomeOf(ending, refusedGrowth([...instances], request)), reusable: !mayHaveLeaked };
}

async function runEntry(session: Session): Promise<void> {
  const { request } = session;
  if ("query" in request.entry)
    return (await import("./sql/run-query.ts")).runQuery(session, request.entry.query);
  if (request.isJavaScript)
    await (await import("./javascript/run-script.ts")).runScript(session, request.entry);
  if (request.reuseKey !== undefined)
    session.stores = stores ??= new (await import("./reuse/store-cache.ts")).StoreCache();
  const entry = loadModule(request.entry, session);
  if ("instantiate" in entry) await (await import("./component.ts")).runComponent(entry, session);
  else entrypointOf(new Linker(session).link(request.entry, entry), request.entrypoint)();
}

function isTasksFault(ending: unknown): boolean {
  return ending instanceof RunError && ending.failure.type !== "NodeError";
}

function entrypointOf(exports: WebAssembly.Exports, name: string): () => void {
  const entrypoint = exports[name];
  const isCallable = (value: unknown): boolean => typeof value === "function" && value.length === 0;
  if (isCallable(entrypoint)) return entrypoint as () => void;
  const functions = Object.keys(exports).filter((key) => isCallable(exports[key]));
  throw new RunError(
    "MissingEntrypoint",
    `EntryModule exports no function ${quote(name)} that takes no arguments`,
    functions.length > 0
      ? `Set Entrypoint to one of: ${listSome(functions.map(quote), 8)}.`
      : "Build it as a WASI command, which exports _start.",
  );
}

function outcomeOf(
  ending: unknown,
  likelyCause: Failure | undefined,
): { exit: Exit } | { failure: Failure } {
  if (ending instanceof GuestExit) return { exit: { code: ending.code, likelyCause } };
  if (ending instanceof RunError) return { failure: ending.failure };
  const trap = (hint: string): Failure =>
    failure("Trap", `The task trapped: ${causeOfTrap(ending)}`, hint);
  if (isStackOverflow(ending))
    return { failure: trap("Its calls nest too deeply. Look for a recursion that does not end.") };
  return {
    failure:
      likelyCause ?? trap("The program crashed. Its stderr may say why: see `dunlin job logs`."),
  };
}

/** A refused `grow` is no failure by itself, but it explains one that follows. */
function refusedGrowth(
  instances: WebAssembly.Instance[],
  { memoryBytesMax }: RunRequest,
): Failure | undefined {
  const wasRefused = (name: string): boolean =>
    instances.some(
      ({ exports }) => (exports[name] as WebAssembly.Global | undefined)?.value === -1,
    );
  if (wasRefused(GROW_RESULT_EXPORTS.memory)) {
    return failure(
      "MemoryLimit",
      `The task ran out of memory, with a limit of ${formatBytes(memoryBytesMax)}`,
      "Raise Resources.Memory, and any maximum that the module was linked with.",
    );
  }
  if (!wasRefused(GROW_RESULT_EXPORTS.table)) return undefined;
  return failure(
    "TableLimit",
    `The task ran out of table entries, with a limit of ${TABLE_ENTRIES_MAX}`,
    "Keep fewer references.",
  );
}
