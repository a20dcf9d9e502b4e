// Times the steps of a user who moves data, each with the processor time that it takes.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { commandToRun } from "../../dist/core/platform/runtime.js";
import { batchJob, COMMAND, callApi, processorSeconds, show, sumOver, timeOf } from "./harness.mjs";

const run = promisify(execFile);

export const localInput = (SourcePath, more) => ({
  Source: { Type: "localDirectory", Params: { SourcePath, ...more } },
  Target: "/in",
});

/** The processor time is that of the fleet and of the commands, without any server's. */
export function stopwatchFor(bench, { apiUrl, orchestrator, agent }, runtime, variables = {}) {
  const command = commandToRun({ name: runtime, executable: runtime }, COMMAND);
  const env = { ...process.env, ...variables, DUNLIN_API: apiUrl };
  const seconds = () =>
    processorSeconds(process.pid) +
    processorSeconds(orchestrator.pid) +
    sumOver(agent.pid, processorSeconds);
  return {
    seconds,
    /** Runs a script in the bench's directory. It can call `dunlin`. */
    shell(script) {
      const dunlin = `dunlin() { ${command.map((word) => `'${word}'`).join(" ")} "$@"; }`;
      return run("sh", ["-ec", `${dunlin}\n${script}`], { cwd: bench.directory, env });
    },
    /** Runs a module to its end, and returns the API's reply. */
    async runJob(EntryModule, Parameters, more) {
      const job = batchJob({ Type: "wasm", Params: { EntryModule, Parameters } }, more);
      const reply = await callApi(apiUrl, "POST", "jobs?wait=5m", job);
      if (reply.Job.State.StateType !== "Completed") throw new Error(reply.Job.State.Message);
      return reply;
    },
    async measure(name, work) {
      const before = seconds();
      let result;
      const ms = await timeOf(async () => (result = await work()));
      show(name, `${(ms / 1000).toFixed(2)} s, processor ${(seconds() - before).toFixed(2)} s`);
      return result;
    },
  };
}
