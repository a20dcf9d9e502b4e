// Logs and tables for the benchmarks. The same seed gives the same bytes.
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const BLOCK_BYTES = 4_000_000;
const LETTERS =
  "eeeeeeeeeetttttttaaaaaaaooooooiiiiiinnnnnnssssshhhhrrrrrdddlllcccuummwffggyppbvkjxqz";

export class Inputs {
  #state;

  constructor(seed) {
    this.#state = seed;
    const word = () =>
      Array.from({ length: 3 + this.#below(8) }, () => this.#pick(LETTERS)).join("");
    this.words = Array.from({ length: 20_000 }, word);
  }

  logLine = () => {
    const two = (limit) => String(this.#below(limit)).padStart(2, "0");
    const level = this.#below(2000) === 0 ? "ERROR" : this.#below(12) === 0 ? "WARN" : "INFO";
    const address = `10.${this.#below(256)}.${this.#below(256)}.${this.#below(256)}`;
    const status = this.#below(300) === 0 ? 503 : this.#pick([200, 200, 200, 204, 304, 404]);
    const message = Array.from({ length: 2 + this.#below(9) }, this.word).join(" ");
    return `2026-03-${two(28)}T${two(24)}:${two(60)}:${two(60)}Z ${level} ${address} status=${status} took=${this.#below(1200)}ms ${message}\n`;
  };

  /** Early words are far more common than late ones, as in real text. */
  word = () => this.words[this.#below(1 + this.#below(1 + this.#below(this.words.length)))];

  csvRow = () => `${this.#below(1e9)},sensor-${this.#below(40)},${this.#below(9000) / 100}\n`;

  /** A block of 4 MB repeats. That is more than a processor can learn the branches of. */
  write(path, bytes, nextText, head = "") {
    let block = "";
    while (block.length < BLOCK_BYTES) block += nextText();
    writeFileSync(path, head);
    for (let size = 0; size < bytes - BLOCK_BYTES / 2; size += block.length)
      appendFileSync(path, block, { flush: true });
  }

  /** Small log files, a hundred to a directory. */
  writeTree(root, count, linesMax) {
    for (let index = 0; index < count; index++) {
      const directory = join(root, `day-${Math.floor(index / 100)}`);
      if (index % 100 === 0) mkdirSync(directory, { recursive: true });
      const lines = Array.from({ length: 1 + this.#below(linesMax) }, this.logLine);
      writeFileSync(join(directory, `${index}.log`), lines.join(""));
    }
  }

  #pick(items) {
    return items[this.#below(items.length)];
  }

  #below(limit) {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.#state / 2 ** 32) * limit);
  }
}
