import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import type { Readable } from "node:stream";
import { KiB } from "../../../core/model/resources.ts";
import { abortable } from "../../../core/platform/promises.ts";
import { ANSWER_BYTES_MAX, oneLine, type Probe, parseAnswer, type Question } from "./contract.ts";

/** Linux starts no program that has a longer variable. */
const VARIABLE_BYTES_MAX = 127 * KiB;

/** Something that the probe left running, to call back later, may hold its output open. */
const LAST_OUTPUT_MS = 100;

/** Runs the owner's command. The job reaches it only as data, on stdin and in a variable. */
export function execProbe(command: string): Probe {
  const shell = existsSync("/bin/bash") ? "/bin/bash" : true;
  return async (question, signal) => {
    const env = { PATH: process.env.PATH, BACALHAU_JOB_SELECTION_PROBE_DATA: shortened(question) };
    // In a group of its own, so that a timeout also ends what it has started.
    const child = spawn(command, { shell, env, detached: process.platform !== "win32" });
    const [stdout, stderr] = [collect(child.stdout), collect(child.stderr)];
    const closed = new Promise((resolve) => child.once("close", resolve));
    child.stdin.on("error", () => {}).end(JSON.stringify(question));

    const [code, killedBy] = await abortable(once(child, "exit"), signal).catch((error) => {
      killGroup(child.pid);
      throw error;
    });
    await abortable(closed, AbortSignal.timeout(LAST_OUTPUT_MS)).catch(() => {});

    const answer = parseAnswer(stdout());
    const reason = answer?.reason ?? oneLine(stderr());
    if (code === 0)
      return { shouldBid: answer?.shouldBid ?? true, shouldWait: answer?.shouldWait, reason };
    return { shouldBid: false, reason: reason ?? `it ended with ${killedBy ?? `code ${code}`}` };
  };
}

/** `spec` only repeats a part of `Job`. */
function shortened(question: Question): string {
  const whole = JSON.stringify(question);
  const fits = Buffer.byteLength(whole) <= VARIABLE_BYTES_MAX;
  return fits ? whole : JSON.stringify({ ...question, spec: undefined });
}

function collect(stream: Readable): () => string {
  let text = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    if (text.length < ANSWER_BYTES_MAX) text += chunk;
  });
  return () => text;
}

function killGroup(pid: number | undefined): void {
  try {
    if (pid) process.kill(process.platform === "win32" ? pid : -pid, "SIGKILL");
  } catch {
    // It has just ended by itself.
  }
}
