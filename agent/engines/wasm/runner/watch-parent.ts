/**
 * A thread that kills the runner once its agent has died, even while a guest blocks the main
 * thread.
 */
import { parentPort, workerData } from "node:worker_threads";

const CHECK_INTERVAL_MS = 250;
const agentPid = workerData as number;

function isAgentGone(): boolean {
  try {
    process.kill(agentPid, 0);
    return process.ppid !== agentPid;
  } catch {
    return true;
  }
}

setInterval(() => {
  if (isAgentGone()) process.kill(process.pid, "SIGKILL");
}, CHECK_INTERVAL_MS);
parentPort?.postMessage("watching");
