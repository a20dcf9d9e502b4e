import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { type FileHandle, open, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { KiB } from "../../../core/base/units.ts";
import { Cleanup } from "../../../core/platform/cleanup.ts";
import { abortable } from "../../../core/platform/promises.ts";
import { ANSWER_BYTES_MAX, oneLine, type Probe, parseAnswer, type Question } from "./contract.ts";

/** Linux starts no program that has a longer variable. */
const VARIABLE_BYTES_MAX = 127 * KiB;

/** Runs the owner's command. The job reaches it only as data, on stdin and in a variable. */
export function execProbe(command: string): Probe {
  const shell = existsSync("/bin/bash") ? "/bin/bash" : true;
  return async (question, signal) => {
    const files = new Cleanup();
    try {
      const stdin = files.add(await namelessFile(JSON.stringify(question)));
      const [stdout, stderr] = [files.add(await namelessFile()), files.add(await namelessFile())];
      const child = spawn(command, {
        shell,
        env: { PATH: process.env.PATH, BACALHAU_JOB_SELECTION_PROBE_DATA: shortened(question) },
        stdio: [stdin.fd, stdout.fd, stderr.fd],
        // In a group of its own, so that a timeout also ends what it has started.
        detached: process.platform !== "win32",
      });
      const [code, killedBy] = await abortable(once(child, "exit"), signal).catch((error) => {
        killGroup(child.pid);
        throw error;
      });

      const answer = parseAnswer(await endOf(stdout));
      const reason = answer?.reason ?? oneLine(await endOf(stderr));
      if (code === 0) return { ...answer, shouldBid: answer?.shouldBid ?? true, reason };
      return { shouldBid: false, reason: reason ?? `it ended with ${killedBy ?? `code ${code}`}` };
    } finally {
      await files.close();
    }
  };
}

/**
 * In place of the runtime's pipes, which are sockets: on those `/dev/stdin` can't be opened, bash
 * reads its `.bashrc`, and something left running to call back later would hold the output open.
 */
async function namelessFile(content = ""): Promise<FileHandle> {
  const path = join(tmpdir(), `dunlin-probe-${randomUUID()}`);
  await writeFile(path, content, { flag: "wx", mode: 0o600 });
  return open(path, "r+").finally(() => rm(path));
}

async function endOf(file: FileHandle): Promise<string> {
  const start = Math.max(0, (await file.stat()).size - ANSWER_BYTES_MAX);
  const buffer = Buffer.alloc(ANSWER_BYTES_MAX);
  const { bytesRead } = await file.read(buffer, 0, buffer.length, start);
  return buffer.toString("utf8", 0, bytesRead);
}

/** `spec` only repeats a part of `Job`. */
function shortened(question: Question): string {
  const whole = JSON.stringify(question);
  const fits = Buffer.byteLength(whole) <= VARIABLE_BYTES_MAX;
  return fits ? whole : JSON.stringify({ ...question, spec: undefined });
}

function killGroup(pid: number | undefined): void {
  try {
    if (pid) process.kill(process.platform === "win32" ? pid : -pid, "SIGKILL");
  } catch {
    // It has just ended by itself.
  }
}
