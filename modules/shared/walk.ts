import { filetype } from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";
import { childrenOf } from "./directories";
import { File } from "./file";
import { NameFilter } from "./name-filter";
import { baseName, join } from "./paths";
import { refuse } from "./report";
import { Status } from "./status";

/** The second is where files that are sent along go. */
const USUAL_INPUTS = ["/in", "/inputs"];

/** What is read when no path is given. */
export function defaultInput(): string {
  for (let at = 0; at < USUAL_INPUTS.length; at++)
    if (!Status.ofPath(USUAL_INPUTS[at]).isMissing) return USUAL_INPUTS[at];
  refuse(
    "nothing is mounted at /in",
    "Mount an input there, like --input /var/log:/in, or name a path to read.",
  );
  return "";
}

class Place {
  /** The way from the root of the walk. Empty for the root itself. */
  way: string = "";
  type: filetype = filetype.REGULAR_FILE;
}

/** Opens the files at or under a path, one by one. Only a link at the path itself is followed. */
export class Walk {
  /** The way from the root to the latest file. Empty if the root is that file. */
  way: string = "";
  /** A directory to stay out of. */
  avoided: Status | null = null;
  private root: string;
  private filter: NameFilter;
  private pending: Place[] = [];

  constructor(root: string, filter: NameFilter) {
    this.root = root;
    this.filter = filter;
    const type = Status.ofPath(root).isDirectory ? filetype.DIRECTORY : filetype.REGULAR_FILE;
    this.pending.push({ way: "", type });
  }

  /** The caller closes the file. */
  next(): File | null {
    while (this.pending.length > 0) {
      const place = this.pending.pop();
      const isRoot = place.way === "";
      const path = isRoot ? this.root : join(this.root, place.way);
      const isDirectory = place.type === filetype.DIRECTORY;
      const isWanted = isDirectory || this.filter.passes(baseName(path));
      this.way = place.way;
      if (!isDirectory && place.type !== filetype.REGULAR_FILE) {
        if (isWanted) this.visitOther(path, place.type === filetype.SYMBOLIC_LINK);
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
      this.pending.push({ way: join(this.way, child.name), type: child.type });
    }
  }
}

/** Output then has to say which file it is from, however many there turn out to be. */
export function mayBeSeveralFiles(paths: string[]): bool {
  return paths.length > 1 || Status.ofPath(paths[0]).isDirectory;
}
