import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { schedule } from "../../orchestrator/scheduler/schedule.ts";
import { LiveState } from "../../orchestrator/state/live-state.ts";

const OUTPUT = { stdoutBytes: 0, stderrBytes: 0, head: "" };

export function infoWith({ cpu = 1, labels = {}, executionsMax = 64 } = {}) {
  const capacity = { CPU: cpu, Memory: 2 ** 32, Disk: 0, GPU: 0 };
  return {
    labels,
    capacity,
    executionsMax,
    engines: ["wasm"],
    sources: ["local"],
    allowedPaths: ["/data"],
    publishers: ["local"],
    network: "none",
  };
}

/** Feeds causes to the scheduler and applies its plans, with no store and no clock. */
export function bench(nodes) {
  let count = 0;
  const now = { wallMs: 0, steadyMs: 0 };
  const state = new LiveState(() => ({
    connected: true,
    heardSteadyMs: now.steadyMs,
  }));
  for (const [id, info] of Object.entries(nodes)) {
    state.putNode({
      id,
      keyId: id,
      membership: "APPROVED",
      info: infoWith(info),
      infoRevision: 1,
      incarnation: "i",
    });
  }
  const plan = (cause) =>
    schedule(state, { id: `${(++count).toString(16).padStart(8, "0")}-${count}`, cause }, now);
  const apply = (cause) => {
    const result = plan(cause);
    state.apply(result);
    return result;
  };
  const submission = (jobId, CPU, fields, task) => {
    const Tasks = [
      {
        Name: "t",
        Engine: { Type: "wasm", Params: { EntryModule: "m" } },
        Resources: { CPU },
        ...task,
      },
    ];
    return {
      type: "job-submitted",
      jobId,
      spec: readSubmission({ Type: "batch", Tasks, ...fields }).spec,
    };
  };
  const report = ({ jobId, id, nodeId }, progress) =>
    apply({
      type: "node-reported",
      nodeId,
      reports: [{ jobId, executionId: id, ...progress }],
      acked: 0,
      ended: [],
    });
  return {
    state,
    now,
    apply,
    report,
    submission,
    submit: (...args) => apply(submission(...args)),
    finish: (execution, cause) =>
      report(execution, { type: "finished", run: 1, outcome: { output: OUTPUT, failure: cause } }),
    wait(jobId, ms) {
      now.steadyMs += ms;
      return apply({ type: "job-due", jobId });
    },
  };
}
