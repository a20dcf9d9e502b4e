const CLEAR_LINE = "\r\x1b[K";
const BAR_WIDTH = 20;

let isShown = false;
let isMidLine = false;

export function hasStatusLine(): boolean {
  return process.stderr.isTTY === true && process.env.TERM !== "dumb";
}

/** Draws a status line, which any later output replaces. The text is not escaped, so it must be ours. */
export function showStatus(text: string): void {
  if (!hasStatusLine() || isMidLine) return;
  process.stderr.write(CLEAR_LINE + text.slice(0, (process.stderr.columns || 80) - 1));
  isShown = true;
}

/** `leavesMidLine` means that the next output ends mid-line, where no status may be drawn over it. */
export function clearStatus(leavesMidLine = false): void {
  if (isShown) process.stderr.write(CLEAR_LINE);
  [isShown, isMidLine] = [false, leavesMidLine];
}

export function bar(done: number, total: number): string {
  const filled = Math.round(BAR_WIDTH * Math.min(done / Math.max(total, 1), 1));
  return `[${"#".repeat(filled).padEnd(BAR_WIDTH, "-")}]`;
}
