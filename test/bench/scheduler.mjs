// Times the scheduler alone, with no store and no network: a task ends, and its room goes to the next job.
import { readSubmission } from "../../dist/core/jobfile/schema/job-schema.js";
import { schedule } from "../../dist/orchestrator/scheduler/schedule.js";
import { LiveState } from "../../dist/orchestrator/state/live-state.js";
import { percentile, show } from "./harness.mjs";

const NODES = 100;
const CHOICES = 5000;
const INFO = {
  labels: {},
  capacity: { CPU: 4, Memory: 2 ** 32, Disk: 0, GPU: 0 },
  executionsMax: 64,
  engines: ["wasm"],
  sources: [],
  publishers: ["local"],
  allowedPaths: [],
  network: "none",
};

function measure(waitingCount, queueCount, Preemptible) {
  const now = { wallMs: 0, steadyMs: 0 };
  const state = new LiveState(() => ({ connected: true, heardSteadyMs: now.steadyMs }));
  for (let index = 0; index < NODES; index++)
    state.putNode({
      id: `n${index}`,
      keyId: `${index}`,
      membership: "APPROVED",
      info: INFO,
      infoRevision: 1,
    });
  const specs = Array.from({ length: queueCount }, (_, index) => {
    state.putQueue({ name: `q${index}`, weight: 1 + (index % 3) });
    const task = {
      Name: "t",
      Engine: { Type: "wasm", Params: { EntryModule: "m" } },
      Resources: { CPU: 1 },
    };
    return readSubmission({ Type: "batch", Queue: `q${index}`, Preemptible, Tasks: [task] }).spec;
  });
  const running = [];
  function evaluate(cause) {
    const plan = schedule(state, { id: crypto.randomUUID(), cause }, now);
    state.apply(plan);
    running.push(...plan.executions.filter((each) => each.state === "Assigned"));
  }
  const submit = (spec) => evaluate({ type: "job-submitted", jobId: crypto.randomUUID(), spec });
  for (let count = 0; count < waitingCount + 4 * NODES; count++) submit(specs[count % queueCount]);

  const times = [];
  while (times.length < CHOICES) {
    const { jobId, id, nodeId } = running.shift();
    const spec = state.execution(jobId, id)?.state === "Assigned" && state.job(jobId).spec;
    if (!spec) continue;
    now.steadyMs += 100;
    const reports = [{ jobId, executionId: id, type: "finished", run: 1, outcome: {} }];
    const startMs = performance.now();
    evaluate({ type: "node-reported", nodeId, reports, acked: 0, ended: [] });
    times.push(performance.now() - startMs);
    if (state.usage(nodeId).executions !== 4) throw new Error("No job was given the room");
    submit(specs[Number(spec.Queue.slice(1))]);
  }
  const name = `${waitingCount} waiting in ${queueCount} queues${Preemptible ? ", preemptible" : ""}`;
  show(
    name,
    `median ${percentile(times, 0.5).toFixed(3)} ms, p99 ${percentile(times, 0.99).toFixed(3)} ms`,
  );
}

measure(10_000, 100, false);
measure(100_000, 1, false);
measure(100_000, 100, false);
measure(100_000, 100, true);
