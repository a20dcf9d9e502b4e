import { filetype } from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";
import { childrenOf } from "./directories";
import { File } from "./file";
import { NameFilter } from "./name-filter";
import { baseName, join } from "./paths";
import { refuse } from "./report";
import { Status } from "./status";

/** Files that are sent with a job are mounted at /inputs. */
const DEFAULT_INPUTS = ["/in", "/inputs"];

const STDIN_PATH = "-";

/** What is read when no path is given. An empty standard input more likely means a forgotten mount. */
export function defaultInput(readsStdin: bool = false): string {
  for (let at = 0; at < DEFAULT_INPUTS.length; at++)
    if (!Status.ofPath(DEFAULT_INPUTS[at]).isMissing) return DEFAULT_INPUTS[at];
  if (readsStdin && File.hasStdin()) return STDIN_PATH;
  refuse(
    `nothing is mounted at /in${readsStdin ? ", and standard input is empty" : ""}`,
    "Mount an input there, like --input /var/log:/in, or name a path to read.",
  );
  return "";
}

class Entry {
  /** The path from the root of the walk. It is empty for the root itself. */
  relativePath: string = "";
  type: filetype = filetype.REGULAR_FILE;
}

/** Opens the files at or under a path, one by one. Only a link at the path itself is followed. */
export class Walk {
  /** The path from the root to the latest file. It is empty if the root is that file. */
  relativePath: string = "";
  /** A directory to stay out of. */
  avoided: Status | null = null;
  private root: string;
  private filter: NameFilter;
  private pending: Entry[] = [];

  constructor(root: string, filter: NameFilter) {
    this.root = root;
    this.filter = filter;
    const type = Status.ofPath(root).isDirectory ? filetype.DIRECTORY : filetype.REGULAR_FILE;
    this.pending.push({ relativePath: "", type });
  }

  /** The caller closes the file. */
  next(): File | null {
    while (this.pending.length > 0) {
      const entry = this.pending.pop();
      const isRoot = entry.relativePath === "";
      const path = isRoot ? this.root : join(this.root, entry.relativePath);
      const isDirectory = entry.type === filetype.DIRECTORY;
      const isWanted = isDirectory || this.filter.passes(baseName(path));
      this.relativePath = entry.relativePath;
      if (!isDirectory && entry.type !== filetype.REGULAR_FILE) {
        if (isWanted) this.visitOther(path, entry.type === filetype.SYMBOLIC_LINK);
        continue;
      }
      // A root is opened even if unwanted, so that a mistyped path is reported.
      const file = isWanted || isRoot ? File.open(path, isRoot) : null;
      if (!file) continue;
      if (isDirectory) this.enter(file);
      else if (isWanted) return file;
      file.close();
    }
    return null;
  }

  /** Called for each directory, before its children. */
  protected visitDirectory(_directory: File): void {}

  /** Called for each symbolic link, pipe, socket and device. */
  protected visitOther(_path: string, _isLink: bool): void {}

  private enter(directory: File): void {
    const avoided = this.avoided;
    if (avoided !== null && directory.status().isSameAs(avoided)) return;
    this.visitDirectory(directory);
    const children = childrenOf(directory);
    while (children.length > 0) {
      const child = children.pop();
      this.pending.push({ relativePath: join(this.relativePath, child.name), type: child.type });
    }
  }
}

/** Gives standard input as its only file. */
class StdinWalk extends Walk {
  private isOver: bool = false;

  next(): File | null {
    if (this.isOver) return null;
    this.isOver = true;
    return File.stdin();
  }
}

/** Walks a path, where `-` stands for standard input. */
export function walkOrStdin(path: string, filter: NameFilter): Walk {
  if (path === STDIN_PATH) return new StdinWalk(path, filter);
  return new Walk(path, filter);
}

/** If this is true, the output names each file, even if only one is found. */
export function mayBeSeveralFiles(paths: string[]): bool {
  return paths.length > 1 || Status.ofPath(paths[0]).isDirectory;
}
