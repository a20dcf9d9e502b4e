import { TaskRunner } from "../../agent/runs/task-runner.ts";
import { RunError } from "../../core/base/failure.ts";
import { STDOUT } from "../../core/base/frames.ts";
import { demandOf } from "../../core/model/task/task.ts";
import { sleep } from "../../core/platform/clock.ts";
import { abortable } from "../../core/platform/promises.ts";
import { taskOf } from "../../core/protocol/messages.ts";
import { refKeyOf } from "../../orchestrator/blobs/references.ts";

const DYING_MS = 50;
const UPLOAD_RETRY_MS = 5000;

/** An engine whose tasks only take time. Each is in `node.tasks` while it runs, where `exit` ends it early. */
export function sleepEngine(fleet, node) {
  const { clock } = node.life;
  const tasks = new Set();
  node.tasks = tasks;
  const engine = {
    stopsGracefully: node.stopsGracefully,
    /** On a node that `takesSeries`, it makes some or all of the runs that follow. */
    async run(run) {
      const following = node.takesSeries ? (run.series?.following ?? []) : [];
      let exit = await engine.runOnce(run);
      for (const { env, stdin } of following) {
        if (fleet.random.chance(0.02)) break;
        run.series.onNext(exit);
        exit = await engine.runOnce({ ...run, env: { ...run.env, ...env }, stdin });
      }
      return exit;
    },
    async runOnce({ task, env, executionId, number, stdin, write, signal }) {
      signal.throwIfAborted();
      const { ms, exitCode, failsWith } = task.Engine.Params;
      const start = {
        jobId: env.DUNLIN_JOB_ID,
        version: node.disk.read(`execution/${executionId}`)?.assignment?.execution.jobVersion,
        executionId,
        partition: Number(env.DUNLIN_PARTITION_INDEX),
        run: number,
        nodeId: node.id,
        atMs: fleet.time.nowMs,
        cpu: demandOf(task).CPU,
        env,
      };
      fleet.onStart(start);
      fleet.starts.push(start);
      if (node.isBroken) throw new Error("broken");
      const failure = failsWith || node.failsWith;
      if (failure) throw new RunError(failure, "Simulated", "None.");

      const exited = new Promise((resolve) => {
        start.exit = resolve;
      });
      const cancel = clock.after(ms, () => start.exit(exitCode));
      tasks.add(start);
      const cpuInUse = [...tasks].reduce((sum, { cpu }) => sum + cpu, 0);
      node.peakCpu = Math.max(node.peakCpu, cpuInUse);
      try {
        start.exitCode = await abortable(exited, signal);
        if (task.Publisher.Type === "mqtt") write(STDOUT, stdin ?? Buffer.from(env.TRIGGER_TIME));
        return { code: start.exitCode };
      } finally {
        cancel();
        if (signal.aborted) await sleep(clock, DYING_MS);
        tasks.delete(start);
      }
    },
  };
  return engine;
}

/** Stands in for HTTPS to the orchestrator. Like the real client, it tries until it gets through. */
export function uploaderFor({ hub }, node) {
  const { life } = node;
  return {
    async upload(upload, { sha256 }, signal) {
      try {
        await sleep(life.clock, 20, signal);
        while (life.isCutOff || node.stuckUpload === upload.executionId || hub.life.isOver)
          await sleep(life.clock, UPLOAD_RETRY_MS, signal);
        hub.disk.plant(refKeyOf(upload), sha256);
      } catch {
        throw new RunError("TransferFailed", "Cut short", "None.");
      }
    },
  };
}

// Real files would take real time, and no seed would replay. So a long log is only said to be there.
const { run } = TaskRunner.prototype;
TaskRunner.prototype.run = async function (assignment, ...rest) {
  const sealed = await run.call(this, assignment, ...rest);
  const log = { path: "log", bytes: 2 ** 20, sha256: "0".repeat(64) };
  return taskOf(assignment).Engine.Params.uploads ? { ...sealed, log } : sealed;
};
