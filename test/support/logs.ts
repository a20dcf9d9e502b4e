import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { MiB } from "./disks.ts";

export const GAP = "--- output was dropped here, to make space for newer output ---";

/** Writes a file of numbered lines of 1 KiB, for a task to print. */
export function writeLines(directory, name, first, last) {
  const lines = Array.from({ length: last - first + 1 }, (_, index) => `${first + index} `);
  writeFileSync(join(directory, name), lines.map((line) => `${line.padEnd(1023, "x")}\n`).join(""));
}

/** Shortens a log of numbered lines to such as `["gap", "7-900", "done"]`. */
export function outline(log) {
  const parts = [];
  for (const line of log.split("\n").filter(Boolean)) {
    const text = line.replace(/^pi: /, "");
    const number = text.length === 1023 ? Number.parseInt(text, 10) : Number.NaN;
    if (Number.isNaN(number)) parts.push(text === GAP ? "gap" : text.slice(0, 100));
    else if (parts.at(-1)?.last === number - 1) parts.at(-1).last = number;
    else parts.push({ first: number, last: number });
  }
  return parts.map((part) => (part.last ? `${part.first}-${part.last}` : part));
}

export const upTo = (last) => expect.stringMatching(`^\\d+-${last}$`);

/** Waits until a text is in the newest segment of the one live log, which saves reading all of it. */
export function whenReceived({ directory }, text) {
  const uploads = join(directory, "uploads");
  const startOf = (name) => Number(name.split(".")[5]);
  const isThere = () => {
    const [newest] = readdirSync(uploads).sort((a, b) => startOf(b) - startOf(a));
    return newest !== undefined && readFileSync(join(uploads, newest)).includes(text);
  };
  return expect.poll(isThere, { interval: 50 }).toBe(true);
}

export function mebibytesIn(directory) {
  return (existsSync(directory) ? readdirSync(directory, { recursive: true }) : [])
    .map((name) => statSync(join(directory, name), { throwIfNoEntry: false }))
    .reduce((sum, found) => sum + (found?.isFile() ? found.size / MiB : 0), 0);
}
