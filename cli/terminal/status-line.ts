const CLEAR_LINE = "\r\x1b[K";
const BAR_WIDTH = 20;

let isShown = false;
let isMidLine = false;

export function hasStatusLine(): boolean {
  return process.stderr.isTTY === true && process.env.TERM !== "dumb";
}

/** One line of our own words on a terminal, which the next one or any other output replaces. */
export function showStatus(text: string): void {
  if (!hasStatusLine() || isMidLine) return;
  process.stderr.write(CLEAR_LINE + text.slice(0, (process.stderr.columns || 80) - 1));
  isShown = true;
}

/** `leavesMidLine` says that what comes next does not end its line, so nothing may be drawn over it. */
export function clearStatus(leavesMidLine = false): void {
  if (isShown) process.stderr.write(CLEAR_LINE);
  [isShown, isMidLine] = [false, leavesMidLine];
}

export function bar(done: number, total: number): string {
  const filled = Math.round(BAR_WIDTH * Math.min(done / Math.max(total, 1), 1));
  return `[${"#".repeat(filled).padEnd(BAR_WIDTH, "-")}]`;
}
