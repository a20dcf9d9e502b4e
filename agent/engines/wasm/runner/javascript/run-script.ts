import { randomFillSync } from "node:crypto";
import { RunError } from "../../../../../core/base/failure.ts";
import { formatBytes } from "../../../../../core/base/units.ts";
import type { ModuleRequest } from "../../runner-protocol.ts";
import { exchange } from "../../to-host/exchange.ts";
import { GuestExit } from "../../wasip1/abi.ts";
import { withModuleFile } from "../module-files.ts";
import type { Session } from "../session.ts";
import { compressionCalls } from "./compression-calls.ts";
import { bytesOf, fileCalls } from "./file-calls.ts";
import { hashCalls } from "./hash-calls.ts";
import type { ProcessCalls, ScriptStart } from "./host-interface.ts";
import { localeCalls } from "./locale-calls.ts";
import { networkCalls } from "./network-calls.ts";
import { GuestException, OutOfMemory } from "./quickjs.ts";
import { Sandbox } from "./sandbox.ts";
import { MappedScript } from "./stack-trace.ts";
import { textCalls } from "./text-calls.ts";

/** Runs a JavaScript module until it exits. It ends by throwing, as a WASI module's exit does. */
export async function runScript(session: Session, entry: ModuleRequest): Promise<never> {
  const { mounts, args, env, hasPorts, isHandler, memoryBytesMax } = session.request;
  const name = entry.names[0] ?? "script.js";
  const script = new MappedScript(
    name,
    withModuleFile(entry, mounts, (read) => read()),
  );
  if (isHandler) {
    const { definesHandler } = await import("./defines-handler.ts");
    if (!definesHandler(Buffer.from(script.code).toString())) throw new GuestExit(0);
  }
  session.wasi.preopenRoot();
  try {
    const sandbox = new Sandbox(session, {
      ...fileCalls(session.wasi.guest),
      ...networkCalls,
      ...textCalls,
      ...compressionCalls(),
      ...hashCalls(),
      ...localeCalls(),
      ...processCalls(script, session),
    });
    const argv = ["node", name.replace(/^\/*/, "/"), ...args];
    sandbox.call("start", { argv, env, hasPorts, isHandler } satisfies ScriptStart);
    reportingUncaught(sandbox, () =>
      sandbox.call("onEvaluated", sandbox.vm.evaluate(script.code, name, "module")),
    );
    for (;;)
      reportingUncaught(sandbox, () => {
        sandbox.vm.runJobs();
        sandbox.call("step");
      });
  } catch (error) {
    // The runtime throws to the host only when it has no memory left to report an error.
    if (!(error instanceof OutOfMemory || error instanceof GuestException)) throw error;
    throw new RunError(
      "MemoryLimit",
      `The script ran out of memory, with a limit of ${formatBytes(memoryBytesMax)}`,
      "Raise Resources.Memory (--memory), or read large files line by line.",
    );
  }
}

function reportingUncaught(sandbox: Sandbox, run: () => void): void {
  try {
    run();
  } catch (error) {
    if (!(error instanceof GuestException)) throw error;
    sandbox.call("onUncaught", error);
    sandbox.vm.free(error);
  }
}

function processCalls(script: MappedScript, { wasi }: Session): ProcessCalls {
  const startMs = performance.now();
  return {
    exit(code) {
      throw new GuestExit(Number(code) & 0xff);
    },
    now: () => performance.now() - startMs,
    exchange: (sent, waitMs) =>
      exchange(
        wasi.guest.clocks,
        String(sent),
        waitMs === undefined ? undefined : Number(waitMs) || 0,
      ).toString(),
    fillRandom: (bytes) => void randomFillSync(bytesOf(bytes)),
    formatStack: (frames) => script.formatStack(frames),
  };
}
