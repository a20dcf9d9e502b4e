import { VERSION } from "../../../dist/core/platform/package.js";
import {
  batchJob,
  callApi,
  checkResult,
  HELLO_ENGINE,
  HELLO_STDOUT,
  helloRunner,
  jobRunner,
  wasmEngine,
} from "../harness.mjs";

export const NAME = "Dunlin";
export const version = () => VERSION;

export async function start(bench) {
  const { apiUrl, orchestrator, agentPid } = await bench.startFleet();
  const runHello = helloRunner(apiUrl);
  return {
    serverPid: orchestrator.pid,
    agentPid,
    runnerOf: ({ source, stdout }) => jobRunner(apiUrl, wasmEngine(source), stdout),
    runOne: async () => void (await runHello()),
    submit: async () => (await callApi(apiUrl, "POST", "jobs", batchJob(HELLO_ENGINE))).JobID,
    awaitResult: async (jobId) =>
      checkResult(
        await callApi(apiUrl, "GET", `jobs/${jobId}?wait=60s&include=executions`),
        HELLO_STDOUT,
      ),
  };
}
