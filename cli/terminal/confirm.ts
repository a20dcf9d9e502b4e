import { createInterface } from "node:readline/promises";
import { invalid } from "../../core/base/errors.ts";
import { escapeControlChars } from "../../core/base/escape-controls.ts";

/**
 * Asks the user before something that can't be undone, unless `--yes` was given.
 * @throws if there is no terminal to ask on.
 */
export async function isConfirmed(action: string, { yes }: { yes?: boolean }): Promise<boolean> {
  if (yes) return true;
  if (!process.stdin.isTTY)
    throw invalid(`This would ${action}, which can't be undone`, "To go ahead, add --yes.");
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  terminal.on("SIGINT", () => process.exit(130));
  const ended = new Promise<string>((resolve) => terminal.on("close", () => resolve("")));
  const question = `This will ${escapeControlChars(action)}. Go ahead? [y/N] `;
  const answer = await Promise.race([terminal.question(question).catch(() => ""), ended]);
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}
