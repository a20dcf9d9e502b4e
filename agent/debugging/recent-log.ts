import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { LOG_EXCERPT } from "../../core/protocol/messages.ts";
import { CRASH_LOG_FILE } from "../store/layout.ts";

const CRASH_LOG_LINES = 100;

/** The end of the agent's own log. It is in memory, so that an idle agent writes nothing. */
export class RecentLog {
  readonly #path: string;
  /** Distinguishes this process's line numbers from those of another process. */
  readonly #tag = crypto.randomUUID().slice(-8);
  readonly #lines: string[] = [];
  #count = 0;
  #bytes = 0;

  /** The log starts with the last lines of the latest process that failed. */
  constructor(agentDirectory: string) {
    this.#path = join(agentDirectory, CRASH_LOG_FILE);
    try {
      for (const line of readFileSync(this.#path, "utf8").split("\n")) this.add(line);
    } catch {
      // No earlier process has failed.
    }
  }

  add(text: string): void {
    const line = text.trimEnd().slice(0, LOG_EXCERPT.lineLengthMax);
    if (line === "") return;
    this.#lines.push(line);
    this.#count++;
    this.#bytes += sizeInMessage(line);
    while (this.#lines.length > LOG_EXCERPT.linesMax || this.#bytes > LOG_EXCERPT.bytesMax)
      this.#bytes -= sizeInMessage(this.#lines.shift() ?? "");
  }

  /** Returns the latest lines since `after`, which is the `next` of an earlier call. */
  read(linesMax: number, after = ""): { lines: string[]; next: string } {
    const [tag, seen] = after.split("-");
    const unseen = this.#count - (tag === this.#tag ? Number(seen) || 0 : 0);
    const wanted = Math.min(linesMax, unseen);
    return {
      lines: wanted > 0 ? this.#lines.slice(-wanted) : [],
      next: `${this.#tag}-${this.#count}`,
    };
  }

  /** Runs as the process exits, so it is synchronous and never throws. */
  saveCrashLog(): void {
    try {
      writeFileSync(this.#path, this.#lines.slice(-CRASH_LOG_LINES).join("\n"), { mode: 0o600 });
    } catch {
      // A disk error may be the reason for the exit.
    }
  }
}

function sizeInMessage(line: string): number {
  return Buffer.byteLength(JSON.stringify(line));
}
