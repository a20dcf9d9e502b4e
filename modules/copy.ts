// AssemblyScript. Copies files and trees, typically from a device's disk into a job's results.
import { CommandLine } from "./shared/command-line";
import { ensureDirectory, trySetModified } from "./shared/directories";
import { secondsIn } from "./shared/duration";
import { CHUNK_BYTES, File } from "./shared/file";
import { copyLink, removeIfLink } from "./shared/links";
import { NameFilter } from "./shared/name-filter";
import { print } from "./shared/output";
import { baseName, join, parentOf } from "./shared/paths";
import { exit, refuse, reportAs, reportError, warn } from "./shared/report";
import { Status } from "./shared/status";
import { defaultInput, Walk } from "./shared/walk";

const HELP = `Usage: copy [--include GLOB] [--newer DURATION] [SOURCE... TARGET]
Copies files and trees. The default is the content of /in to /out.
One directory has its content copied into TARGET. Several sources keep their names.

  --include GLOB    only files whose name matches; may be repeated
  --newer DURATION  only files changed within that time, such as 90s, 1h30m or 7d
`;
const DEFAULT_TARGET = "/out";

const chunk = heap.alloc(CHUNK_BYTES);
const filter = new NameFilter();
let changedSinceSeconds = -f64.MAX_VALUE;
let isFiltered = false;
let filesCopied: i64 = 0;
let bytesCopied: i64 = 0;

function createCopy(sourcePath: string, source: Status, path: string): File | null {
  // Most targets are new names in a directory that exists, and need none of the checks below.
  const created = File.tryCreateNew(path);
  if (created) return created;
  if (source.isSameAs(Status.ofPath(path))) {
    reportError(`${sourcePath} and ${path} are the same file`);
    return null;
  }
  if (!ensureDirectory(parentOf(path))) return null;
  removeIfLink(path);
  return File.create(path);
}

function copyFile(source: File, targetPath: string): void {
  const status = source.status();
  if (f64(status.modifiedNs) / 1e9 < changedSinceSeconds) return;
  // Reading comes first, so that an unreadable source does not empty an earlier copy.
  let count = source.read(0, chunk, CHUNK_BYTES);
  if (source.hasFailed) return;
  const target = createCopy(source.path, status, targetPath);
  if (!target) return;
  let size: i64 = 0;
  while (count > 0 && !target.hasFailed) {
    target.write(chunk, chunk + count);
    size += count;
    count = source.read(size, chunk, CHUNK_BYTES);
  }
  target.tryCopyMode(source);
  target.trySetModified(status.modifiedNs);
  target.close();
  if (source.hasFailed || target.hasFailed) return;
  filesCopied++;
  bytesCopied += size;
}

/** Copies `source` so that it becomes `destination`. */
class TreeCopy extends Walk {
  private destination: string;
  private directoryTimes: Map<string, i64> = new Map<string, i64>();

  constructor(source: string, destination: string, avoided: Status | null) {
    super(source, filter);
    this.destination = destination;
    this.avoided = avoided;
  }

  run(): void {
    for (let file = this.next(); file; file = this.next()) {
      copyFile(file, this.targetPath());
      file.close();
    }
    // Each new name changes a directory's time, so the times are set last.
    const paths = this.directoryTimes.keys();
    for (let at = 0; at < paths.length; at++)
      trySetModified(paths[at], this.directoryTimes.get(paths[at]));
  }

  protected visitDirectory(directory: File): void {
    // With a filter, only the directories that lead to a chosen file are made.
    if (!isFiltered) ensureDirectory(this.targetPath());
    if (this.relativePath !== "")
      this.directoryTimes.set(this.targetPath(), directory.status().modifiedNs);
  }

  protected visitOther(path: string, isLink: bool): void {
    if (changedSinceSeconds > -f64.MAX_VALUE) return;
    if (isLink) copyLink(path, this.targetPath());
    else warn(`${path}: left out, since it is a pipe, a socket or a device`);
  }

  private targetPath(): string {
    return this.relativePath === "" ? this.destination : join(this.destination, this.relativePath);
  }
}

function prepareTarget(directory: string): Status {
  if (!ensureDirectory(directory))
    refuse(`can't copy to ${directory}`, "copy into a result directory, such as one from -r /out.");
  return Status.ofPath(directory);
}

function copyInto(sources: string[], directory: string): void {
  const target = prepareTarget(directory);
  for (let index = 0; index < sources.length; index++) {
    const source = sources[index];
    const status = Status.ofPath(source);
    const givesContent = sources.length === 1 && status.isDirectory;
    if (status.isSameAs(target)) reportError(`${source} and ${directory} are the same directory`);
    else
      new TreeCopy(
        source,
        givesContent ? directory : join(directory, baseName(source)),
        target,
      ).run();
  }
}

function refuseClashes(sources: string[]): void {
  const names = new Set<string>();
  for (let index = 0; index < sources.length; index++) {
    const name = baseName(sources[index]);
    if (name === "..") refuse(`${sources[index]} has no name to keep`, "give it without the dots.");
    if (names.has(name))
      refuse(`two sources are named "${name}"`, "copy a directory above both, with --include.");
    names.add(name);
  }
}

function namesOneFile(sources: string[], target: string): bool {
  if (sources.length > 1 || Status.ofPath(sources[0]).isDirectory) return false;
  // A name in the root can only be a mount.
  return parentOf(target) !== "" && !target.endsWith("/") && !Status.ofPath(target).isDirectory;
}

function takeNewer(duration: string): void {
  const seconds = secondsIn(duration);
  if (Number.isNaN(seconds))
    refuse(`--newer needs a duration, not "${duration}"`, "write it like 90s, 15m, 1h30m or 7d.");
  changedSinceSeconds = f64(Date.now()) / 1000 - seconds;
}

function counted(count: i64, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

function main(): void {
  const commandLine = new CommandLine(HELP);
  while (commandLine.nextFlag()) {
    if (commandLine.flag === "--include") filter.include(commandLine.value());
    else if (commandLine.flag === "--newer") takeNewer(commandLine.value());
    else commandLine.refuseFlag();
    isFiltered = true;
  }
  const paths =
    commandLine.operands.length > 0 ? commandLine.operands : [defaultInput(), DEFAULT_TARGET];
  if (paths.length === 1) commandLine.refuse(`no target follows "${paths[0]}"`);
  const target = paths.pop();
  if (target === "") commandLine.refuse("the target is empty");
  if (paths.length > 1) refuseClashes(paths);

  if (namesOneFile(paths, target)) new TreeCopy(paths[0], target, null).run();
  else copyInto(paths, target);
  print(`Copied ${counted(filesCopied, "file")} (${counted(bytesCopied, "byte")}) to ${target}\n`);
}

reportAs("copy");
main();
exit();
