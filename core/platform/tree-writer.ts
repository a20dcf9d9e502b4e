import { chmodSync, lutimesSync, mkdirSync, symlinkSync } from "node:fs";
import { join, sep } from "node:path";
import { codeOf, invalid } from "../base/errors.ts";
import { quote } from "../base/messages.ts";
import type { TreeChanges } from "../base/tree-changes.ts";
import { ENTRY_COST_BYTES } from "../base/units.ts";
import { shareEventLoop } from "./time-slices.ts";
import { SET_ID_BITS, staysInTree } from "./tree-names.ts";

const PATH_LENGTH_MAX = 4096;

const CLASHES: Record<string, string> = {
  EEXIST: "is there twice (this file system may ignore case), or as two kinds of file",
  EISDIR: "is there as both a file and a directory",
  ENOTDIR: "lies below a name that is a file",
  ENAMETOOLONG: "is too long for a file",
};

/** The errors for a new link on FAT, on some network file systems, and on unprivileged Windows. */
const LINK_REFUSALS = ["EPERM", "ENOTSUP", "EOPNOTSUPP", "ENOSYS"];

export interface TreeOptions {
  /** Called with the disk cost of each directory and link before it is made. It may throw. */
  charge?(bytes: number): void;
  changes?: TreeChanges;
  /** Without this, the process's umask applies. `public` also lets every user read the tree. */
  permissions?: "exact" | "public";
}

export interface Attributes {
  mode?: number;
  mtimeMs?: number;
}

/**
 * Places files under names that come from outside: an archive's entries, objects' keys, a DAG's
 * links. Symbolic links are made last, so in a directory that starts empty no name can lead out of it.
 */
export class TreeWriter {
  readonly #root: string;
  readonly #options: TreeOptions;
  readonly #made = new Set<string>();
  readonly #links = new Map<string, { name: string; target: string; mtimeMs?: number }>();
  readonly #directoryTimes = new Map<string, number>();

  constructor(root: string, options: TreeOptions = {}) {
    this.#root = join(root, ".");
    this.#options = options;
  }

  /** @throws if the name would lead out of the tree. */
  pathOf(name: string): string {
    return this.#pathFrom(partsOf(name));
  }

  async addDirectory(name: string, { mode, mtimeMs }: Attributes = {}): Promise<void> {
    await explainClash(name, () => this.#make(partsOf(name), mode));
    if (mtimeMs) this.#directoryTimes.set(this.pathOf(name), mtimeMs);
  }

  /** Makes the file's directory, and then calls `write` to create the file. */
  async addFile(
    name: string,
    write: (path: string, mode: number) => Promise<void> | void,
    { mode, mtimeMs }: Attributes = {},
  ): Promise<void> {
    const { changes, permissions } = this.#options;
    const parts = partsOf(name);
    const path = this.#pathFrom(parts);
    // A file's owner must be able to read it, to sync or pack it.
    const wanted = ((mode ?? 0o666) & 0o777) | 0o400;
    await explainClash(name, () => {
      this.#make(parts.slice(0, -1));
      return write(path, wanted);
    });
    this.#links.delete(path);
    if ((mode ?? 0) & SET_ID_BITS) changes?.note("setId", name);
    const added = permissions !== "public" ? 0 : wanted & 0o111 ? 0o555 : 0o444;
    if (permissions && mode !== undefined) chmodSync(path, wanted | added);
    if (mtimeMs) setTime(path, mtimeMs);
  }

  /** The link is made by `finish`, unless it leads outside the tree. */
  async addLink(name: string, target: string, { mtimeMs }: Attributes = {}): Promise<void> {
    this.#options.charge?.(ENTRY_COST_BYTES);
    await explainClash(name, () => this.#make(partsOf(name).slice(0, -1)));
    this.#links.set(this.pathOf(name), { name, target, mtimeMs });
  }

  /** The target of a link that has been added. */
  targetOf(name: string): string | undefined {
    return this.#links.get(this.pathOf(name))?.target;
  }

  /** Makes the links, and then sets the times of directories, which each new name in them changes. */
  async finish(): Promise<void> {
    const { changes } = this.#options;
    const isDirectory = (names: string[]): boolean => this.#made.has(this.#pathFrom(names));
    for (const [path, { name, target, mtimeMs }] of this.#links) {
      if (!staysInTree(target, partsOf(name).slice(0, -1), isDirectory)) {
        changes?.note("outsideLink", name);
        continue;
      }
      await explainClash(name, () => symlinkSync(target, path)).catch((error: unknown) => {
        if (!LINK_REFUSALS.includes(codeOf(error) ?? "")) throw error;
        changes?.note("refusedLink", name);
      });
      if (mtimeMs) setTime(path, mtimeMs);
    }
    for (const [path, mtimeMs] of this.#directoryTimes) {
      await shareEventLoop();
      setTime(path, mtimeMs);
    }
  }

  /** The parts hold no separator and no dots, and `join` is slow to find that out. */
  #pathFrom(parts: string[]): string {
    return [this.#root, ...parts].join(sep);
  }

  #make(parts: string[], mode = 0o777): void {
    const { charge, permissions } = this.#options;
    const path = this.#pathFrom(parts);
    if (parts.length === 0 || this.#made.has(path)) return;
    this.#make(parts.slice(0, -1));
    charge?.(ENTRY_COST_BYTES);
    // The owner must be able to fill and remove the directory. It may exist in another case.
    mkdirSync(path, { recursive: true, mode: (mode & 0o777) | 0o700 });
    if (permissions) chmodSync(path, 0o755);
    this.#made.add(path);
  }
}

function setTime(path: string, mtimeMs: number): void {
  try {
    lutimesSync(path, new Date(), new Date(mtimeMs));
  } catch {
    // Some file systems can't store the time. The content is still good.
  }
}

function partsOf(name: string): string[] {
  const parts = name.split(process.platform === "win32" ? /[\\/]/ : "/");
  if (name.length > PATH_LENGTH_MAX || name.includes("\0"))
    throw invalid(`The name ${quote(name)} is too long, or has a NUL in it`, "Rename it.");
  if (parts.includes("..")) {
    throw invalid(
      `The name ${quote(name)} points outside its directory`,
      "Rename it, or leave it out. Pack an archive from inside its directory, with relative names.",
    );
  }
  return parts.filter((part) => part !== "" && part !== ".");
}

/** Runs one entry's calls, which may be synchronous. */
async function explainClash(name: string, work: () => Promise<void> | void): Promise<void> {
  await shareEventLoop();
  try {
    await work();
  } catch (error) {
    const clash = CLASHES[codeOf(error) ?? ""];
    throw clash
      ? invalid(`The name ${quote(name)} ${clash}`, "Rename it, or leave it out.")
      : error;
  }
}
