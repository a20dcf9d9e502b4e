import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { LOG_EXCERPT } from "../../core/protocol/messages.ts";
import { LAST_WORDS_FILE } from "../store/layout.ts";

const LAST_WORDS_LINES = 100;

/** The end of the agent's own log. It is in memory, so that an idle agent writes nothing. */
export class RecentLog {
  readonly #path: string;
  /** Tells this process's numbers from another's. */
  readonly #tag = crypto.randomUUID().slice(-8);
  readonly #lines: string[] = [];
  #count = 0;
  #bytes = 0;

  /** It begins with the last words of the latest process that ended badly. */
  constructor(agentDirectory: string) {
    this.#path = join(agentDirectory, LAST_WORDS_FILE);
    try {
      for (const line of readFileSync(this.#path, "utf8").split("\n")) this.add(line);
    } catch {
      // None has.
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

  /** The last lines that came after those for which `after` was the `next`. */
  read(linesMax: number, after = ""): { lines: string[]; next: string } {
    const [tag, seen] = after.split("-");
    const unseen = this.#count - (tag === this.#tag ? Number(seen) || 0 : 0);
    const wanted = Math.min(linesMax, unseen);
    return {
      lines: wanted > 0 ? this.#lines.slice(-wanted) : [],
      next: `${this.#tag}-${this.#count}`,
    };
  }

  /** For the last moment of a process, so it neither waits nor throws. */
  leaveLastWords(): void {
    try {
      writeFileSync(this.#path, this.#lines.slice(-LAST_WORDS_LINES).join("\n"), { mode: 0o600 });
    } catch {
      // The disk may be why it ends.
    }
  }
}

function sizeInMessage(line: string): number {
  return Buffer.byteLength(JSON.stringify(line));
}
