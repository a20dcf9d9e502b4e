import { join } from "node:path";
import { FileCache } from "../../agent/cache/file-cache.ts";
import { removeTree, Workspace } from "../../agent/disk/workspace.ts";
import { AddressPolicy } from "../../agent/egress/address-policy.ts";
import { Gate } from "../../agent/egress/gate.ts";
import { PortPool } from "../../agent/engines/ports.ts";
import { WasmEngine } from "../../agent/engines/wasm/wasm-engine.ts";
import { execute } from "../../agent/runs/execute.ts";
import { RunError } from "../../core/base/failure.ts";
import { runMsMax } from "../../core/model/task/task.ts";
import type { Platform } from "../../core/platform/platform.ts";
import type { SqlRun, SqlSandbox } from "../../orchestrator/query/sql-sandbox.ts";

/** Gives the orchestrator the agent's engine, so that a merge has the sandbox and the limits of a task. */
export async function openSqlSandbox(
  platform: Platform,
  directory: string,
  runnerCommand?: [string, ...string[]],
): Promise<SqlSandbox> {
  const { clock, logger, random } = platform;
  const cache = await FileCache.open(join(directory, "cache"), 0, platform);
  const engine = new WasmEngine({ clock, logger, cache, ports: new PortPool(), runnerCommand });

  async function run({ task, inputs, write, signal }: SqlRun): Promise<void> {
    const executionId = random.uuid();
    const workspace = new Workspace(join(directory, executionId));
    const gate = new Gate(task.Network, new AddressPolicy([]), ignore);
    const limits = { task, gate, signal, clock, timeLeftMs: runMsMax(task), isAdoptable: false };
    try {
      const { failure } = await execute(
        { ...limits, secrets: [], log: ignore, captureStdout: write },
        (signal, write) =>
          engine.run({
            executionId,
            number: 1,
            task,
            env: {},
            mounts: inputs.map((input) => ({ ...input, writable: false })),
            results: [],
            workspace,
            gate,
            stagedAt() {
              throw new Error("a merge has no sources");
            },
            write,
            notify: ignore,
            announce: ignore,
            withMountsLocked: (mount) => mount(),
            signal,
          }),
      );
      if (failure) throw RunError.from(failure);
    } finally {
      await workspace.release();
      if (workspace.exists) await removeTree(workspace.root);
    }
  }

  return { run, close: () => engine.close().then(() => cache.close()) };
}

function ignore(): void {}
