// AssemblyScript. Prints the end of each file, reading backwards so that size does not matter.
import { afterLastNewline, countNewlines, paddedBuffer } from "./shared/bytes";
import { CommandLine } from "./shared/command-line";
import { startOfText } from "./shared/encodings";
import { CHUNK_BYTES, File } from "./shared/file";
import { NameFilter } from "./shared/name-filter";
import { print, printRange } from "./shared/output";
import { exit, reportAs } from "./shared/report";
import { defaultInput, mayBeSeveralFiles, walkOrStdin } from "./shared/walk";

const HELP = `Usage: tail [-n N | -c N] [--include GLOB] [PATH...]
Prints the end of each file. Directories are walked, and - is standard input.
The default is /in, or else standard input.

  -n N            the last N lines (default 10)
  -c N            the last N bytes
  --include GLOB  only files whose name matches; may be repeated
`;

const chunk = paddedBuffer(CHUNK_BYTES);

/** Files in /proc and /sys report a small, false size, so small files are measured by reading. */
function sizeOf(file: File): i64 {
  const claimed = file.status().size;
  if (claimed > i64(CHUNK_BYTES)) return claimed;
  let size: i64 = 0;
  while (true) {
    const count = file.read(size, chunk, CHUNK_BYTES);
    if (count === 0) return size;
    size += count;
  }
}

function startOfLastLines(file: File, size: i64, lineCount: i64): i64 {
  let missing = lineCount;
  // The last byte belongs to the last line, whether it is a newline or not.
  for (let end = size - 1; end > 0; end -= CHUNK_BYTES) {
    const start = max<i64>(end - CHUNK_BYTES, 0);
    let at = chunk + file.read(start, chunk, usize(end - start));
    const count = countNewlines(chunk, at);
    if (count >= missing) {
      while (missing-- > 0) at = afterLastNewline(chunk, at) - 1;
      return start + (at + 1 - chunk);
    }
    missing -= count;
  }
  return 0;
}

function printEnd(file: File, count: i64, countsBytes: bool): void {
  const size = sizeOf(file);
  let offset = countsBytes ? max<i64>(size - count, 0) : startOfLastLines(file, size, count);
  while (offset < size) {
    const got = file.read(offset, chunk, usize(min<i64>(size - offset, CHUNK_BYTES)));
    if (got === 0) return;
    printRange(chunk, chunk + got);
    offset += got;
  }
}

function main(): void {
  const commandLine = new CommandLine(HELP);
  const filter = new NameFilter();
  let count: i64 = 10;
  let countsBytes = false;
  while (commandLine.nextFlag()) {
    const flag = commandLine.flag;
    if (flag === "-n" || flag === "-c") {
      count = commandLine.count();
      countsBytes = flag === "-c";
    } else if (flag === "--include") filter.include(commandLine.value());
    else commandLine.refuseFlag();
  }
  if (count === 0) return;

  const paths = commandLine.operands.length > 0 ? commandLine.operands : [defaultInput(true)];
  const printsHeaders = mayBeSeveralFiles(paths);
  let gap = "";
  for (let index = 0; index < paths.length; index++) {
    const walk = walkOrStdin(paths[index], filter);
    for (let file = walk.next(); file; file = walk.next()) {
      if (printsHeaders) print(`${gap}==> ${file.path} <==\n`);
      gap = "\n";
      if (countsBytes || startOfText(file, chunk, file.fill(0, chunk, CHUNK_BYTES)) >= 0)
        printEnd(file, count, countsBytes);
      file.close();
    }
  }
}

reportAs("tail");
main();
exit();
