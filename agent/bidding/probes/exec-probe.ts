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

/** Linux refuses to start a program with a longer environment variable. */
const VARIABLE_BYTES_MAX = 127 * KiB;

/** Runs the operator's command. The job is passed only as data, on stdin and in a variable. */
export function execProbe(command: string): Probe {
  const shell = existsSync("/bin/bash") ? "/bin/bash" : true;
  return async (question, signal) => {
    const files = new Cleanup();
    try {
      const stdin = files.add(await unlinkedFile(JSON.stringify(question)));
      const [stdout, stderr] = [files.add(await unlinkedFile()), files.add(await unlinkedFile())];
      const child = spawn(command, {
        shell,
        env: { PATH: process.env.PATH, BACALHAU_JOB_SELECTION_PROBE_DATA: variableFor(question) },
        stdio: [stdin.fd, stdout.fd, stderr.fd],
        // The command gets its own process group, so that a timeout also kills its children.
        detached: process.platform !== "win32",
      });
      const [code, killedBy] = await abortable(once(child, "exit"), signal).catch((error) => {
        killGroup(child.pid);
        throw error;
      });

      const answer = parseAnswer(await tailOf(stdout));
      const reason = answer?.reason ?? oneLine(await tailOf(stderr));
      if (code === 0) return { ...answer, shouldBid: answer?.shouldBid ?? true, reason };
      return { shouldBid: false, reason: reason ?? `it ended with ${killedBy ?? `code ${code}`}` };
    } finally {
      await files.close();
    }
  };
}

/**
 * Files replace the runtime's pipes, which are sockets. With sockets, `/dev/stdin` can't be opened,
 * bash reads its `.bashrc`, and a background process would hold the output open.
 */
async function unlinkedFile(content = ""): Promise<FileHandle> {
  const path = join(tmpdir(), `dunlin-probe-${randomUUID()}`);
  await writeFile(path, content, { flag: "wx", mode: 0o600 });
  return open(path, "r+").finally(() => rm(path));
}

async function tailOf(file: FileHandle): Promise<string> {
  const start = Math.max(0, (await file.stat()).size - ANSWER_BYTES_MAX);
  const buffer = Buffer.alloc(ANSWER_BYTES_MAX);
  const { bytesRead } = await file.read(buffer, 0, buffer.length, start);
  return buffer.toString("utf8", 0, bytesRead);
}

/** Drops `spec` if the variable would be too long, because it only repeats a part of `Job`. */
function variableFor(question: Question): string {
  const whole = JSON.stringify(question);
  const fits = Buffer.byteLength(whole) <= VARIABLE_BYTES_MAX;
  return fits ? whole : JSON.stringify({ ...question, spec: undefined });
}

function killGroup(pid: number | undefined): void {
  try {
    if (pid) process.kill(process.platform === "win32" ? pid : -pid, "SIGKILL");
  } catch {
    // The process has already exited.
  }
}
