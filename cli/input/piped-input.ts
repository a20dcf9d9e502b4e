import { fstatSync } from "node:fs";
import { readdir, readFile, readlink } from "node:fs/promises";
import { setTimeout as delay } from "node:timers/promises";
import { formatDuration } from "../../core/base/duration.ts";
import { formatBytes } from "../../core/base/units.ts";
import { deferred } from "../../core/platform/promises.ts";
import { openStdinPipe } from "../../core/platform/runtime.ts";
import { printStderr } from "../terminal/print.ts";
import { readStdin } from "./user-files.ts";

/** Ssh and CI systems leave a pipe open that nothing will write to, so a silent pipe is given up. */
const SILENCE_MS_MAX = 1000;

/**
 * Reads what is piped or redirected to the command. With `isWanted` true it always reads to the
 * end, and with false never. Otherwise it decides, and reports each decision that could be wrong.
 */
export async function readPipedInput(isWanted?: boolean): Promise<Uint8Array | undefined> {
  if (isWanted !== undefined) return isWanted ? readStdin() : undefined;
  const stats = fstatSync(0);
  if (stats.isCharacterDevice() || stats.isDirectory()) return undefined;
  const position = stats.isFile() ? await filePosition() : undefined;
  if (position === 0) return readStdin();
  if (position !== undefined) {
    // Another program, such as the shell in a `while read` loop, is reading this file.
    if (position < stats.size)
      printStderr(
        "Stdin is a partly read file, so the task gets none of it. Choose with --stdin or --no-stdin.",
      );
    return undefined;
  }

  const started = deferred();
  const stdin = stats.isFile() ? process.stdin : await openStdinPipe();
  const reading = readStdin(stdin, started.resolve);
  if (await staysSilent(Promise.race([started.promise, reading]))) {
    stdin.destroy();
    printStderr(
      `Nothing arrived on stdin in ${formatDuration(SILENCE_MS_MAX)}, so the task gets no input. Wait with --stdin, or skip this with --no-stdin.`,
    );
    return undefined;
  }
  const bytes = await reading;
  // The rest of a loop's input looks like any other pipe.
  if (bytes.length > 0)
    printStderr(
      `Read ${formatBytes(bytes.length)} from stdin for the task. In a \`while read\` loop, add --no-stdin.`,
    );
  return bytes;
}

/** Whether a shell has piped or redirected something to the command. None of it is read. */
export async function hasPipedInput(): Promise<boolean> {
  const stats = fstatSync(0);
  return stats.isFile() ? ((await filePosition()) ?? 0) < stats.size : stats.isFIFO();
}

/** Whether a path, perhaps with a `:target` after it, stands for standard input. */
export function isStdinPath(path: string): boolean {
  return /^(-|\/dev\/stdin)(:|$)/.test(path);
}

async function staysSilent(arrival: Promise<unknown>): Promise<boolean> {
  let hasArrived = false;
  const arrived = arrival.then(() => {
    hasArrived = true;
  });
  await Promise.race([arrived, delay(SILENCE_MS_MAX, undefined, { ref: false })]);
  return !hasArrived && !(await isInPipeline()) && !hasArrived;
}

/** Whether stdin is another program's stdout, as in `slow | dunlin run`. Only Linux can tell. */
async function isInPipeline(): Promise<boolean> {
  const linkAt = (path: string): Promise<string> => readlink(path).catch(() => "");
  const pipe = await linkAt("/proc/self/fd/0");
  if (!pipe) return false;
  const pids = (await readdir("/proc")).filter((name) => /^\d+$/.test(name));
  return (await Promise.all(pids.map((pid) => linkAt(`/proc/${pid}/fd/1`)))).includes(pipe);
}

/** How much of a redirected file has been read. Only Linux can tell. */
async function filePosition(): Promise<number | undefined> {
  const info = await readFile("/proc/self/fdinfo/0", "utf8").catch(() => "");
  const [, position] = /^pos:\s*(\d+)/.exec(info) ?? [];
  return position === undefined ? undefined : Number(position);
}
